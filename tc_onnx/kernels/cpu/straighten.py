"""Turns a stage's short loops into straight code, whose values share their loads, and its short rows into long ones."""

import math
from dataclasses import replace
from itertools import product as combinations

from tc_onnx.kernels.structure import Stage, as_guarded_read, switches
from tc_onnx.lang.algebra import Simplifier, is_call, product
from tc_onnx.lang.ir import Const, Expr, Read, Statement, Tensor, Var, call, identity, index, number
from tc_onnx.lang.traverse import rewrite_reads, substitute

_MOST_TAPS = 49


def without_switches(stage: Stage) -> Stage:
    """`Y(a, i) = a == 0 ? A(i) : B(i)` becomes one loop that stores both `Y(0, i)` and `Y(1, i)`."""
    root = stage.root
    if not (variables := switches(root)):
        return stage
    extents = {variable: extent for variable, extent in root.extents.items() if variable not in variables}
    simplify, stores = Simplifier.over(extents), []
    for numbers in combinations(*(range(number(root.extents[variable])) for variable in variables)):
        case = dict(zip(variables, map(index, numbers), strict=True))
        stores += [(_at(element, case, simplify), simplify(substitute(value, case))) for element, value in stage.stores]
    return replace(stage, root=_over(root, extents, stores[0][1]), stores=tuple(stores))


def without_taps(stage: Stage) -> Stage:
    """Writes out a stencil's few terms, in the order in which a loop would fold them."""
    root = stage.root
    factors = root.value.operands if root.reduction == "add" and is_call(root.value, "mul") else (root.value,)
    counts = [extent.value if isinstance(extent, Const) else 0 for _, extent in root.reduced]
    if not root.reduction or not 0 < math.prod(counts) <= _MOST_TAPS or not all(map(as_guarded_read, factors)):
        return stage
    extents = dict(zip(root.indices, root.target.shape, strict=True))
    simplify = Simplifier.over(extents)
    total: Expr = identity(root.reduction, root.target.dtype)
    for numbers in combinations(*map(range, counts)):
        tap = {variable: index(n) for (variable, _), n in zip(root.reduced, numbers, strict=True)}
        term = [simplify(substitute(factor, tap)) for factor in factors]
        total = call("fma", *term, total) if len(term) > 1 else call(root.reduction, total, *term)
    stores = tuple(
        (element, rewrite_reads(value, lambda read: total if read.tensor is root.target else read))
        for element, value in stage.stores
    )
    return replace(stage, root=replace(root, value=total, reduction=None, reduced=()), stores=stores)


def with_one_row_index(stage: Stage, rows: tuple[Var, ...]) -> Stage:
    """Joins the last two indices of a product's rows if every tile has the whole of both."""
    root = stage.root
    if len(rows) < 2 or not set(rows[-2:]).isdisjoint(stage.axes):
        return stage
    outer, inner = rows[-2:]
    minor = root.extents[inner]
    if minor.variables or minor is index(0):
        return stage
    extents = {v: n for v, n in zip(root.indices, root.target.shape, strict=True) if v is not outer}
    extents[inner] = product([root.extents[outer], minor])
    joined, simplify = {outer: inner // minor, inner: inner % minor}, Simplifier.over(extents | dict(root.reduced))
    new = _over(root, extents, simplify(substitute(root.value, joined)))

    def finished(value: Expr) -> Expr:
        moved = simplify(substitute(value, joined))
        return rewrite_reads(moved, lambda read: new.target(*new.indices) if read.tensor is root.target else read)

    stores = tuple((_at(element, joined, simplify), finished(value)) for element, value in stage.stores)
    return with_one_row_index(replace(stage, root=new, stores=stores), (*rows[:-2], inner))


def _over(root: Statement, extents: dict[Var, Expr], value: Expr) -> Statement:
    """A root with other loops. Its target only names the result of a reduction, and is never stored."""
    target = Tensor(root.target.name, root.target.dtype, tuple(extents.values()))
    return replace(root, target=target, indices=tuple(extents), value=value)


def _at(element: Read, values: dict[Var, Expr], simplify: Simplifier) -> Read:
    return element.tensor(*(simplify(substitute(subscript, values)) for subscript in element.subscripts))
