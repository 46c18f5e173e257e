"""Subscripts that take even steps, and the views that they make."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from tc_onnx.lang.algebra import product, ravel
from tc_onnx.lang.ir import Expr, Var, index
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, Span, reshaped, sliced, unclamped, whole
from tc_onnx.lifting.targets.lowering.grid import Grid, Labelled

_MOST_DIGITS = 5  # of a subscript that is tried as a reshape, in each of their orders


class Walk(NamedTuple):
    """`start + sum(step * index)`, with positive steps once the indices in `backwards` count from their ends."""

    start: Expr
    steps: dict[Var, Expr]
    backwards: list[Var]
    is_dense: bool  # whether the indices are the digits of a position, the slowest first


def walk_of(subscript: Expr, grid: Grid) -> Walk | None:
    if subscript.depends_on_data:
        return None
    indices, start = grid.indices_in(subscript), grid.sizes.linear(subscript)
    for digits in permutations(indices) if 1 < len(indices) <= _MOST_DIGITS else ():
        if not grid.indices_in(rest := grid.sizes(subscript - ravel(digits, grid.shape(digits)))):
            return Walk(rest, dict.fromkeys(digits, index(1)), [], True)
    steps, backwards = {}, list[Var]()
    for variable in indices:
        step, start = start.collect(variable)
        if grid.indices_in(step.expr()):
            return None
        if grid.sizes.is_not_negative(step * -1 - 1):
            start += step.times(grid.sizes.linear(unclamped(grid.extents[variable]) - 1))
            step, backwards = step * -1, [*backwards, variable]
        elif not grid.sizes.is_not_negative(step - 1):
            return None
        steps[variable] = step.expr()
    return None if grid.indices_in(start.expr()) else Walk(start.expr(), steps, backwards, False)


def viewed(array: Array, walks: Sequence[Walk], grid: Grid) -> Labelled:
    parts_read = zip((reach(each, grid) for each in walks), whole(array.shape), strict=True)
    array = sliced(array, tuple(full if _is_same(part, full, grid) else part for part, full in parts_read))
    walks = [each for each in walks if each.steps]
    parts = [grid.shape(w.steps) if w.is_dense else [extent] for w, extent in zip(walks, array.shape, strict=True)]
    if any(each.is_dense for each in walks):
        array = reshaped(array, (extent for part in parts for extent in part))
    # For each dimension: the indices that are still to be told apart in it, and their walk.
    dimensions = [(own, w) for w in walks for own in ([[v] for v in w.steps] if w.is_dense else [list(w.steps)])]
    for axis, (own, each) in enumerate(list(dimensions)):
        while len(own) > 1:
            grid.relied_on.update(own)
            dimensions.append(([inner := own.pop()], each))
            shape = [*array.shape, _length({inner: each.steps[inner]}, grid)]
            shape[axis] = _length({variable: each.steps[variable] for variable in own}, grid)
            array = arrays.Windows(array.dtype, tuple(shape), array, axis)
    labels = [(own[0], each) for own, each in dimensions]
    steps = (each.steps[variable] if len(each.steps) > 1 else index(1) for variable, each in labels)
    box = tuple(Span(index(0), grid.extents[v], step) for (v, _), step in zip(labels, steps, strict=True))
    if any(span.step is not index(1) for span in box):
        array = sliced(array, box)
    if backwards := tuple(axis for axis, (variable, each) in enumerate(labels) if variable in each.backwards):
        array = arrays.Reverse(array.dtype, array.shape, array, backwards)
    return _without_repeats(array, [variable for variable, _ in labels], grid)


def reach(each: Walk, grid: Grid) -> Span | Expr:
    """The part of a dimension that a walk covers."""
    if each.is_dense:
        return Span(each.start, product(grid.shape(each.steps)))
    if len(each.steps) == 1:
        ((variable, step),) = each.steps.items()
        return Span(each.start, grid.extents[variable], step)
    return Span(each.start, _length(each.steps, grid)) if each.steps else each.start


def _is_same(part: Span | Expr, span: Span, grid: Grid) -> bool:
    return isinstance(part, Span) and list(map(grid.sizes, part)) == list(map(grid.sizes, span))


def _length(steps: dict[Var, Expr], grid: Grid) -> Expr:
    """From the first place to the last, where there are any."""
    return grid.sizes(sum((step * (unclamped(grid.extents[v]) - 1) for v, step in steps.items()), index(1)))


def _without_repeats(array: Array, axes: list[Var], grid: Grid) -> Labelled:
    for variable in grid.extents:
        while axes.count(variable) > 1:
            first = axes.index(variable)
            pair = first, axes.index(variable, first + 1)
            axes = [*(axis for number, axis in enumerate(axes) if number not in pair), variable]
            array = arrays.Diagonal(array.dtype, grid.shape(axes), array, pair)
    return Labelled(array, tuple(axes))
