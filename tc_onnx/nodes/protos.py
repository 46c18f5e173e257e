"""What ONNX's messages leave each reader to work out."""

from collections.abc import Iterable, Iterator

import onnx

STANDARD_DOMAINS = ("", "ai.onnx")
FIRST_IR_WITH_FUNCTIONS = 8
FIRST_IR_WITH_INITIALIZERS_THAT_ARE_NO_INPUTS = 4  # from which one that is also an input is only its default
SMALL = 1024  # elements of a constant that could be a shape, an axis or a bound


def standard_opset(owner: onnx.ModelProto | onnx.FunctionProto) -> int:
    """0 if it imports none."""
    return max((each.version for each in owner.opset_import if each.domain in STANDARD_DOMAINS), default=0)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def at_any_depth(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Each node, followed by those in its subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from at_any_depth(graph.node)


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Those of its graph and of its functions, at any depth."""
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        yield from at_any_depth(nodes)


def own_values(graph: onnx.GraphProto) -> set[str]:
    """The names that a subgraph defines. It captures any others."""
    given = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    return given.union(*(node.output for node in graph.node))
