"""One iteration of a loop, as nodes whose values the graph's tables describe."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import onnx
from onnx import helper

from tc_onnx.graph.flow import needed_nodes
from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import Unknown
from tc_onnx.graph.tables import Graph, expression_array
from tc_onnx.lang.ir import Expr, index
from tc_onnx.nodes.protos import (
    own_values,
    subgraphs,
)


class Iteration:
    """A copy of the body. Its nodes have the loop's number, and the names of its own values start with `scope`."""

    def __init__(self, loop: Node, graph: Graph, fold: Callable[[Node], bool], scope: str) -> None:
        self.loop, self.graph, self._fold = loop, graph, fold
        self._names = (f"{scope}{number}" for number in count())
        self.speculative: set[Node] = set()
        body = next(subgraphs(loop.proto))
        self.inputs = [self.new_name() for _ in body.input]
        self.nodes, self.outputs = self._copied(body, self.inputs)

    def new_name(self) -> str:
        return next(self._names)

    def node(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> Node:
        return Node(self.loop.number, helper.make_node(op, inputs, [output], **attributes), self.loop.opset)

    def declare(self, name: str, like: str) -> None:
        """Gives a value the type and shape of another, if those are known."""
        if like in self.graph.shapes:
            self.graph.types[name], self.graph.shapes[name] = self.graph.types[like], self.graph.shapes[like]

    def define(self, name: str, value: Expr, element: int, shape: Sequence[int]) -> None:
        """Makes a value of one element a function of sizes and iterations."""
        self.graph.types[name] = helper.make_tensor_type_proto(element, shape)
        self.graph.shapes[name] = tuple(map(index, shape))
        self.graph.arithmetic[name] = expression_array([value], shape)

    def analyse(self, wanted: Iterable[str]) -> list[Node]:
        """Folds the nodes that some values need, and gives those that are left."""
        wanted = list(wanted)
        return needed_nodes(self._folded(needed_nodes(self.nodes, wanted)), wanted)

    def _folded(self, nodes: Iterable[Node]) -> list[Node]:
        remaining: list[Node] = []
        for node in nodes:
            if node.is_a("If"):
                remaining += self._without_branching(node)
            elif not self._fold(node):
                remaining.append(node)
        return remaining

    def _without_branching(self, node: Node) -> list[Node]:
        """The live branch of an If, or else both and a choice between their results."""
        condition, outputs = node.proto.input[0], node.proto.output
        branches = [helper.get_node_attr_value(node.proto, name) for name in ("then_branch", "else_branch")]
        if condition in self.graph.constants:
            nodes, results = self._copied(branches[not self.graph.array(condition).all()], [])
            copies = (self.node("Identity", [inner], outer) for inner, outer in zip(results, outputs, strict=True))
            return self._folded([*nodes, *copies])
        (first, chosen), (second, otherwise) = (self._copied(branch, []) for branch in branches)
        self.speculative.update(both := self._folded(first + second))
        choices = [self.node("Squeeze", [condition], scalar := self.new_name())]
        for a, b, output in zip(chosen, otherwise, outputs, strict=True):
            if self.graph.shape(a) is None or self.graph.shape(a) != self.graph.shape(b):
                raise Unknown("its body has an If whose branches are not known to give the same shapes")
            choices.append(self.node("Where", [scalar, a, b], output))
        return both + self._folded(choices)

    def _copied(self, body: onnx.GraphProto, inputs: Sequence[str]) -> tuple[list[Node], list[str]]:
        """A subgraph's nodes and outputs under new names. An Identity only gives a second name, so it is left out."""
        names = {value.name: name for value, name in zip(body.input, inputs, strict=True)}
        for tensor in body.initializer:
            if tensor.name not in names:
                names[tensor.name] = self.new_name()
                self.graph.define(names[tensor.name], tensor)
        nodes = []
        for original in body.node:
            copy = onnx.NodeProto()
            copy.CopyFrom(original)
            copy.domain = "" if copy.domain == "ai.onnx" else copy.domain
            _rename_reads(copy, names)
            if copy.op_type == "Identity" and not copy.domain:
                names[copy.output[0]] = copy.input[0]
                continue
            names |= {name: self.new_name() for name in copy.output if name}
            copy.output[:] = [names.get(name, "") for name in copy.output]
            nodes.append(Node(self.loop.number, copy, self.loop.opset))
        return nodes, [names.get(value.name, value.name) for value in body.output]


def _rename_reads(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    """Its inputs, and what its subgraphs capture."""
    node.input[:] = [names.get(name, name) for name in node.input]
    for graph in subgraphs(node):
        own = own_values(graph)
        captured = {old: new for old, new in names.items() if old not in own}
        for inner in graph.node:
            _rename_reads(inner, captured)
        for value in graph.output:
            value.name = captured.get(value.name, value.name)
