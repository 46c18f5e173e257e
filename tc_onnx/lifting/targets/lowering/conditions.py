"""Conditions on indices that have a shape: a box, or one side of a diagonal."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import BOOL, INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lifting.targets.arrays import Band, Span
from tc_onnx.lifting.targets.lowering.grid import Grid, Labelled

_OPPOSITES = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq", "and": "or", "or": "and"}


def negated(condition: Expr) -> Expr:
    match condition:
        case Call("not", (inner,)):
            return inner
        case Call("and" | "or" as op, parts):
            return call(_OPPOSITES[op], *map(negated, parts))
        case Call(op, (left, right)) if op in _OPPOSITES and (op in ("eq", "ne") or not left.dtype.is_float):
            return call(_OPPOSITES[op], left, right)
    return call("not", condition)


def parts_of(condition: Expr, grid: Grid) -> list[Expr]:
    """Conditions that all hold where this one does. At the end of an index's range, `==` and `!=` become orderings."""
    match condition:
        case Call("and", parts):
            return [each for part in parts for each in parts_of(part, grid)]
        case Call("select", (first, second, Const(False))) if not first.depends_on_data and grid.is_harmless(second):
            return parts_of(call("and", first, second), grid)
        case Call("not", (inner,)) if negated(inner) is not condition:
            return parts_of(negated(inner), grid)
        case Call("ne", (left, right)) if left.dtype == INDEX and len(grid.indices_in(condition)) == 1:
            low, high = grid.simplify.bounds(left - right)
            if (low >= 0 or high <= 0) and not _remainder_in(call("eq", left, right), grid):
                return [call("gt" if low >= 0 else "lt", left, right)]
    return [condition]


def bounds_an_index(condition: Expr, grid: Grid) -> bool:
    return len(grid.indices_in(condition)) == 1 and bool(slacks_of(condition, grid) or _remainder_in(condition, grid))


def box_of(bounds: Iterable[Expr], grid: Grid) -> tuple[dict[Var, Span], list[Expr]]:
    """Where the bounds hold, and those of them that the box does not express."""
    spans, left_over = {}, []
    for variable in grid.indices_in(*(bounds := list(bounds))):
        starts, stops, step, phase = [index(0)], [grid.extents[variable]], 1, 0
        for bound in (bound for bound in bounds if variable in bound.variables):
            for slack in slacks_of(bound, grid):
                k = slack.terms[variable]
                rest = (slack - Linear({variable: k})).expr()
                starts += [(k - 1 - rest) // k] * (k > 0)
                stops += [rest // -k + 1] * (k < 0)
            if (cycle := _remainder_in(bound, grid)) and step == 1:
                step, phase = cycle
            elif cycle:
                left_over.append(bound)
        start, stop = _extreme("max", starts, grid), _extreme("min", stops, grid)
        start = grid.sizes(start + (phase - start) % step)
        spans[variable] = Span(start, grid.sizes(call("max", (stop - start + step - 1) // step, 0)), index(step))
    return spans, left_over


def band_of(condition: Call, grid: Grid) -> Labelled | None:
    axes = grid.indices_in(condition)
    if len(axes) != 2 or not (slacks := slacks_of(condition, grid)):
        return None
    row, column = (slacks[0].terms[axis] for axis in axes)
    if (row, column) not in ((1, -1), (-1, 1)):
        return None
    offset = (slacks[0] - Linear(dict(zip(axes, (row, column), strict=True)))) * row
    relation = "eq" if condition.op == "eq" else "le" if row > 0 else "ge"
    return Labelled(Band(BOOL, grid.shape(axes), relation, offset.expr()), axes)


def slacks_of(condition: Expr, grid: Grid) -> list[Linear]:
    """Sums of sizes and multiples of indices, which are all at least 0 exactly where the condition holds."""
    match condition:
        case Call("lt" | "le" | "gt" | "ge" | "eq" as op, args) if args[0].dtype == INDEX:
            orderings = [Call(side, args, BOOL) for side in (("le", "ge") if op == "eq" else (op,))]
            slacks = [grid.sizes.slack(ordering) for ordering in orderings]
            if not condition.depends_on_data and all(slacks[0].stride(axis) for axis in grid.indices_in(condition)):
                return slacks
    return []


def _remainder_in(condition: Expr, grid: Grid) -> tuple[int, int] | None:
    """The step and the phase of a condition such as `(i + 1) % 4 == 2`."""
    match condition:
        case Call("eq", (Call("mod", (dividend, Const(step))), Const(remainder))) if dividend.dtype == INDEX:
            total = grid.sizes.linear(dividend)
            if 0 <= remainder < step and total.terms == dict.fromkeys(grid.indices_in(condition), 1):
                return step, (remainder - total.constant) % step
    return None


def _extreme(op: str, values: Sequence[Expr], grid: Grid) -> Expr:
    def beats(a: Expr, b: Expr) -> bool:
        return _is_at_most(a, b, grid) if op == "min" else _is_at_most(b, a, grid)

    kept: list[Expr] = []
    for value in map(grid.sizes, values):
        if not any(beats(other, value) for other in kept):
            kept = [*(other for other in kept if not beats(value, other)), value]
    return grid.sizes(reduce(partial(call, op), kept))


def _is_at_most(low: Expr, high: Expr, grid: Grid) -> bool:
    if is_call(low, "max"):
        return all(_is_at_most(part, high, grid) for part in low.operands)
    if is_call(high, "min"):
        return all(_is_at_most(low, part, grid) for part in high.operands)
    return grid.sizes.is_not_negative(grid.sizes.linear(high - low))
