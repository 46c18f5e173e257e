"""Cuts a graph into regions, each of which can run as one node."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from tc_onnx.graph.analysis import Graph
from tc_onnx.graph.model import Node


@dataclass(frozen=True)
class Region:
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]  # constants too
    outputs: tuple[str, ...]


def partition(graph: Graph, ours: Container[Node]) -> list[Region | Node]:
    """Regions of our nodes and the nodes between them, in running order.

    A node's level counts how often a path to it comes back from other nodes to ours. So no path leaves
    our nodes of one level and returns to them.
    """
    levels: dict[str, int] = defaultdict(int)
    steps: dict[tuple[int, bool], list[Node]] = defaultdict(list)
    is_foreign: dict[str, bool] = defaultdict(bool)
    for node in graph.nodes:
        level = max((levels[name] + (is_foreign[name] and node in ours) for name in node.inputs), default=0)
        steps[level, node not in ours].append(node)
        for name in node.outputs:
            levels[name], is_foreign[name] = level, node not in ours

    # This is the one place that decides whether a value escapes its region.
    escaping = set(graph.model.outputs)
    for step, nodes in steps.items():
        escaping.update(name for node in nodes for name in node.inputs if (levels[name], is_foreign[name]) != step)
    parts: list[Region | Node] = []
    for (_, foreign), nodes in sorted(steps.items()):
        written = dict.fromkeys(name for node in nodes for name in node.outputs)
        inputs = dict.fromkeys(name for node in nodes for name in node.inputs if name not in written)
        parts += (
            nodes if foreign else [Region(tuple(nodes), tuple(inputs), tuple(filter(escaping.__contains__, written)))]
        )
    return parts
