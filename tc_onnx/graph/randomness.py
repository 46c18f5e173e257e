"""Which of a model's values are random, and how to make them repeat."""

from collections.abc import Iterable, Iterator

import numpy as np
import onnx

from tc_onnx.graph.model import Model, subgraphs

_SOURCES = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
_TRAINING_MODE = 2  # the position of that input of Dropout
_MOST_SEEDS = 1 << 24  # a seed is a float


def draws(model: Model) -> list[str]:
    """The outputs of the nodes that draw random numbers, themselves or in a subgraph or a function."""
    functions = {(function.domain, function.name): function for function in model.proto.functions}
    constants = model.initializers | {
        node.outputs[0]: node.proto.attribute[0].t for node in model.nodes if node.proto.op_type == "Constant"
    }
    for value in model.inputs:
        constants.pop(value.name, None)

    def within(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        if function := functions.get((node.domain, node.op_type)):
            yield from function.node
        for graph in subgraphs(node):
            yield from graph.node

    def is_random(node: onnx.NodeProto) -> bool:
        if _may_train(node):
            mode = constants.get(node.input[_TRAINING_MODE])
            return mode is None or bool(model.array(mode).any())
        return node.op_type in _SOURCES or any(map(is_random, within(node)))

    needed = {*model.outputs, *(name for node in model.nodes for name in node.inputs)}
    return [name for node in model.nodes if is_random(node.proto) for name in node.outputs if name in needed]


def seed_nodes(model: onnx.ModelProto, seed: int) -> None:
    """Gives a seed of its own to each random node that has none. ONNX Runtime's would hold for the whole process."""
    random = np.random.default_rng(seed)

    def visit(nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            is_unseeded = not node.domain and all(attribute.name != "seed" for attribute in node.attribute)
            if is_unseeded and (node.op_type in _SOURCES or _may_train(node)):
                own = int(random.integers(_MOST_SEEDS))
                node.attribute.append(onnx.helper.make_attribute("seed", own if _may_train(node) else float(own)))
            for graph in subgraphs(node):
                visit(graph.node)

    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        visit(nodes)


def _may_train(node: onnx.NodeProto) -> bool:
    return node.op_type == "Dropout" and any(node.input[_TRAINING_MODE:])


def dependants(model: Model, values: Iterable[str]) -> set[str]:
    """The values, and all that is computed from them."""
    found = set(values)
    for node in model.nodes:
        if not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found
