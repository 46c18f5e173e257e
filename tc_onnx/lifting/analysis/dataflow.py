"""The equations of a program, and for each read the iteration that wrote what it sees.

An equation that folds into one element many times is an **update**, and any other an **assignment**. A read sees the
last assignment to its element, together with the updates since then, which are that assignment's **epoch**.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Expr, Read, Tensor, Var, call, index, select
from tc_onnx.lang.traverse import reads, rewrite, substitute, walk
from tc_onnx.lifting.analysis.sketches import Update, as_update
from tc_onnx.lifting.analysis.writes import Write, by_outcome
from tc_onnx.lifting.guards import rewritten
from tc_onnx.lifting.integers import Index, both, is_affine
from tc_onnx.lifting.polyhedra import Points

END = (index(1 << 60),)  # a time after all others


@dataclass(frozen=True, eq=False)
class Equation:
    line: int
    counters: tuple[Var, ...]
    points: Points
    time: tuple[Expr, ...]
    target: Read  # with affine subscripts
    value: Expr

    def renamed(self) -> Equation:
        """With counters that no other equation has, so that two iterations can be told apart."""
        names: dict[Var, Expr] = {counter: Index.named(counter.name) for counter in self.counters}
        target, value, *time = (substitute(expr, names) for expr in (self.target, self.value, *self.time))
        assert isinstance(target, Read)
        counters = tuple(name for name in names.values() if isinstance(name, Var))
        return Equation(self.line, counters, self.points.at(names), tuple(time), target, value)


@dataclass(frozen=True)
class Source:
    """At these points a read sees this iteration of an assignment, or with none, what the program was given."""

    assignment: Equation | None
    points: Points
    iteration: tuple[Expr, ...]  # its counters, or else the element


@dataclass(frozen=True, eq=False)
class Epochs:
    """Pairs each iteration of an update with the iteration of an assignment that it follows, which `keys` name."""

    update: Equation
    sketch: Update
    keys: tuple[Var, ...]
    points: Points

    def of(self, iteration: Sequence[Expr]) -> tuple[Points, Mapping[Var, Expr]]:
        """The update's iterations in one epoch, and the new names that its counters have there."""
        names: dict[Var, Expr] = {counter: Index.named(counter.name) for counter in self.update.counters}
        return self.points.at(dict(zip(self.keys, iteration, strict=True)) | names), names


class Dataflow:
    def __init__(self, writes: Sequence[Write], sizes: Points) -> None:
        self._writes, self._sizes = writes, sizes
        self.written = {write.target.tensor for write in writes}
        # Only what the results need is worked out, and that once.
        self._equations, self.epochs = cache(self._find_equations), cache(self._find_epochs)

    def sources(self, read: Read, points: Points, time: Sequence[Expr]) -> list[Source]:
        candidates: list[tuple[Source, tuple[Expr, ...]]] = []
        for assignment in (equation for equation, update in self._equations(read.tensor) if not update):
            other = assignment.renamed()
            earlier = points & other.points & Points.equal(other.target.subscripts, read.subscripts)
            if earlier := earlier and earlier & Points.before(other.time, time):
                for region, found in earlier.last([*other.time, *other.counters], other.counters):
                    candidates.append((Source(assignment, region, found[len(other.time) :]), found[: len(other.time)]))
        sources = []
        for source, when in candidates:
            latest = source.points
            for rival, then in candidates:
                if rival.assignment is not source.assignment:
                    latest -= rival.points & Points.before(when, then)
            sources.append(replace(source, points=latest))
            points -= source.points
        return [source for source in (*sources, Source(None, points, read.subscripts)) if source.points]

    def _find_epochs(self, array: Tensor) -> dict[Equation | None, list[Epochs]]:
        """For each assignment, those of the updates that follow it, in the program's order."""
        found: dict[Equation | None, dict[Equation, Epochs]] = {}
        for update, sketch in self._equations(array):
            for source in self.sources(update.target, update.points, update.time) if sketch else ():
                assert sketch
                others = found.setdefault(source.assignment, {})
                known = others.get(update)
                keys = known.keys if known else tuple(map(_key_for, source.iteration))
                pairs = source.points & Points.equal(keys, source.iteration)
                others[update] = Epochs(update, sketch, keys, known.points | pairs if known else pairs)
        return {assignment: list(epochs.values()) for assignment, epochs in found.items()}

    def _find_equations(self, array: Tensor) -> list[tuple[Equation, Update | None]]:
        writes = (write for write in self._writes if write.target.tensor is array)
        return [found for write in writes for found in _classified(_equation(write, self._sizes))]


def stand_ins(read: Read) -> tuple[Read, dict[Var, Expr], Points]:
    """The read with a new index for each subscript that is not affine, what each stands for, and where it runs."""
    subscripts, meanings, extents = [], dict[Var, Expr](), dict[Var, Expr]()
    for subscript, extent in zip(read.subscripts, read.tensor.shape, strict=True):
        if not is_affine(subscript):
            meanings[stand_in := Index.named("b")] = call("checked", subscript, extent)
            subscript, extents[stand_in] = stand_in, extent
        subscripts.append(subscript)
    return read.tensor(*subscripts), meanings, Points.within(extents)


def _equation(write: Write, sizes: Points) -> Equation:
    """A scatter passes over all the elements that it might hit, and changes the one that it does."""
    target, meanings, inside = stand_ins(write.target)
    hit = both(*(call("eq", meaning, stand_in) for stand_in, meaning in meanings.items()))

    def where_hit(value: Expr) -> Expr:
        return select(hit, rewrite(value, lambda node: target if node is write.target else node), target)

    value = by_outcome(write.value, write.target, where_hit, target) if meanings else write.value
    return Equation(write.line, (*write.counters, *meanings), write.points(sizes) & inside, write.time, target, value)


def _classified(equation: Equation) -> Iterator[tuple[Equation, Update | None]]:
    """`s = k == 0 ? x : s + x` is an assignment at some points, and an update at the others."""
    if not equation.points:
        return
    own = equation.target
    equation = replace(equation, value=rewritten([equation.value], equation.points)[0])
    if own not in reads(equation.value) or not _repeats(equation):
        yield equation, None
        return
    choices = (node for node in reversed(walk(equation.value)) if is_call(node, "select") and own in reads(node))
    update = as_update(own, equation.value)
    test = next((node.operands[0] for node in choices if is_affine(node.operands[0])), None)
    if update or test is None:
        yield equation, update
    else:
        for points in equation.points.arms(test):
            yield from _classified(replace(equation, points=points))


def _repeats(equation: Equation) -> bool:
    other = equation.renamed()
    same_element = Points.equal(equation.target.subscripts, other.target.subscripts)
    return bool(equation.points & other.points & same_element & Points.before(equation.time, other.time))


def _key_for(subscript: Expr) -> Var:
    return Index.named(subscript.name if isinstance(subscript, Var) else "i")
