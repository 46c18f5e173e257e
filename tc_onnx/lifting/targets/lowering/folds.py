"""A statement as an array. A reduction runs along axes, as contractions, or as a scatter."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from string import ascii_letters

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.ir import Expr, Reduction, Statement, Var, identity, select
from tc_onnx.lang.scatters import Scatter, as_scatter
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, applied
from tc_onnx.lifting.targets.lowering.choices import Split
from tc_onnx.lifting.targets.lowering.conditions import bounds_an_index, box_of
from tc_onnx.lifting.targets.lowering.grid import Grid, Labelled
from tc_onnx.lifting.targets.lowering.reads import place
from tc_onnx.lifting.targets.lowering.values import Values

_LETTERS = "ijklmnpqrs" + "".join(letter for letter in ascii_letters if letter not in "ijklmnpqrs")


def computed(statement: Statement, values: Values) -> Array:
    target, reduction = statement.target, statement.reduction
    nothing = applied(identity(reduction or "add", target.dtype), target.shape)
    if not (reduction and statement.reduced):
        return values.guarded(partial(values.along, statement.value, statement.indices), nothing)
    if scatter := as_scatter(statement):
        values = values.over(scatter.extents)
        return values.guarded(partial(_scattered, scatter, reduction, values), nothing)
    reduced = [variable for variable, _ in statement.reduced]
    values, term = _narrowed(values, statement.value, reduction, reduced)
    grid = values.grid
    return values.guarded(lambda: grid.aligned(_folded(values, term, reduction, reduced), statement.indices), nothing)


def _narrowed(values: Values, term: Expr, reduction: Reduction, reduced: Sequence[Var]) -> tuple[Values, Expr]:
    """Leaves out the ends of the reduced ranges where the term is the identity."""
    grid = values.grid

    def is_end(part: Expr) -> bool:
        return bounds_an_index(part, grid) and not part.variables.isdisjoint(reduced)

    if not is_call(term, "select") or term.operands[2] is not identity(reduction, term.dtype):
        return values, term
    if not (split := Split.of(term.operands, grid, is_end)):
        return values, term
    spans, rest = box_of(split.parts, grid)
    return values.within(spans, select(all_of(rest), split.inside, split.outside) if rest else split.inside)


def _folded(values: Values, term: Expr, reduction: Reduction, reduced: Sequence[Var]) -> Labelled:
    grid = values.grid
    first, *others = map(values, _factors(term) if reduction == "add" else [term])
    if unused := [v for v in reduced if all(v not in factor.axes for factor in (first, *others))]:
        first = Labelled(grid.aligned(first, axes := (*first.axes, *unused)), axes)
    factors = [first, *others]
    if any(set(factor.axes).isdisjoint(reduced) for factor in factors):
        grid.relied_on.update(reduced)  # or else an infinite factor would spoil an empty sum

    def finished(part: Sequence[int]) -> list[Var]:
        """The reduced indices that only these factors use."""
        inside = {axis for number in part for axis in factors[number].axes}
        outside = {axis for number, factor in enumerate(factors) if number not in part for axis in factor.axes}
        return [variable for variable in reduced if variable in inside - outside]

    def cost(pair: Sequence[int]) -> tuple[int, int]:
        points = len({axis for number in pair for axis in factors[number].axes})
        return points - len(finished(pair)), points

    for number, factor in enumerate(factors):
        if own := finished([number]):
            factors[number] = _along(factor, reduction, own, grid)
    while len(factors) > 1:  # two at a time, those with the smallest result first, so that no array has all the terms
        left, right = pair = min(combinations(range(len(factors)), 2), key=cost)
        factors[left] = _multiplied(factors[left], factors[right], finished(pair), grid)
        del factors[right]
    return factors[0]


def _factors(term: Expr) -> list[Expr]:
    return [factor for operand in term.operands for factor in _factors(operand)] if is_call(term, "mul") else [term]


def _along(terms: Labelled, reduction: Reduction, reduced: Sequence[Var], grid: Grid) -> Labelled:
    kept, axes = tuple(axis for axis in terms.axes if axis not in reduced), sorted(map(terms.axes.index, reduced))
    return Labelled(arrays.Reduce(terms.array.dtype, grid.shape(kept), reduction, terms.array, tuple(axes)), kept)


def _multiplied(left: Labelled, right: Labelled, depth: Sequence[Var], grid: Grid) -> Labelled:
    if not depth:
        return grid.elementwise("mul", left.array.dtype, [left, right])
    axes = tuple(axis for axis in grid.extents if axis in (*left.axes, *right.axes) and axis not in depth)
    letter = dict(zip(dict.fromkeys((*left.axes, *right.axes)), _LETTERS, strict=False))
    ours, theirs, result = ("".join(letter[axis] for axis in each) for each in (left.axes, right.axes, axes))
    product = arrays.Contract(left.array.dtype, grid.shape(axes), left.array, right.array, (ours, theirs, result))
    return Labelled(product, axes)


def _scattered(scatter: Scatter, reduction: Reduction, values: Values) -> Array:
    target, axes = scatter.statement.target, list(scatter.extents)
    values.grid.relied_on.update(v for v in axes if all(v not in key.variables for key in scatter.keys.values()))
    for guard in scatter.guards:
        values(guard)  # so that the arm finds what the two share
        values = values.where(guard)
    places = tuple(place(each, extent, axes, values) for each, extent in zip(scatter.place, target.shape, strict=True))
    mask = values.mask_along(axes) if scatter.guards else None
    return arrays.Scatter(target.dtype, target.shape, reduction, places, values.along(scatter.value, axes), mask)
