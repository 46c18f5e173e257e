"""Analyses the body of a Loop or a Scan once, for all its iterations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tc_onnx.graph.inference import Inference
from tc_onnx.graph.iteration import Iteration
from tc_onnx.graph.loops import Carried, Loop, Stacked
from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import NodeView, Unknown
from tc_onnx.graph.tables import Graph
from tc_onnx.graph.trip_counts import follow_rounded_limit, trip_count
from tc_onnx.lang.algebra import Range
from tc_onnx.lang.conditions import TRUE
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Var, index
from tc_onnx.nodes.protos import subgraphs

_FIRST_OPSET_WITH_SEQUENCES = 11
_FIRST_OPSET_WITH_UNBATCHED_SCAN = 9
_SCAN_LISTS = ("axes", "directions")
_UNBOUNDED = Var("unbounded", INDEX)
_ANY_NUMBER, _ANY_ITERATION = Range(0 - _UNBOUNDED, _UNBOUNDED), Range(index(0), _UNBOUNDED)


class LoopAnalysis:
    def __init__(self, inference: Inference, fold: Callable[[Node], bool]) -> None:
        self.graph, self.inference, self._fold = inference.graph, inference, fold
        self.producers: dict[str, Node] = {}  # of the values so far, which the walk notes
        self._serials = count()
        self._iterations: dict[Var, Expr] = {}

    def analyse(self, node: Node) -> None:
        """Gives the node a `Loop` and its outputs their shapes, or else notes why not."""
        around = self._iterations
        try:
            self.graph.loops[node] = self._loop(node) if node.is_a("Loop") else self._scan(node)
        except Unknown as unknown:
            self.graph.obstacles[node] = str(unknown)
        self._iterations = around

    def _loop(self, node: Node) -> Loop:
        graph, initials, finals = self.graph, node.proto.input[2:], node.proto.output
        follow_rounded_limit(node, graph, self.producers)
        steps = self._steps(node)

        def counters(iteration: Expr) -> dict[int, Expr]:
            return {n: _only(graph, initials[n]) + step * iteration for n, step in steps.items()}

        with graph.variables.assuming({(iteration := self._variable()): _ANY_ITERATION}):
            body = self._started(node, iteration, counters(iteration))
            body.analyse(body.outputs[:1])
            limit, starts, *_ = *node.proto.input, "", ""
            trips = trip_count(
                _only(graph, limit, "its trip count") if limit else None,
                _only(graph, starts, "its condition") if starts else TRUE,
                _only(graph, body.outputs[0], "its condition"),
                iteration,
                graph.variables.simplify,
            )
        loop = self._new_loop(trips)
        with graph.variables.assuming({loop.iteration: _span(trips)}):
            if any(graph.may_wrap(initials[n], value) for n, value in counters(loop.iteration + 1).items()):
                raise Unknown("it has a counter that may overflow")
            body = self._started(node, loop.iteration, counters(loop.iteration))
            outputs = [name or body.new_name() for name in finals]
            outputs += [body.new_name() for _ in body.outputs[1 + len(outputs) :]]
            values = map(Carried, initials, body.inputs[2:], body.outputs[1:], outputs)
            stacked = map(Stacked, body.outputs[1 + len(initials) :], outputs[len(initials) :])
            self._fill(loop, body, [value for n, value in enumerate(values) if n not in steps], stacked)
        for n, value in counters(trips).items():
            loop.counters[outputs[n]] = value = graph.variables.simplify(value)
            if graph.is_inner(outputs[n]):  # the loop around it may count on
                body.define(outputs[n], value, graph.element(initials[n]), graph.sizes(initials[n]) or ())
            else:
                self.inference.record(node, outputs[n], graph.element(initials[n]), graph.shapes[initials[n]])
        return loop

    def _steps(self, node: Node) -> dict[int, Expr]:
        """By position, for the carried integers that start at a known number and take equal, known steps."""
        known = {n: self.graph.expressions(name) for n, name in enumerate(node.proto.input[2:])}
        starts = {n: a for n, a in known.items() if a is not None and a.size == 1 and a.item().dtype == INDEX}
        iteration, symbols, steps = self._variable(), {n: self._variable() for n in starts}, {}
        ranges = {iteration: _ANY_ITERATION} | dict.fromkeys(symbols.values(), _ANY_NUMBER)
        with self.graph.variables.assuming(ranges):
            body = self._started(node, iteration, symbols)
            body.analyse(body.outputs[1 + n] for n in symbols)
            for n, symbol in symbols.items():
                following = self.graph.expressions(body.outputs[1 + n])
                if following is not None and following.shape == starts[n].shape:
                    steps[n] = self.graph.variables.simplify(following.item() - symbol)
        return {n: step for n, step in steps.items() if step.variables.isdisjoint(ranges) and self._is_outer(step)}

    def _started(self, node: Node, iteration: Var, counters: Mapping[int, Expr]) -> Iteration:
        """An iteration of a Loop, whose inputs are described."""
        graph, body = self.graph, self._new_iteration(node)
        shapes = [[1] * len(value.type.tensor_type.shape.dim[:1]) for value in next(subgraphs(node.proto)).input]
        body.define(body.inputs[0], iteration, onnx.TensorProto.INT64, shapes[0])
        graph.define(body.inputs[1], numpy_helper.from_array(np.ones(shapes[1], bool)))
        for n, (initial, current) in enumerate(zip(node.proto.input[2:], body.inputs[2:], strict=True)):
            if n in counters:
                body.define(current, counters[n], graph.element(initial), graph.sizes(initial) or ())
            elif not _appending(body, current, body.outputs[1 + n]):
                body.declare(current, initial)
        return body

    def _scan(self, node: Node) -> Loop:
        if node.opset < _FIRST_OPSET_WITH_UNBATCHED_SCAN:
            raise Unknown(f"a Scan before opset {_FIRST_OPSET_WITH_UNBATCHED_SCAN} is not supported")
        view, body = NodeView(node, self.graph), self._new_iteration(node)
        inputs, outputs = node.proto.input, [name or body.new_name() for name in node.proto.output]
        states = len(inputs) - view.attribute("num_scan_inputs")
        axes, directions = (view.numbers(f"scan_input_{n}") or [0] * len(inputs[states:]) for n in _SCAN_LISTS)
        lengths = {view.shape(states + n)[axis] for n, axis in enumerate(axes)}
        if len(lengths) > 1:
            raise Unknown("its inputs may have different lengths")
        loop = self._new_loop(lengths.pop())
        for whole, piece, axis, is_reversed in zip(
            inputs[states:], body.inputs[states:], axes, directions, strict=True
        ):
            position = loop.trips - 1 - loop.iteration if is_reversed else loop.iteration
            body.define(name := body.new_name(), position, onnx.TensorProto.INT64, ())
            body.nodes.insert(0, body.node("Gather", [whole, name], piece, axis=axis))
        values = list(map(Carried, inputs[:states], body.inputs, body.outputs, outputs))
        for value in values:
            if not _appending(body, value.current, value.following):
                body.declare(value.current, value.initial)
        axes, directions = (view.numbers(f"scan_output_{n}") or [0] * len(outputs) for n in _SCAN_LISTS)
        stacked = map(Stacked, body.outputs[states:], outputs[states:], axes, map(bool, directions))
        with self.graph.variables.assuming({loop.iteration: _span(loop.trips)}):
            self._fill(loop, body, values, stacked)
        return loop

    def _fill(self, loop: Loop, body: Iteration, values: Sequence[Carried], stacked: Iterable[Stacked]) -> None:
        graph = self.graph
        loop.stacked.extend(stacked)
        sequences = {}
        for value in values:
            if appending := _appending(body, value.current, value.following):
                loop.stacked.append(Stacked(appending.proto.input[1], body.new_name()))
                sequences[self._sequence(loop, body, value, appending)] = loop.stacked[-1].whole
            else:
                loop.carried.append(value)
        results = [*(value.following for value in loop.carried), *(each.piece for each in loop.stacked)]
        loop.nodes.extend(body.analyse(results))
        loop.speculative.update(body.speculative)
        self._require_steady_shapes(loop, results)
        for value in loop.carried:
            self.inference.record(body.loop, value.final, graph.element(value.initial), graph.shapes[value.initial])
        for piece, whole, axis, _ in loop.stacked:
            shape = list(graph.shapes[piece])
            shape.insert(axis % (len(shape) + 1), loop.trips)
            self.inference.record(body.loop, whole, graph.element(piece), shape)
        graph.stacks.update(sequences)
        for node in loop.epilogue:
            self._fold(node)

    def _sequence(self, loop: Loop, body: Iteration, value: Carried, appending: Node) -> str:
        """The name of the sequence of all that is appended to a value."""
        if appending.is_a("SequenceInsert"):
            if value.initial not in self.graph.empty_sequences:
                raise Unknown("it appends to a sequence that is not known to start empty")
            return value.final
        sequence, joined, axis = body.new_name(), body.new_name(), NodeView(appending, self.graph).attribute("axis")
        joining = helper.make_node("ConcatFromSequence", [sequence], [joined], axis=axis)
        loop.epilogue.append(Node(appending.number, joining, _FIRST_OPSET_WITH_SEQUENCES))
        loop.epilogue.append(body.node("Concat", [value.initial, joined], value.final, axis=axis))
        return sequence

    def _require_steady_shapes(self, loop: Loop, results: Sequence[str]) -> None:
        graph = self.graph
        if any(graph.shape(value.initial) is None for value in loop.carried):
            raise Unknown("it carries a value of unknown shape, or a sequence that it does not only append to")
        for node in loop.nodes:
            if obstacle := graph.obstacles.get(node):
                raise Unknown(f"its body has a {node.proto.op_type}, and {obstacle}")
            shapes = [graph.shape(name) for name in node.outputs if name not in graph.stacks]
            if not node.is_a("SequenceEmpty") and (None in shapes or node in graph.opaque):
                raise Unknown(f"its body has a {node.proto.op_type} whose result has no known shape")
            conditions = [c for inner in (node, *graph.within(node)) for c in graph.conditions.get(inner, ())]
            extents = [extent for shape in shapes for extent in shape or ()]
            if any(not each.variables.isdisjoint(loop.iterations) for each in extents + conditions):
                raise Unknown(f"its body has a {node.proto.op_type} whose shapes may change between iterations")
            if conditions and node in loop.speculative:
                raise Unknown("its body has an If with a branch that may not fit the sizes")
        if any(graph.shape(name) is None for name in results):
            raise Unknown("the shape of one of its values is unknown")
        if any(graph.shape(value.following) != graph.shape(value.initial) for value in loop.carried):
            raise Unknown("it carries a value whose shape may change between iterations")

    def _new_loop(self, trips: Expr) -> Loop:
        if not trips.variables.isdisjoint(self._iterations) or not self._is_outer(trips):
            raise Unknown("its trip count changes between iterations")
        self._iterations = self._iterations | {(iteration := self._variable()): trips}
        return Loop(iteration, trips, self._iterations)

    def _is_outer(self, expr: Expr) -> bool:
        """Whether none of its sizes first appears in a body, where each iteration may give it another value."""
        origins = self.graph.variables.origins
        return not any(self.graph.is_inner(origins[variable].value) for variable in expr.variables & origins.keys())

    def _new_iteration(self, node: Node) -> Iteration:
        scope = f"{self.graph.model.unused_prefix}loop{next(self._serials)}/"
        return Iteration(node, self.graph, self._fold, scope)

    def _variable(self) -> Var:
        return Var(f"L{next(self._serials)}", INDEX)


def _span(trips: Expr) -> Range:
    """A body that never runs is analysed as if it ran once."""
    return Range(index(0), index(1) if trips is index(0) else trips)


def _only(graph: Graph, name: str, role: str = "a counter") -> Expr:
    if (values := graph.expressions(name)) is None or values.size != 1:
        raise Unknown(f"{role} is not known from constants and shapes")
    return graph.variables.simplify(values.item())


def _appending(body: Iteration, current: str, following: str) -> Node | None:
    """The node that appends one piece to a carried value, if nothing else reads the value."""
    readers = [node for node in body.nodes if current in node.inputs or following in node.inputs]
    if len(readers) != 1 or [name for name in body.outputs if name in (current, following)] != [following]:
        return None
    [node] = readers
    is_append = node.is_a("SequenceInsert", "Concat") and node.outputs == (following,)
    given = list(filter(None, node.proto.input))
    return node if is_append and len(given) == 2 and given[0] == current != given[1] else None
