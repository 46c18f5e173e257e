"""What knowing more about shapes does to an `If`, whose branches ONNX Runtime checks when it loads a model."""

import onnx

from tc_onnx.graph.flow import needed_nodes
from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.tables import Graph


def deciding_values(model: Model) -> set[str]:
    """Those on which the condition of an If depends."""
    conditions = {node.inputs[0] for node in model.nodes if node.is_a("If")}
    return conditions.union(*(node.inputs for node in needed_nodes(model.nodes, conditions)))


def without_dead_branch(node: Node, graph: Graph) -> Node:
    """An If with a constant condition gets its live branch twice. The other need not fit the shapes that decided it."""
    if not node.is_a("If") or node.inputs[0] not in graph.constants:
        return node
    live = "then_branch" if graph.array(node.inputs[0]).all() else "else_branch"
    branch = onnx.helper.get_node_attr_value(node.proto, live)
    proto = onnx.NodeProto()
    proto.CopyFrom(node.proto)
    for attribute in proto.attribute:
        attribute.g.CopyFrom(branch)
    return Node(node.number, proto, node.opset)
