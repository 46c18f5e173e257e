"""Reductions: along axes, as contractions, or as scatters."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

from tc_onnx.lang.algebra import is_call, product, ravel
from tc_onnx.lang.conditions import TRUE, guarded
from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, INT64
from tc_onnx.lang.ir import Expr, Reduction, Statement, Var, call, cast, const, identity, select
from tc_onnx.lang.scatters import Scatter, as_scatter
from tc_onnx.nodes.standard.eager import all_positive, eager
from tc_onnx.nodes.standard.grid import Grid
from tc_onnx.nodes.standard.writer import UINT64, carrier

_Fold = Callable[[Reduction, Expr], Expr]

_HALF_RANGE = 1 << 32
_REDUCERS = {"add": "ReduceSum", "mul": "ReduceProd", "min": "ReduceMin", "max": "ReduceMax"}
_FIRST_OPSET_WITH_AXES_AS_INPUT = {"add": 13, "mul": 18, "min": 18, "max": 18}
_FIRST_OPSET_WITH_SCATTER = {"add": 16, "mul": 16, "min": 18, "max": 18}


def folded(statement: Statement, grid: Grid) -> Expr:
    """An element of the statement's target, for the grid to compute."""
    reduction, extents = statement.reduction, statement.extents
    if reduction is None or not statement.reduced:
        return eager(statement.value, extents)
    if (scatter := as_scatter(statement)) and grid.writer.opset >= _FIRST_OPSET_WITH_SCATTER[reduction]:
        terms = guarded(scatter.guards, scatter.value, identity(reduction, statement.target.dtype))
        return _faithfully(partial(_scattered, grid, scatter), reduction, eager(terms, extents))
    reduced = [variable for variable, _ in statement.reduced]
    return _faithfully(partial(_along, grid, reduced), reduction, eager(statement.value, extents))


def _faithfully(fold: _Fold, reduction: Reduction, terms: Expr) -> Expr:
    """ONNX Runtime finds no extremes of `bool` or `uint64`, and may lose a NaN."""
    dtype = terms.dtype
    if reduction not in ("min", "max"):
        return fold(reduction, terms)
    if dtype == BOOL:
        return cast(fold(reduction, cast(terms, BY_NAME["uint8"])), BOOL)
    if dtype == UINT64:
        top_bit = 1 << UINT64.bits - 1
        return cast(fold(reduction, cast(terms + top_bit, INT64)), UINT64) + top_bit
    if not dtype.is_float:
        return fold(reduction, terms)
    nans = fold("add", select(call("eq", terms, terms), const(0, dtype), terms))
    return fold(reduction, terms) + nans


def _along(grid: Grid, reduced: Sequence[Var], reduction: Reduction, terms: Expr) -> Expr:
    dtype = terms.dtype
    if reduction == "add":
        factors = [cast(factor, carrier(dtype)) for factor in _factors(grid, terms)]
        total = cast(_contracted(grid, reduced, factors), dtype)
        if all(factor.variables.issuperset(reduced) for factor in factors):
            return total
    elif reduction != "mul" and carrier(dtype) == INT64:
        total = cast(_wide_extreme(grid, reduced, reduction, cast(terms, INT64)), dtype)
    else:
        total = cast(_reduced(grid, reduced, reduction, cast(terms, carrier(dtype))), dtype)
    has_terms = eager(all_positive(grid.extents[variable] for variable in reduced), {})
    return total if has_terms is TRUE else select(has_terms, total, identity(reduction, dtype))


def _reduced(grid: Grid, reduced: Sequence[Var], reduction: Reduction, terms: Expr) -> Expr:
    writer, own = grid.writer, grid.axes(terms)
    axes = [*own, *(variable for variable in reduced if variable not in own)]
    op, value, positions = _REDUCERS[reduction], grid.value(terms, axes), sorted(map(axes.index, reduced))
    if writer.opset >= _FIRST_OPSET_WITH_AXES_AS_INPUT[reduction]:
        result = writer.add(op, value, writer.constant(positions), keepdims=0)
    else:
        result = writer.add(op, value, axes=positions, keepdims=0)
    return grid.element(result, terms.dtype, [axis for axis in axes if axis not in reduced])


def _wide_extreme(grid: Grid, reduced: Sequence[Var], reduction: Reduction, terms: Expr) -> Expr:
    """Upper halves and then lower ones, each exact in a double. ONNX Runtime misjudges some pairs of int64."""
    lower = terms % _HALF_RANGE
    upper = cast(call("trunc_div", terms - lower, _HALF_RANGE), DOUBLE)
    best_upper = _reduced(grid, reduced, reduction, upper)
    rivals = select(call("eq", upper, best_upper), cast(lower, DOUBLE), identity(reduction, DOUBLE))
    return cast(best_upper, INT64) * _HALF_RANGE + cast(_reduced(grid, reduced, reduction, rivals), INT64)


def _factors(grid: Grid, terms: Expr) -> list[Expr]:
    """A product is taken apart where its operands differ in their indices."""
    if is_call(terms, "mul") and len({frozenset(grid.axes(operand)) for operand in terms.operands}) > 1:
        return [factor for operand in terms.operands for factor in _factors(grid, operand)]
    return [terms]


def _contracted(grid: Grid, reduced: Sequence[Var], factors: list[Expr]) -> Expr:
    """Joins two factors at a time, those with the smallest result first, so that no array has all the terms."""
    dtype = factors[0].dtype
    for variable in reduced:
        users = [number for number, factor in enumerate(factors) if variable in factor.variables]
        # ONNX Runtime's ReduceSum adds integers in double, but its MatMul is exact.
        if len(users) < (1 if dtype.is_float else 2):
            ones = grid.element(grid.value(const(1, dtype), [variable]), dtype, [variable])
            factors += [ones] * ((1 if dtype.is_float else 2) - len(users))

    def finished(part: Sequence[int]) -> list[Var]:
        """The reduced indices that only these factors use."""
        users = ({number for number, factor in enumerate(factors) if v in factor.variables} for v in reduced)
        return [variable for variable, its in zip(reduced, users, strict=True) if its and its.issubset(part)]

    def rank(pair: Sequence[int]) -> int:
        return len({axis for number in pair for axis in grid.axes(factors[number])}) - len(finished(pair))

    for number, factor in enumerate(factors):
        if own := finished([number]):
            factors[number] = _reduced(grid, own, "add", factor)
    while len(factors) > 1:
        pair = min(combinations(range(len(factors)), 2), key=rank)
        a, b = (factors[number] for number in pair)
        joined = _multiplied(grid, a, b, depth) if (depth := finished(pair)) else a * b
        factors = [joined, *(factor for number, factor in enumerate(factors) if number not in pair)]
    return factors[0]


def _multiplied(grid: Grid, a: Expr, b: Expr, depth: Sequence[Var]) -> Expr:
    """A sum over `depth` as one MatMul. Einsum would be shorter, but ONNX Runtime's crashes on an empty sum."""
    writer, left, right = grid.writer, grid.axes(a), grid.axes(b)
    batch = [axis for axis in left if axis in right and axis not in depth]
    rows, columns = [axis for axis in left if axis not in right], [axis for axis in right if axis not in left]

    def matrices(operand: Expr, *sides: Sequence[Var]) -> str:
        value = grid.value(operand, [*batch, *sides[0], *sides[1]])
        if all(len(side) == 1 for side in sides):
            return value
        merged = (product([grid.extents[axis] for axis in side]) for side in sides)
        return writer.reshaped(value, [*grid.shape(batch), *map(grid.size, merged)])

    result, axes = (
        writer.add("MatMul", matrices(a, rows, depth), matrices(b, depth, columns)),
        [*batch, *rows, *columns],
    )
    if not len(rows) == len(columns) == 1:
        result = writer.reshaped(result, grid.shape(axes))
    return grid.element(result, a.dtype, axes)


def _scattered(grid: Grid, scatter: Scatter, reduction: Reduction, terms: Expr) -> Expr:
    """Into the flat target, and a spare element after it for the terms that do not count.

    ScatterND would take smaller indices, but ONNX Runtime's threads race in it where they repeat.
    """
    writer, statement, points = grid.writer, scatter.statement, list(scatter.extents)
    count = product(statement.target.shape)
    position = guarded(scatter.guards, call("min", ravel(scatter.place, statement.target.shape), count), count)
    start = writer.add(
        "Expand", grid.value(identity(reduction, terms.dtype), ()), writer.vector([grid.size(count + 1)])
    )
    flat = (writer.flattened(grid.value(each, points)) for each in (eager(position, statement.extents), terms))
    result = writer.add("ScatterElements", start, *flat, reduction=reduction)
    result = writer.add("Slice", result, writer.constant([0]), writer.constant([-1]))
    result = writer.reshaped(result, grid.shape(statement.indices))
    return cast(grid.element(result, carrier(terms.dtype), statement.indices), terms.dtype)
