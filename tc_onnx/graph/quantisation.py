"""The float nodes of quantised (QDQ) patterns, which ONNX Runtime turns into integer ones if it sees them whole."""

from collections import defaultdict

from tc_onnx.graph.model import Node
from tc_onnx.graph.tables import Graph

_ABSORBED = ("Clip", "Relu")  # by the range of the QuantizeLinear that follows
_WEIGHT_VIEWS = ("Cast", "Reshape", "Transpose")


def quantised_nodes(graph: Graph) -> set[Node]:
    """Those between a DequantizeLinear and a QuantizeLinear, and those that read a quantised weight."""
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for name in node.inputs:
            readers[name].append(node)

    def after(node: Node) -> list[Node]:
        return [reader for name in node.outputs for reader in readers[name]]

    def is_quantised(node: Node) -> bool:
        return any(reader.proto.op_type == "QuantizeLinear" for reader in after(node))

    def through_views(node: Node) -> list[Node]:
        views = [reader for reader in after(node) if reader.proto.op_type in _WEIGHT_VIEWS]
        return after(node) + [reader for view in views for reader in through_views(view)]

    found: set[Node] = set()
    weights = set(graph.constants)
    for source in graph.nodes:
        is_weight = weights.issuperset(source.inputs)
        if source.proto.op_type == "QuantizeLinear" and is_weight:
            weights.update(source.outputs)
        elif source.proto.op_type == "DequantizeLinear":
            for node in through_views(source) if is_weight else after(source):
                activations = [each for each in after(node) if each.proto.op_type in _ABSORBED and is_quantised(each)]
                if is_weight or activations or is_quantised(node):
                    found.update([node, *activations])
    return found
