"""A read is a view as far as its subscripts take even steps, and a gather for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

from tc_onnx.lang.algebra import address, is_call, is_division, product, ravel
from tc_onnx.lang.ir import Expr, Read, Var, index
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, Span, mapped, reshaped, sliced, unclamped
from tc_onnx.lifting.targets.lowering.grid import Grid, Labelled

if TYPE_CHECKING:
    from tc_onnx.lifting.targets.lowering.values import Values

_MOST_DIGITS = 5  # of a subscript that is tried as a reshape, in each of their orders


class _Walk(NamedTuple):
    """`start + sum(step * index)`, with positive steps once the indices in `backwards` count from their ends."""

    start: Expr
    steps: dict[Var, Expr]
    backwards: list[Var]
    is_dense: bool  # whether the indices are the digits of a position, the slowest first


def read(expr: Read, values: Values) -> Labelled:
    grid = values.grid
    array, subscripts = grid.tensors[expr.tensor], [grid.simplify(subscript) for subscript in expr.subscripts]
    extents = expr.tensor.shape
    if any(is_division(node) for subscript in subscripts for node in walk(subscript)) and len(subscripts) > 1:
        position, count = grid.simplify(address(expr)), product(extents)
        if _walk_of(position, grid) and grid.is_harmless(expr):
            array, subscripts, extents = reshaped(array, [count]), [position], (count,)
    doubtful = [s for s, extent in zip(subscripts, extents, strict=True) if not grid.is_inside(s, extent)]
    if doubtful and values.is_masked and not grid.is_harmless(expr):
        axes = grid.indices_in(*subscripts)
        places = tuple(place(s, extent, axes, values) for s, extent in zip(subscripts, extents, strict=True))
        return Labelled(arrays.Gather(array.dtype, grid.shape(axes), array, 0, places, values.mask_along(axes)), axes)
    for subscript in doubtful:
        grid.relied_on.update(grid.extents.keys() - (subscript.variables if subscript.depends_on_data else set()))

    walks = [_walk_of(subscript, grid) for subscript in subscripts]
    if all(walks):
        return _viewed(array, [each for each in walks if each], grid)
    return _gathered(array, subscripts, extents, walks, values)


def place(subscript: Expr, extent: Expr, axes: Sequence[Var], values: Values) -> Array:
    """The values of a gather's or a scatter's subscript, which are checked against the extent if data decides them."""
    if is_call(subscript, "checked") and subscript.operands[1] is extent:
        subscript = subscript.operands[0]
    places, own = values(subscript)
    if subscript.depends_on_data and not values.grid.simplify.within(subscript, extent):
        places = mapped("checked", places, arrays.applied(extent, places.shape))
    return values.grid.aligned(Labelled(places, own), axes)


def _walk_of(subscript: Expr, grid: Grid) -> _Walk | None:
    if subscript.depends_on_data:
        return None
    indices, start = grid.indices_in(subscript), grid.sizes.linear(subscript)
    for digits in permutations(indices) if 1 < len(indices) <= _MOST_DIGITS else ():
        if not grid.indices_in(rest := grid.sizes(subscript - ravel(digits, grid.shape(digits)))):
            return _Walk(rest, dict.fromkeys(digits, index(1)), [], True)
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
    return None if grid.indices_in(start.expr()) else _Walk(start.expr(), steps, backwards, False)


def _gathered(
    array: Array, subscripts: Sequence[Expr], extents: Sequence[Expr], walks: Sequence[_Walk | None], values: Values
) -> Labelled:
    """Gathers along a run of dimensions. Those that are left each have an index of their own."""
    grid = values.grid

    def stands_alone(number: int) -> bool:
        each, others = walks[number], [*subscripts[:number], *subscripts[number + 1 :]]
        return each is not None and len(each.steps) == 1 and each.steps.keys().isdisjoint(grid.indices_in(*others))

    picked = [number for number in range(len(walks)) if not stands_alone(number)]
    first, stop = picked[0], picked[-1] + 1
    kept = [each for each in (*walks[:first], *walks[stop:]) if each]
    # The picked dimensions pass through the view whole, under indices of their own.
    stand_ins = {Var(f"#{number}", extents[number].dtype): extents[number] for number in range(first, stop)}
    through = [_Walk(index(0), {variable: index(1)}, [], False) for variable in stand_ins]
    wider = Grid(grid.tensors, grid.sizes, {**grid.extents, **stand_ins})
    array, labels = _viewed(array, [*kept[:first], *through, *kept[first:]], wider)
    inner = grid.indices_in(*subscripts[first:stop])
    places = tuple(place(subscripts[number], extents[number], inner, values) for number in range(first, stop))
    axes = (*labels[:first], *inner, *labels[stop:])
    return Labelled(arrays.Gather(array.dtype, grid.shape(axes), array, first, places, None), axes)


def _viewed(array: Array, walks: Sequence[_Walk], grid: Grid) -> Labelled:
    array = sliced(array, tuple(_reach(each, grid) for each in walks))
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


def _reach(each: _Walk, grid: Grid) -> Span | Expr:
    """The part of a dimension that a walk covers."""
    if each.is_dense:
        return Span(each.start, product(grid.shape(each.steps)))
    if len(each.steps) == 1:
        ((variable, step),) = each.steps.items()
        return Span(each.start, grid.extents[variable], step)
    return Span(each.start, _length(each.steps, grid)) if each.steps else each.start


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
