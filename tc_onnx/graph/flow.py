"""Follows values through nodes that are in running order."""

from collections.abc import Container, Iterable, Sequence

from tc_onnx.graph.model import Node


def needed_nodes(nodes: Sequence[Node], values: Iterable[str], given: Container[str] = ()) -> list[Node]:
    """Those that compute the values, in their order. What is `given` need not be computed."""
    needed, found = set(values), []
    for node in reversed(nodes):
        if any(name in needed and name not in given for name in node.outputs):
            needed.update(node.inputs)
            found.append(node)
    return found[::-1]


def computed_from(nodes: Iterable[Node], values: Iterable[str]) -> set[str]:
    """The outputs of the nodes that the values reach. A value is among them only if another reaches it."""
    reached, found = set(values), set[str]()
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
            found.update(node.outputs)
    return found
