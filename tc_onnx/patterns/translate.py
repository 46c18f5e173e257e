"""Translates a graph's nodes into statements, and regions of them into comprehensions."""

from dataclasses import replace
from functools import partial

from tc_onnx.graph.functions import dispute
from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import Unknown
from tc_onnx.graph.quantisation import quantised_nodes
from tc_onnx.graph.randomness import draws
from tc_onnx.graph.regions import Region
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.ir import Comprehension, OpenExtent, Statement, const
from tc_onnx.lang.traverse import reads
from tc_onnx.patterns import elementwise, gathers, generators, norms, products, reductions, resampling, views, windows
from tc_onnx.patterns.layers import layer_statements
from tc_onnx.patterns.loops import scatters
from tc_onnx.patterns.loops.body import Body
from tc_onnx.patterns.loops.lifting import lift, may_fail
from tc_onnx.patterns.loops.sequences import concat_from_sequence, with_sequences_whole
from tc_onnx.patterns.open_sizes import UNSETTLED, size_arithmetic, with_matching_extents
from tc_onnx.patterns.operator import Operator, Pattern, Refused, Tensors, indices_of

FAMILIES = {
    "Elementwise": elementwise.PATTERNS,
    "Views": views.PATTERNS,
    "Gathers": gathers.PATTERNS,
    "Generators": generators.PATTERNS,
    "Reductions": reductions.PATTERNS,
    "Norms": norms.PATTERNS,
    "Products": products.PATTERNS,
    "Windows": windows.PATTERNS,
    "Resampling": resampling.PATTERNS,
}
PATTERNS: dict[str, Pattern] = {name: pattern for family in FAMILIES.values() for name, pattern in family.items()}

_OLDEST_OPSET = 7  # earlier ones broadcast by other rules


class Translation:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tensors = Tensors(graph)
        self.statements: dict[Node, list[Statement]] = {}
        self.refusals: dict[Node, str] = {}
        self._needed = {name for node in graph.nodes for name in (*node.inputs, *graph.read_within(node))}
        self._needed.update(graph.model.outputs, (name for call in graph.bodies for name in call.outputs))
        self._needed.update(graph.stacks[name] for name in self._needed & graph.stacks.keys())
        quantised, drawn = quantised_nodes(graph), set(draws(graph.model))
        for node in graph.nodes:
            try:
                if node in graph.skipped:
                    raise Refused(graph.skipped[node])
                if node in quantised:
                    raise Refused("it is part of a quantised pattern")
                if node in graph.loops and drawn.intersection(node.outputs):  # the check would pass over its results
                    raise Refused("its body may draw random numbers")
                self.statements[node] = self._translate(node)
            except Refused as refusal:
                self.refusals[node] = str(refusal)
        self.refusals = with_sequences_whole(self.refusals, graph)
        self.statements = {node: each for node, each in self.statements.items() if node not in self.refusals}

    def comprehension(self, region: Region) -> Comprehension:
        """The region's statements. A constant with one element becomes a literal."""
        statements = [statement for node in region.nodes for statement in self.statements[node]]
        written = {statement.target for statement in statements}
        inputs, literals = [], []
        for tensor in dict.fromkeys(r.tensor for s in statements for r in reads(s.value) if r.tensor not in written):
            value = self.tensors.values[tensor.name]
            if value in self.graph.constants and set(tensor.sizes) <= {1}:
                indices = tuple(indices_of(tensor))
                literals.append(Statement(tensor, indices, const(self.graph.array(value).item(), tensor.dtype)))
            else:
                inputs.append(tensor)
        outputs = tuple(self.tensors[value] for value in region.outputs)
        return Comprehension("region", tuple(inputs), outputs, (*literals, *statements))

    def _require_inputs(self, node: Node) -> None:
        """A region checks the type and shape of all that enters it."""
        graph = self.graph
        sequences = graph.empty_sequences if node in graph.loops else graph.stacks
        for name in node.inputs:
            if name not in graph.constants and name not in sequences:
                self.tensors.require(name)

    def _lift(self, node: Node) -> list[Statement]:
        """A loop's body is translated once, with the iteration's number as a variable."""
        if node in self.graph.opaque:
            raise Refused("its results do not have the shapes that its body gives")
        self._require_inputs(node)
        loop = self.graph.loops[node]
        body = Body(loop, self.tensors)
        for inner in loop.nodes:
            try:
                for statement in self._translate(inner, body):
                    body.add(statement)
                    if inner in loop.speculative and may_fail(body, body.statements[statement.target]):
                        raise Refused("it may fail in a branch that is not taken")
            except Refused as refusal:
                raise Refused(f"its body has a {inner.proto.op_type}, and {refusal}") from None
        statements = lift(body, self._needed) + [each for inner in loop.epilogue for each in self._translate(inner)]
        return [replace(statement, origins=frozenset([node.number])) for statement in statements]

    def _expand(self, call: Node) -> list[Statement]:
        """All of a function's body is translated, or else the call stays whole."""
        self._require_inputs(call)
        statements = []
        for node in self.graph.bodies[call]:
            try:
                statements += self._translate(node)
            except Refused as refusal:
                raise Refused(f"its function has a {node.proto.op_type}, and {refusal}") from None
        return statements

    def _pattern(self, node: Node, body: Body | None) -> Pattern | None:
        if all(name in self.graph.arithmetic for name in node.outputs):
            return size_arithmetic
        if node.is_a("ConcatFromSequence") and node.inputs[0] in self.graph.stacks:
            return concat_from_sequence
        if body and node.proto.op_type in scatters.PATTERNS:
            return partial(scatters.PATTERNS[node.proto.op_type], body)
        return PATTERNS.get(node.proto.op_type)

    def _translate(self, node: Node, body: Body | None = None) -> list[Statement]:
        """`body` is that of the loop around the node, as far as it is translated."""
        if node.is_a("SequenceEmpty"):
            return []
        if node.is_a("SplitToSequence") and node.outputs[0] in self.graph.stacks:
            self._require_inputs(node)
            return []
        if node in self.graph.obstacles:
            raise Refused(self.graph.obstacles[node])
        if node in self.graph.loops:
            return self._lift(node)
        if node.is_layer:
            return layer_statements(node, self.tensors)
        if node in self.graph.bodies:
            return self._expand(node)
        return self._by_pattern(node, body)

    def _by_pattern(self, node: Node, body: Body | None) -> list[Statement]:
        if matter := dispute(node, self.graph):
            raise Refused(f"ONNX Runtime and ONNX disagree on {matter}")
        if not node.is_standard or (pattern := self._pattern(node, body)) is None:
            raise Refused("this operator has no translation")
        if node in self.graph.opaque:
            raise Refused(UNSETTLED)
        if node.opset < _OLDEST_OPSET:
            raise Refused(f"opsets before {_OLDEST_OPSET} are not supported")
        self._require_inputs(node)
        op = Operator(node, self.tensors)
        try:
            pattern(op)
        except Unknown as unknown:
            raise Refused(str(unknown)) from None
        except OpenExtent:
            raise Refused("one of its dimensions must be pinned, with --input-shapes or --dim") from None
        if op.unread_attributes:
            raise Refused(f"its attribute '{min(op.unread_attributes)}' is not supported")
        wanted = (name for name in node.outputs if name in self._needed or name not in op.dispensable)
        if not {self.tensors[name] for name in wanted} <= {statement.target for statement in op.statements}:
            raise Refused("its optional outputs are not supported")
        return [with_matching_extents(each, self.graph.conditions.get(node, ())) for each in op.statements]
