"""A choice becomes a branch if no index decides it, pieces if the indices' bounds do, and otherwise a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.ir import Call, Const, Expr, Read, Var, call, index, select
from tc_onnx.lifting.targets.arrays import Array, Blank, Span, Update, applied, when, whole
from tc_onnx.lifting.targets.lowering.conditions import bounds_an_index, box_of, negated, parts_of, slacks_of
from tc_onnx.lifting.targets.lowering.grid import FALSE, TRUE, Grid, Labelled
from tc_onnx.lifting.targets.lowering.reads import padded

if TYPE_CHECKING:
    from tc_onnx.lifting.targets.lowering.values import Values

_MOST_PHASES = 8


class Split(NamedTuple):
    """`parts ? inside : outside`."""

    parts: list[Expr]
    inside: Expr
    outside: Expr

    @classmethod
    def of(cls, choice: Sequence[Expr], grid: Grid, wanted: Callable[[Expr], bool]) -> Split | None:
        """Takes the wanted parts of a choice's condition, and leaves the others to a choice inside."""
        condition, first, second = choice
        parts = parts_of(condition, grid)
        taken, others = [part for part in parts if wanted(part)], [part for part in parts if not wanted(part)]
        return cls(taken, select(all_of(others), first, second) if others else first, second) if taken else None


def chosen(choice: Call, values: Values) -> Labelled:
    grid, (condition, first, second) = values.grid, choice.args
    if isinstance(known := grid.simplify(condition), Const):
        return values(first if known.value else second)

    def splits(wanted: Callable[[Expr], bool]) -> list[Split]:
        ways = (choice.args, (negated(condition), second, first))
        return [split for way in ways if (split := Split.of(way, grid, wanted))]

    if on_sizes := splits(lambda part: not (part.depends_on_data or grid.indices_in(part))):
        parts, inside, outside = on_sizes[0]
        if isinstance(fits := grid.sizes(all_of(parts)), Const):
            return values(inside if fits.value else outside)
        return _branch(values(fits), values.given(fits)(inside), values.given(negated(fits))(outside), grid)
    if on_bounds := splits(lambda part: bounds_an_index(part, grid)):
        return _in_pieces(min(on_bounds, key=lambda split: _cost_as_background(split.outside, grid)), values)
    match first, second:
        case Read(), Const() if _says_it_is_inside(condition, first, grid) and (view := padded(first, second, values)):
            return view
    holds = values(condition)
    arms = values.where(condition)(first), values.where(negated(condition))(second)
    return grid.elementwise(choice.op, choice.dtype, [holds, *arms]) if holds.axes else _branch(holds, *arms, grid)


def _says_it_is_inside(condition: Expr, read: Read, grid: Grid) -> bool:
    """Whether the condition asks only that the read stay in its tensor."""
    places = zip(read.subscripts, read.tensor.shape, strict=True)
    room = [grid.sizes.linear(side) for place, extent in places for side in (place, extent - 1 - place)]
    return all(len(slacks := slacks_of(part, grid)) == 1 and slacks[0] in room for part in parts_of(condition, grid))


def _branch(holds: Labelled, first: Labelled, second: Labelled, grid: Grid) -> Labelled:
    axes = grid.common_axes([first, second])
    return Labelled(when(holds.array, grid.aligned(first, axes), grid.aligned(second, axes)), axes)


def _cost_as_background(expr: Expr, grid: Grid) -> tuple[bool, bool, bool]:
    """A tensor as it stands is best, since the other pieces may then be written straight into it."""
    stands = isinstance(expr, Read) and expr.subscripts == tuple(grid.extents)
    return not grid.is_harmless(expr), not stands, not isinstance(expr, Const)


def _in_pieces(split: Split, values: Values) -> Labelled:
    grid, (bounds, inside, outside) = values.grid, split
    axes = grid.indices_in(*bounds, inside, outside)
    complements = [_complement(bound, grid, is_alone=len(bounds) == 1) for bound in bounds]
    if grid.is_harmless(outside):
        background = values.along(outside, axes)
    elif all(bounds_an_index(each, grid) for others in complements for each in others):
        background = Blank(outside.dtype, grid.shape(axes))
        for number, others in enumerate(complements):
            for other in others:
                background = _with_piece(background, axes, Split([*bounds[:number], other], outside, outside), values)
    else:
        background = values.where(negated(all_of(bounds))).along(outside, axes)
    return Labelled(_with_piece(background, axes, split, values), axes)


def _complement(bound: Expr, grid: Grid, *, is_alone: bool) -> list[Expr]:
    """Conditions of which one holds wherever the bound does not."""
    match bound:
        case Call("eq", (Call("mod", (_, Const(step))) as remainder, Const(own))) if is_alone and step <= _MOST_PHASES:
            return [call("eq", remainder, phase) for phase in range(step) if phase != own]
    (opposite,) = parts_of(negated(bound), grid)
    if is_call(opposite, "ne"):
        return [Call(op, opposite.operands, opposite.dtype) for op in ("lt", "gt")]
    return [opposite]


def _with_piece(array: Array, axes: Sequence[Var], split: Split, values: Values) -> Array:
    """The array, with the split's inside wherever its bounds hold."""
    grid, (bounds, inside, outside) = values.grid, split
    spans, left_over = box_of(bounds, grid)
    # Where the piece is at most one place thick, it has no dimension. It needs a branch if that place may not exist.
    thin = [axis for axis in spans if grid.sizes.bounds(spans[axis].length)[1] <= 1]
    exists = values.within(spans, inside)[0].grid.has_values(thin)
    if exists is FALSE:
        return array
    values = values.given(exists)
    spans |= {axis: Span(values.grid.sizes(spans[axis].start), index(1)) for axis in thin}
    part, expr = values.within(spans, select(all_of(left_over), inside, outside) if left_over else inside)
    box = (spans.get(axis, span) for axis, span in zip(axes, whole(array.shape), strict=True))
    places = tuple(span.start if axis in thin else span for axis, span in zip(axes, box, strict=True))

    def update() -> Array:
        piece = part.along(expr, [axis for axis in axes if axis not in thin])
        return Update(array.dtype, array.shape, array, places, piece)

    updated = part.guarded(update, array)
    return updated if exists is TRUE else when(applied(exists), updated, array)
