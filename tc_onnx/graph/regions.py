"""Cuts a graph into regions, each of which can run as one node."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from tc_onnx.graph.model import Node
from tc_onnx.graph.sizes import Origin
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.ir import Expr, Var


@dataclass(frozen=True)
class Region:
    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]  # constants too
    outputs: tuple[str, ...]
    sizes: dict[Var, Origin] = field(default_factory=dict, compare=False)  # a dimension of an input for each variable
    conditions: tuple[Expr, ...] = field(default=(), compare=False)  # on those, which each run must meet


def partition(graph: Graph, ours: Container[Node]) -> list[Region | Node]:
    """Regions of our nodes and the nodes between them, in running order.

    A node's level counts how often a path to it comes back from other nodes to ours. So no path leaves
    our nodes of one level and returns to them.
    """
    levels: dict[str, int] = defaultdict(int)
    steps: dict[tuple[int, bool], list[Node]] = defaultdict(list)
    is_foreign: dict[str, bool] = defaultdict(bool)
    for node in (node for node in graph.nodes if not node.is_a("SequenceEmpty")):
        needed = [*node.inputs, *graph.origins_of(node)] if node in ours else node.inputs
        level = max((levels[name] + (is_foreign[name] and node in ours) for name in needed), default=0)
        steps[level, node not in ours].append(node)
        for name in node.outputs:
            levels[name], is_foreign[name] = level, node not in ours

    # This is the one place that decides whether a value escapes its region.
    escaping = set(graph.model.outputs)
    for step, nodes in steps.items():
        escaping.update(name for node in nodes for name in node.inputs if (levels[name], is_foreign[name]) != step)
    parts: list[Region | Node] = []
    for (_, foreign), nodes in sorted(steps.items()):
        # Arithmetic on sizes is ours only so that it does not cut a region in two.
        is_trivial = all(name in graph.arithmetic for node in nodes for name in node.outputs)
        parts += nodes if foreign or is_trivial else [_region(graph, nodes, escaping)]
    # No kernel takes a sequence, so a region makes its own empty ones.
    outside = {*graph.model.outputs, *(name for part in parts if isinstance(part, Node) for name in part.inputs)}
    return [*(node for name, node in graph.empty_sequences.items() if name in outside), *parts]


def _region(graph: Graph, nodes: Sequence[Node], escaping: Container[str]) -> Region:
    """A size that is no whole dimension of an input is read where it first appeared, which becomes an input too."""
    read = {name for node in nodes for name in node.inputs}
    empty = {name: node for name, node in graph.empty_sequences.items() if name in read}
    written = dict.fromkeys(name for node in nodes for name in node.outputs)
    inputs = dict.fromkeys(name for node in nodes for name in node.inputs if name not in written and name not in empty)
    at_hand = {e: Origin(name, axis) for name in reversed(inputs) for axis, e in enumerate(graph.shape(name) or ())}
    while True:  # a new input may bring sizes of its own
        used = frozenset().union(*map(graph.variables_of, (*inputs, *written)))
        sizes = {v: at_hand.get(v, origin) for v, origin in graph.variables.origins.items() if v in used}
        if not (new := dict.fromkeys(origin.value for origin in sizes.values() if origin.value not in inputs)):
            break
        inputs |= new
    expanded = (inner for node in nodes for inner in (node, *graph.within(node)))
    conditions = dict.fromkeys(condition for node in expanded for condition in graph.conditions.get(node, ()))
    outputs = tuple(filter(escaping.__contains__, written))
    return Region((*empty.values(), *nodes), tuple(inputs), outputs, sizes, tuple(conditions))
