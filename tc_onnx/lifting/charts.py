"""Lays a box of indices that start at 0 over a set of iterations, as a statement needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Call, Const, Expr, Var, index
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.transform import value_of
from tc_onnx.lang.traverse import substitute, walk
from tc_onnx.lifting.extents import not_negative
from tc_onnx.lifting.integers import Index, indices_in, linear, simplified
from tc_onnx.lifting.polyhedra import Points

_SLACK = 2  # how far a triangle's box may grow to reach the edge of its arrays
_TYPICAL_EXTENT, _TYPICAL_WINDOW = 1000, 10


@dataclass(frozen=True)
class Chart:
    kept: dict[Var, Expr]  # indices, each with its extent
    reduced: dict[Var, Expr]
    counters: dict[Var, Expr]  # each in terms of the indices
    place: tuple[Expr, ...]  # the kept indices in terms of the kept counters

    @property
    def extents(self) -> dict[Var, Expr]:
        return self.kept | self.reduced


def chart(
    points: Points, kept: Sequence[Var], reduced: Sequence[Var], sizes: Points, room: Mapping[Var, Sequence[Expr]]
) -> Chart:
    """A counter that the others determine gets no index. `room` has the extents that each counter is a subscript in."""
    solved: dict[Var, Expr] = {}
    for counter in (*reduced, *kept):
        scope = points if counter in reduced else points.without(reduced)
        if (value := _determined(scope, counter)) is not None:
            solved = {other: substitute(known, {counter: value}) for other, known in solved.items()} | {counter: value}
            points = points.without([counter])
    ends = {counter: _span(points, counter) for counter in (*kept, *reduced) if counter not in solved}
    outer = [end for counter in kept if counter in ends for end in ends[counter]]
    for counter in reduced:
        if counter in ends:
            ends[counter] = _window(points, counter, ends[counter], [*kept, *reduced[: reduced.index(counter)]], outer)
    box = Points.where(*(test for c, (start, stop) in ends.items() for test in (c >= start, c < stop)))
    if not box & sizes <= points:
        ends = {counter: _to_the_edges(*span, room.get(counter, ())) for counter, span in ends.items()}

    indices: dict[Var, Var] = {counter: Index.named(counter.name) for counter in ends}
    counters: dict[Var, Expr] = {}
    for counter, (start, _) in ends.items():
        counters[counter] = simplified(substitute(start, counters) + indices[counter])
    counters |= {counter: simplified(substitute(value, counters)) for counter, value in solved.items()}
    lengths = {counter: not_negative(stop - start, sizes) for counter, (start, stop) in ends.items()}
    return Chart(
        {indices[counter]: lengths[counter] for counter in kept if counter in ends},
        {indices[counter]: lengths[counter] for counter in reduced if counter in ends},
        counters,
        tuple(counter - ends[counter][0] for counter in kept if counter in ends),
    )


def _determined(points: Points, counter: Var) -> Expr | None:
    other = Index.named(counter.name)
    if points & points.at({counter: other}) & Points.where(counter < other):
        return None
    cases = points.last([counter], [counter])
    return cases[0][1][0] if len(cases) == 1 else None


def _span(points: Points, value: Expr) -> tuple[Expr, Expr]:
    return points.lowest(value), points.highest(value + 1)


def _window(
    points: Points, counter: Var, span: tuple[Expr, Expr], leaders: Sequence[Var], outer: Sequence[Expr]
) -> tuple[Expr, Expr]:
    """Ends that move with other counters, as those of `j` in `i:i + w` do, if that makes the range much shorter."""

    def length(ends: tuple[Expr, Expr]) -> int:
        """A size that the result's shape does not depend on is taken to be small."""
        large = {size for end in outer for size in end.variables}
        extent = simplified(ends[1] - ends[0])
        return value_of(extent, {v.name: _TYPICAL_EXTENT if v in large else _TYPICAL_WINDOW for v in extent.variables})

    best = span
    for test in walk(points.condition(Points())):
        if isinstance(test, Call) and test.op in COMPARISONS:
            gap = linear(test.args[0] - test.args[1])
            shift = simplified(counter - (gap * (gap.stride(counter) or 0)).expr())
            if indices_in(shift) and set(indices_in(shift)) <= set(leaders) and not is_call(shift, "mod"):
                low, high = _span(points, counter - shift)
                if 2 * length((low, high)) <= length(best):
                    best = simplified(shift + low), simplified(shift + high)
    return best


def _to_the_edges(start: Expr, stop: Expr, extents: Sequence[Expr]) -> tuple[Expr, Expr]:
    """A triangle needs its mask in any case, so it may as well cover whole arrays, which makes its reads plain."""
    gaps = [simplified(extent - stop) for extent in extents]
    gap = min((gap.value for gap in gaps if isinstance(gap, Const)), default=0)
    is_near = isinstance(start, Const) and 0 < start.value <= _SLACK and bool(extents)
    return index(0) if is_near else start, simplified(stop + gap) if 0 < gap <= _SLACK else stop
