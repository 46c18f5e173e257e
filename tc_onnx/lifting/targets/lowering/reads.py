"""A read is a view as far as its subscripts take even steps, and a gather for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from tc_onnx.lang.algebra import address, is_call, is_division, product
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Var, const, index, select
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, Span, applied, mapped, reshaped
from tc_onnx.lifting.targets.lowering.grid import Grid, Labelled
from tc_onnx.lifting.targets.lowering.walks import Walk, reach, viewed, walk_of

if TYPE_CHECKING:
    from tc_onnx.lifting.targets.lowering.values import Values


def read(expr: Read, values: Values) -> Labelled:
    grid = values.grid
    array, subscripts = grid.tensors[expr.tensor], [grid.simplify(subscript) for subscript in expr.subscripts]
    extents = expr.tensor.shape
    if any(is_division(node) for subscript in subscripts for node in walk(subscript)) and len(subscripts) > 1:
        position, count = grid.simplify(address(expr)), product(extents)
        if walk_of(position, grid) and grid.is_harmless(expr):
            array, subscripts, extents = reshaped(array, [count]), [position], (count,)
    doubtful = [s for s, extent in zip(subscripts, extents, strict=True) if not grid.is_inside(s, extent)]
    if doubtful and values.is_masked and not grid.is_harmless(expr):
        if view := padded(expr, const(0, expr.dtype), values):
            return view
        axes = grid.indices_in(*subscripts)
        places = tuple(place(s, extent, axes, values) for s, extent in zip(subscripts, extents, strict=True))
        return Labelled(arrays.Gather(array.dtype, grid.shape(axes), array, 0, places, values.mask_along(axes)), axes)
    for subscript in doubtful:
        grid.relied_on.update(grid.extents.keys() - (subscript.variables if subscript.depends_on_data else set()))

    # A slice that leaves its array is cut short in silence, whereas a gather raises.
    walks = [None if _is_unvouched(s, n, grid) else walk_of(s, grid) for s, n in zip(subscripts, extents, strict=True)]
    if all(walks):
        return viewed(array, [each for each in walks if each], grid)
    return _gathered(array, subscripts, extents, walks, values)


def place(subscript: Expr, extent: Expr, axes: Sequence[Var], values: Values) -> Array:
    """The values of a gather's or a scatter's subscript, with a check if they may be negative."""
    if is_call(subscript, "checked") and subscript.operands[1] is extent:
        subscript = subscript.operands[0]
    grid, (places, own) = values.grid, values(subscript)
    is_natural = grid.simplify.bounds(subscript)[0] >= 0 or values.knows(subscript >= 0)
    if _is_unvouched(subscript, extent, grid) and not is_natural:
        places = mapped("checked", places, applied(extent, places.shape))
    return grid.aligned(Labelled(places, own), axes)


def _is_unvouched(subscript: Expr, extent: Expr, grid: Grid) -> bool:
    """A lift's conditions keep its affine subscripts in range, but not those with data or with a size for a step."""
    is_polynomial = any(is_call(atom, "mul") and grid.indices_in(atom) for atom in grid.sizes.linear(subscript).terms)
    return (subscript.depends_on_data or is_polynomial) and not grid.simplify.within(subscript, extent)


def padded(expr: Read, filler: Const, values: Values) -> Labelled | None:
    """The read, with the filler wherever it leaves its tensor, as a view of a padded copy."""
    grid, extents, subscripts, guards, walks = values.grid, dict[Var, Expr](), list[Expr](), list[Expr](), []
    for number, (subscript, extent) in enumerate(zip(expr.subscripts, expr.tensor.shape, strict=True)):
        each = walk_of(grid.simplify(subscript), grid)
        if each is None or any(step.variables for step in each.steps.values()):
            return None
        place = reach(each, grid)
        if isinstance(place, Span):
            extents[variable := Var(f"#{number}", INDEX)] = place.length
            steps = each.steps if len(each.steps) > 1 else dict.fromkeys(each.steps, index(1))
            walks.append(each._replace(start=index(0), steps=steps))
            place = place.start + place.step * variable
        subscripts.append(place)
        guards += [place >= 0, place < extent]
    if not guards:
        return None
    copy, element = values.over(extents), select(all_of(guards), expr.tensor(*subscripts), filler)
    nothing = applied(filler, tuple(extents.values()))
    return viewed(copy.guarded(partial(copy.along, element, list(extents)), nothing), walks, grid)


def _gathered(
    array: Array, subscripts: Sequence[Expr], extents: Sequence[Expr], walks: Sequence[Walk | None], values: Values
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
    through = [Walk(index(0), {variable: index(1)}, [], False) for variable in stand_ins]
    wider = Grid(grid.tensors, grid.sizes, {**grid.extents, **stand_ins})
    array, labels = viewed(array, [*kept[:first], *through, *kept[first:]], wider)
    inner = grid.indices_in(*subscripts[first:stop])
    places = tuple(place(subscripts[number], extents[number], inner, values) for number in range(first, stop))
    axes = (*labels[:first], *inner, *labels[stop:])
    return Labelled(arrays.Gather(array.dtype, grid.shape(axes), array, first, places, None), axes)
