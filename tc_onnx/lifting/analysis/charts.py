"""Lays a box of indices that start at 0 over a set of iterations, as a statement needs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Const, Expr, Read, Var, index
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.transform import value_of
from tc_onnx.lang.traverse import substitute, walk
from tc_onnx.lifting.analysis.extents import not_negative
from tc_onnx.lifting.integers import Index, indices_in, linear, simplified
from tc_onnx.lifting.polyhedra import Points

_SLACK = 2  # how far a triangle's box may grow to reach the edge of its arrays
_TYPICAL_EXTENT, _TYPICAL_WINDOW = 1000, 10

Span = tuple[Expr, Expr]  # a start and a stop


@dataclass(frozen=True)
class Chart:
    kept: dict[Var, Expr]  # indices, each with its extent
    reduced: dict[Var, Expr]
    counters: dict[Var, Expr]  # each in terms of the indices
    place: tuple[Expr, ...]  # the kept indices in terms of the kept counters

    @property
    def extents(self) -> dict[Var, Expr]:
        return self.kept | self.reduced


def chart(points: Points, kept: Sequence[Var], reduced: Sequence[Var], sizes: Points, uses: Sequence[Read]) -> Chart:
    """A counter that the others determine gets no index. The box is laid so that the `uses` come out plain."""
    solved: dict[Var, Expr] = {}
    for counter in (*reduced, *kept):
        scope = points if counter in reduced else points.without(reduced)
        if (value := _determined(scope, counter)) is not None:
            solved = {other: substitute(known, {counter: value}) for other, known in solved.items()} | {counter: value}
            points = points.without([counter])
    pairs = (pair for read in uses for pair in zip(read.subscripts, read.tensor.shape, strict=True))
    places = [(substitute(subscript, solved), extent) for subscript, extent in pairs]
    ends = {counter: _span(points, counter) for counter in (*kept, *reduced) if counter not in solved}
    if not _box(ends) & sizes <= points:
        large = {size for counter in kept for end in ends.get(counter, ()) for size in end.variables}
        for position, (counter, span) in enumerate(ends.items()):
            spans = [span, *_moving_spans(points, counter, [*ends][:position])]
            ends[counter] = _best(spans, counter, [subscript for subscript, _ in places], large)
    if not _box(ends) & sizes <= points:
        ends = {c: _to_the_edges(*span, [extent for at, extent in places if at is c]) for c, span in ends.items()}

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


def _span(points: Points, value: Expr) -> Span:
    return points.lowest(value), points.highest(value + 1)


def _box(ends: Mapping[Var, Span]) -> Points:
    return Points.where(*(test for c, (start, stop) in ends.items() for test in (c >= start, c < stop)))


def _moving_spans(points: Points, counter: Var, leaders: Sequence[Var]) -> Iterator[Span]:
    """Ends that move with other counters, as those of `j` in `i:i + w` do."""
    tests = (test for test in walk(points.condition(Points())) if is_call(test, *COMPARISONS))
    gaps = (linear(test.operands[0] - test.operands[1]) for test in tests)
    for shift in dict.fromkeys(simplified(counter - (gap * (gap.stride(counter) or 0)).expr()) for gap in gaps):
        if indices_in(shift) and set(indices_in(shift)) <= set(leaders):
            low, high = _span(points, counter - shift)
            low = low if isinstance(low, Const) or not points.implies(counter >= shift) else index(0)
            yield simplified(shift + low), simplified(shift + high)


def _best(spans: Sequence[Span], counter: Var, subscripts: Sequence[Expr], large: Collection[Var]) -> Span:
    """Among those of about the least length, the one that leaves the fewest indices in the subscripts."""

    def length(span: Span) -> int:
        """A size that the result's shape does not depend on is taken to be small."""
        extent = simplified(span[1] - span[0])
        return value_of(extent, {v.name: _TYPICAL_EXTENT if v in large else _TYPICAL_WINDOW for v in extent.variables})

    def clutter(span: Span) -> int:
        return sum(len(indices_in(simplified(substitute(at, {counter: counter + span[0]})))) for at in subscripts)

    least = max(1, min(map(length, spans)))
    return min((span for span in spans if length(span) < 2 * least), key=clutter)


def _to_the_edges(start: Expr, stop: Expr, extents: Sequence[Expr]) -> Span:
    """A triangle needs its mask in any case, so it may as well cover whole arrays, which makes its reads plain."""
    gaps = [simplified(extent - stop) for extent in extents]
    gap = min((gap.value for gap in gaps if isinstance(gap, Const)), default=0)
    is_near = isinstance(start, Const) and 0 < start.value <= _SLACK and bool(extents)
    return index(0) if is_near else start, simplified(stop + gap) if 0 < gap <= _SLACK else stop
