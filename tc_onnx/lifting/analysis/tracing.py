"""Runs a program once on symbols, with one iteration standing for all those of its loop.

What comes out is a `Write` for each element that a stretch of steps between loops changes, in terms of memory as that
stretch found it. Branches have become choices, and integers that count have become expressions of counters.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import BOOL, INDEX, DType
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var, call, cast, const, index, select
from tc_onnx.lang.traverse import reads, rewrite, substitute, walk
from tc_onnx.lifting.analysis.induction import Level, courses, level_of, trip_count
from tc_onnx.lifting.analysis.liveness import Live, live_before, read_by
from tc_onnx.lifting.analysis.wrapping import Place
from tc_onnx.lifting.analysis.writes import Write, in_stretches
from tc_onnx.lifting.integers import (
    FALSE,
    Index,
    as_address,
    as_index,
    fresh_name,
    indices_in,
    negation,
    settled,
    simplified,
)
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.program import Allocate, Block, Branch, Loop, Program, Refusal, Skip, Store, steps_in

_MOST_STEPS = 50_000  # each loop has its body traced twice, and each early exit may double what follows it
_DEEPEST = 60  # operations one inside another, beyond which a value is stored and read again


class Trace(NamedTuple):
    writes: list[Write]
    extents: dict[Var, Expr]  # of local arrays
    overflows: list[tuple[int, Points]]  # lines, each with the sizes at which a narrow counter wraps there


class _Turn(NamedTuple):
    """The arm of a branch that is being traced."""

    line: int
    condition: Expr
    holds: bool
    live: Live  # what must keep its value where the other arm is taken
    is_stored: bool = False  # whether the condition reads a variable of its own


def trace(program: Program, sizes: Collection[Var]) -> Trace:
    """`sizes` are the integer parameters that count as such. The others are data."""
    tested = read_by(step.condition for step in steps_in(program.body) if isinstance(step, Loop))
    tracer = _Tracer(tested | {parameter.tensor for parameter in program.parameters if parameter.is_value})
    for parameter in program.parameters:
        if (size := Var(parameter.name, INDEX)) in sizes and parameter.is_value:
            tracer.store(program.line, parameter.tensor(), cast(size, parameter.tensor.dtype))
    seen = frozenset([*program.returned, *(each.tensor for each in program.parameters if not each.is_value)])
    tracer.block(program.body, seen, seen)
    tracer.flush()
    return Trace(tracer.writes, tracer.extents, tracer.overflows)


class _Tracer:
    def __init__(self, counting: Collection[Tensor]) -> None:
        self.counting = counting  # variables that are taken not to wrap, however narrow
        self.unwrapped: dict[Expr, Expr] = {}  # their values, each with the index that it holds
        self.writes: list[Write] = []
        self.extents: dict[Var, Expr] = {}
        self.overflows: list[tuple[int, Points]] = []
        self.known: dict[Tensor, Expr] = {}  # scalars that depend on no data, in the arms being traced
        self.pending: dict[Read, tuple[int, Expr]] = {}  # this stretch's stores, with their lines
        self.path: list[_Turn] = []
        self.levels: tuple[Level, ...] = ()
        self.serials, self.steps = count(), count()

    def block(self, block: Block, after: Live, kept: Live) -> None:
        """A `Skip` ends it. `after` is live at its end, and `kept` is what the caller of the program sees."""
        for position, step in enumerate(block):
            if next(self.steps) > _MOST_STEPS:
                raise Refusal(step.line, "the program is too long, or its loops and branches are nested too deeply")
            rest = block[position + 1 :]
            match step:
                case Store(line, target, value):
                    *subscripts, value = self.values(line, [*target.subscripts, value], target)
                    self.store(line, Read(target.tensor, tuple(subscripts)), value)
                case Allocate():
                    self._allocate(step)
                case Loop():
                    self._loop(step, live_before(block[position:], after, after) | kept, kept)
                case Branch(_, _, then, otherwise) if _may_skip(step):
                    return self._branch(replace(step, then=then + rest, otherwise=otherwise + rest), after, kept)
                case Branch():
                    self._branch(step, live_before(rest, after, after) | kept, kept)
                case Skip():
                    break
        return None

    def values(self, line: int, expressions: Sequence[Expr], target: Read | None = None) -> list[Expr]:
        """The stretch ends first if one of its stores may or may not be to an element that these touch."""
        touched: list[Read] = []
        place = self._place

        def meaning(node: Expr) -> Expr:
            if isinstance(node, Read):
                touched.append(read := Read(node.tensor, tuple(map(as_address, node.subscripts))))
                return self._content(read)
            if is_call(node, "select") and isinstance(test := node.operands[0], Const):
                return node.operands[1 if test.value else 2]
            if is_call(node, "cast") and node.operands[0] in self.unwrapped and place.fits(node.operands[0]):
                self._rely_on(line, self.unwrapped[node.operands[0]], node.operands[0].dtype)
                return cast(self.unwrapped[node.operands[0]], node.dtype)
            return self.extents.get(node, node) if isinstance(node, Var) else place.settled(node)

        found = [rewrite(expr, meaning) for expr in expressions]
        found[:-1] = map(as_address, found[:-1]) if target else found[:-1]
        touched += [Read(target.tensor, tuple(found[:-1]))] if target else []
        is_deep = any(value.depth > _DEEPEST for value in found)
        if self.pending and (is_deep or any(_may_clash(read, stored) for read in touched for stored in self.pending)):
            self.flush()
            return self.values(line, expressions, target)
        return found

    def counts(self, line: int, expressions: Sequence[Expr]) -> list[Expr]:
        """The values of extents or of a loop's condition, in which nothing is taken to wrap."""
        return [rewrite(value, settled) for value in self.values(line, expressions)]

    def store(self, line: int, target: Read, value: Expr) -> None:
        if not target.subscripts:
            self.known.pop(target.tensor, None)
            self.known.update({} if value.depends_on_data else {target.tensor: value})
        _, old = self.pending.get(target, (line, target))
        self.pending[target] = line, _on_path(self.path, target, value, old)

    def flush(self) -> None:
        """Ends the stretch. The conditions of open branches read memory as it was, so they are stored too."""
        path = list(self.path)
        for depth, turn in enumerate(path):
            if turn.condition.depends_on_data and not turn.is_stored:
                flag = Tensor(fresh_name("taken"), BOOL, ())()
                self.pending[flag] = turn.line, _on_path(path[:depth], flag, turn.condition, FALSE)
                self.path[depth] = turn._replace(condition=flag, is_stored=True)
        for stores in in_stretches({at: value for at, (_, value) in self.pending.items()}):
            serial = next(self.serials)
            self.writes += [Write.of(self.pending[at][0], self.levels, serial, at, new) for at, new in stores.items()]
        self.pending = {}

    def _content(self, read: Read) -> Expr:
        if read.tensor in self.known:
            if (whole := self._index_in(read.tensor)) is not None:
                self.unwrapped[self.known[read.tensor]] = whole
            return self.known[read.tensor]
        _, value = self.pending.get(read, (0, read))
        for turn in self.path:
            value = _arms(value, turn.condition)[not turn.holds]
        return value

    @property
    def _place(self) -> Place:
        return Place(self.levels, [turn.condition if turn.holds else negation(turn.condition) for turn in self.path])

    def _rely_on(self, line: int, whole: Expr, dtype: DType) -> None:
        """A narrow variable that counts does so only at the sizes at which it does not wrap."""
        if dtype.bits < 32 and set(indices_in(whole)) <= {level.counter for level in self.levels}:
            self.overflows.append((line, self._place.overflows(whole, dtype)))

    def _index_in(self, scalar: Tensor) -> Expr | None:
        match self.known.get(scalar):
            case Call("cast", (whole,)) if (
                whole.dtype == INDEX and scalar in self.counting and scalar.dtype.kind in "iu"
            ):
                return whole
            case value:
                return value and as_index(as_address(value))

    def _allocate(self, step: Allocate) -> None:
        for variable, extent in zip(step.array.shape, self.counts(step.line, step.extents), strict=True):
            if (size := as_index(extent)) is None or indices_in(size):
                raise Refusal(step.line, f"the shape of '{step.array.name}' depends on the data or on a loop's counter")
            if isinstance(variable, Var) and self.extents.setdefault(variable, size) is not size:
                raise Refusal(step.line, f"'{step.array.name}' is made twice, with different shapes")
        self.flush()
        shape = (self.extents.get(extent, extent) if isinstance(extent, Var) else extent for extent in step.array.shape)
        loops = [Level(step.line, next(self.serials), Index.named("i"), index(0), extent) for extent in shape]
        outer, self.levels = self.levels, (*self.levels, *loops)
        self.store(step.line, step.array(*(loop.counter for loop in loops)), const(0, step.array.dtype))
        self.flush()
        self.levels = outer

    def _branch(self, branch: Branch, after: Live, kept: Live) -> None:
        (condition,) = self.values(branch.line, [branch.condition])
        if isinstance(condition, Const):
            return self.block(branch.then if condition.value else branch.otherwise, after, kept)
        before = dict(self.known)
        self.path.append(_Turn(branch.line, condition, True, after | live_before(branch.otherwise, after, after)))
        self.block(branch.then, after, kept)
        taken, self.known = self.known, before
        self.path[-1] = self.path[-1]._replace(holds=False, live=after)
        self.block(branch.otherwise, after, kept)
        self.path.pop()
        pairs = [(scalar, taken[scalar], value) for scalar, value in self.known.items() if scalar in taken]
        merged = {scalar: a if a is b else settled(select(condition, a, b)) for scalar, a, b in pairs}
        self.known = {scalar: value for scalar, value in merged.items() if not value.depends_on_data}
        return None

    def _loop(self, loop: Loop, live: Live, kept: Live) -> None:
        self.flush()
        stores = (step for step in steps_in([loop]) if isinstance(step, Store))
        changed = dict.fromkeys(store.target.tensor for store in stores if not store.target.subscripts)
        entries = {v: entry for v in changed if (entry := self._index_in(v))}
        steady = {scalar: value for scalar, value in self.known.items() if scalar not in changed}

        def assume(tracer: _Tracer, values: dict[Tensor, Expr]) -> None:
            tracer.known = steady | {v: cast(simplified(value), v.dtype) for v, value in values.items()}

        def iterate(tracer: _Tracer, level: Level) -> None:
            tracer.levels = (*self.levels, level)
            tracer.block(loop.body, live_before(loop.advance, live, live) | kept, kept)
            tracer.block(loop.advance, live, kept)

        probes: dict[Tensor, Var] = {variable: Index.named(variable.name) for variable in entries}
        scout, done = copy.copy(self), Index.named("done")
        scout.writes, scout.pending, scout.path, scout.extents = [], {}, list(self.path), dict(self.extents)
        assume(scout, dict(probes))
        iterate(scout, Level(loop.line, 0, done, index(0), index(0)))
        exits = {v: end for v in entries if (end := scout._index_in(v))}
        stepping = courses(entries, probes, exits, done)

        assume(self, stepping)
        trips = trip_count(loop.line, self.counts(loop.line, [loop.condition])[0], done)
        tested = {v: course for v, course in stepping.items() if v in read_by([loop.condition])}
        for variable in tested:
            self._rely_on(loop.line, entries[variable], variable.dtype)
        level, so_far = level_of(loop.line, next(self.serials), trips, done, tested)
        assume(self, {variable: substitute(course, {done: so_far}) for variable, course in stepping.items()})
        iterate(self, level)
        self.flush()
        self.levels = self.levels[:-1]
        assume(self, {v: substitute(course, {done: call("max", trips, 0)}) for v, course in stepping.items()})


def _on_path(path: Sequence[_Turn], target: Read, new: Expr, old: Expr) -> Expr:
    """What an element holds after a store in those arms.

    One that nothing reads after the other arm need not be kept there, which would look like a recurrence.
    """
    if not path:
        return new
    turn, arms = path[0], list(_arms(old, path[0].condition))
    arms[not turn.holds] = _on_path(path[1:], target, new, arms[not turn.holds])
    if arms[turn.holds] is target and target.tensor not in turn.live and target not in reads(new):
        arms[turn.holds] = const(0, target.dtype)
    return arms[0] if arms[0] is arms[1] else select(turn.condition, *arms)


def _arms(value: Expr, condition: Expr) -> tuple[Expr, ...]:
    return value.operands[1:] if is_call(value, "select") and value.operands[0] is condition else (value, value)


def _may_clash(read: Read, stored: Read) -> bool:
    if read.tensor is not stored.tensor or read is stored:
        return False
    gaps = (simplified(a - b) for a, b in zip(read.subscripts, stored.subscripts, strict=True))
    return not any(isinstance(gap, Const) and gap.value for gap in gaps)


def _may_skip(branch: Branch) -> bool:
    arms = (*branch.then, *branch.otherwise)
    return any(isinstance(step, Skip) or (isinstance(step, Branch) and _may_skip(step)) for step in arms)


def sizes_among(program: Program) -> list[Var]:
    """The integer parameters that decide a shape, a loop's ends, or which elements its counters reach."""
    integers = [each for each in program.parameters if each.is_value and each.tensor.dtype.kind in "iu"]
    candidates = [Var(each.name, INDEX) for each in integers]
    writes, extents, _ = trace(program, candidates)
    deciding = [*extents.values(), *(extent for each in program.parameters for extent in each.tensor.shape)]
    for write in writes:
        deciding += [end for level in write.levels for end in (level.start, level.stop)]
        for node in (*walk(write.target), *walk(write.value)):
            if isinstance(node, Read):
                deciding += node.subscripts
            elif node.dtype == BOOL and indices_in(node):
                deciding.append(node)
    used = {variable for expr in deciding if not expr.depends_on_data for variable in expr.variables}
    return [size for size in candidates if size in used]
