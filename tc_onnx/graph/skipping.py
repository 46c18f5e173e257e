"""The nodes that the user wants left alone, by their names or their operator types."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches

import onnx

from tc_onnx.errors import InputError
from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.tables import Graph


def names_to_skip(model: Model, texts: Iterable[str]) -> frozenset[str]:
    """Each text is a name, or else several with commas between them. Every name must match a node."""
    known = {name for node in model.nodes for name in (*_own_names(node), *_names_within(node.proto, model))}
    names = [part for text in texts for part in ([text] if text in known else map(str.strip, text.split(",")))]
    for name in names:
        if name not in known:
            by_lower_case = {each.lower(): each for each in sorted(known)}
            hint = "".join(
                f"; did you mean '{by_lower_case[x]}'?" for x in get_close_matches(name.lower(), by_lower_case, 1)
            )
            raise InputError(f"--skip '{name}' matches no node's name and no operator type in the model{hint}")
    return frozenset(names)


def with_skipped(graph: Graph, names: frozenset[str]) -> Graph:
    """A loop or a call is one node, so it is skipped as a whole for any node in its body."""
    skipped = {}
    for node in graph.nodes:
        if named := names.intersection(_own_names(node)):
            skipped[node] = f"skipped, as --skip {min(named)} asks"
        elif named := names.intersection(_names_within(node.proto, graph.model)):
            skipped[node] = f"skipped, as --skip {min(named)} asks for a node in its body"
    return replace(graph, skipped=skipped)


def _own_names(node: Node) -> tuple[str, str]:
    return node.label, node.proto.op_type


def _names_within(node: onnx.NodeProto, model: Model) -> Iterator[str]:
    names = (name for inner in model.nodes_within(node) for name in (inner.name, inner.op_type))
    return (name for name in names if name and isinstance(name, str))
