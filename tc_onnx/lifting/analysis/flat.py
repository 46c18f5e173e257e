"""Gives an array of rank 1 the dimensions that its subscripts spell out: `C(n * i + j)` becomes `C(i, j)`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Read, Tensor, Var, index
from tc_onnx.lang.linear import Linear, factors
from tc_onnx.lang.traverse import rewrite_reads, substitute
from tc_onnx.lifting.analysis.extents import not_negative
from tc_onnx.lifting.analysis.induction import Level
from tc_onnx.lifting.analysis.writes import Write
from tc_onnx.lifting.integers import Index, fresh_name, indices_in, is_affine, linear, simplified
from tc_onnx.lifting.polyhedra import Points

Uses = list[tuple[Expr, Points]]  # subscripts, each with the points at which it is used


def unflattened(writes: Sequence[Write], naturals: Points) -> tuple[list[Write], dict[Tensor, Tensor]]:
    """The writes in terms of views, and the view of each array that has one. Its first extent is left open.

    An array that is only read gets one where its rows are proved not to overlap. One that is written cannot be
    followed without, so there that becomes a condition on the sizes, as any subscript's range does.
    """
    writes = list(writes)
    while split := next(_splits(writes, naturals), None):
        writes = [_with_split(write, *split) for write in writes]
    written, views = {write.target.tensor for write in writes}, {}
    for array, uses in _uses(writes, naturals).items():
        options = [(strides, _digits(uses, strides)) for strides in _stride_lists(uses)]
        fitting = [(strides, digits) for strides, digits in options if digits]
        proved = [(strides, digits) for strides, digits in fitting if _stays_in_rows(uses, strides, digits)]
        for strides, digits in (proved or fitting * (array in written))[:1]:
            extents = (not_negative(extent, naturals) for extent in _extents(strides))
            views[array] = Tensor(array.name, array.dtype, (Var(fresh_name("rows"), INDEX), *extents))
            writes = [_with_view(write, array, views[array], digits) for write in writes]
    return writes, views


def _uses(writes: Sequence[Write], naturals: Points) -> dict[Tensor, Uses]:
    """Of each array of rank 1 that has a subscript which is not affine, and none that depends on data."""
    flat = [read for write in writes for read in write.arrays if len(read.subscripts) == 1]
    gathered = {read.tensor for read in flat if read.subscripts[0].depends_on_data}
    found: dict[Tensor, Uses] = {read.tensor: [] for read in flat if not is_affine(read.subscripts[0])}
    for write in writes if found else ():
        for read, points in write.accesses(naturals).items():
            found.get(read.tensor, []).append((read.subscripts[0], points))
    return {array: uses for array, uses in found.items() if array not in gathered}


def _stride_lists(uses: Uses) -> Iterator[list[Linear]]:
    """Ways to take the factors of the counters for strides, each of which divides the one before it."""
    steps = [linear(at).collect(counter)[0] for at, _ in uses for counter in indices_in(at)]
    steps = [step for step in steps if step.terms and not indices_in(step.expr())]
    whole = [step if step.terms[_lead(step)] > 0 else step * -1 for step in steps]
    primitive = [step.split(math.gcd(step.constant, *step.terms.values()))[0] for step in whole]
    for candidates in (whole, primitive, [Linear({_lead(step): 1}) for step in steps]):
        distinct = {stride.expr(): stride for stride in candidates}.values()
        strides = sorted(distinct, key=lambda s: (len(factors(_lead(s))), s.terms[_lead(s)]), reverse=True)
        if strides and all(outer.exact_quotient(inner) for outer, inner in pairwise(strides)):
            yield strides


def _lead(polynomial: Linear) -> Expr:
    return max(polynomial.terms, key=lambda atom: (len(factors(atom)), atom.sort_key))


def _extents(strides: Sequence[Linear]) -> list[Expr]:
    return [*(outer.long_division(inner)[0].expr() for outer, inner in pairwise(strides)), strides[-1].expr()]


def _digits(uses: Uses, strides: Sequence[Linear]) -> dict[Expr, tuple[Expr, ...]] | None:
    """Each subscript as several affine ones. `a[step * i]` gets none, since its last row need not be whole."""
    found = {}
    for subscript, points in uses:
        rest, digits = linear(subscript), []
        for stride in strides:
            digit, rest = rest.long_division(stride)
            borrows = points.implies(rest.expr() < 0)  # as `n * i + n - 1 - j` must
            digits.append((digit - borrows).expr())
            rest += stride * borrows
        found[subscript] = (*digits, rest.expr())
    has_rows = any(indices_in(digit) for digits in found.values() for digit in digits[1:])
    return found if has_rows and all(is_affine(digit) for digits in found.values() for digit in digits) else None


def _stays_in_rows(uses: Uses, strides: Sequence[Linear], digits: dict[Expr, tuple[Expr, ...]]) -> bool:
    return all(
        points.implies(digit >= 0) and points.implies(digit < extent)
        for subscript, points in uses
        for digit, extent in zip(digits[subscript][1:], _extents(strides), strict=True)
    )


def _with_view(write: Write, array: Tensor, view: Tensor, digits: dict[Expr, tuple[Expr, ...]]) -> Write:
    def viewed(read: Read) -> Expr:
        never = (index(0),) * len(view.shape)  # for an arm that is not taken
        return Read(view, digits.get(read.subscripts[0], never)) if read.tensor is array else read

    return write.mapped(lambda expr: rewrite_reads(expr, viewed))


def _splits(writes: Sequence[Write], naturals: Points) -> Iterator[tuple[Var, tuple[Level, Level]]]:
    """A loop over all `n * m` elements of an array that others take by rows becomes two loops."""
    levels = {level.counter: level for write in writes for level in write.levels}
    for uses in _uses(writes, naturals).values():
        for strides in _stride_lists(uses):
            for level in (levels[at] for at, _ in uses if isinstance(at, Var) and at in levels):
                rows = linear(level.stop).exact_quotient(strides[-1])
                if level.start is index(0) and rows and rows != Linear({}, 1):
                    outer = replace(level, counter=Index.named("i"), stop=rows.expr())
                    yield level.counter, (outer, replace(level, counter=Index.named("j"), stop=strides[-1].expr()))


def _with_split(write: Write, counter: Var, parts: tuple[Level, Level]) -> Write:
    if all(level.counter is not counter for level in write.levels):
        return write
    joined = {counter: parts[0].counter * parts[1].stop + parts[1].counter}
    levels = [part for level in write.levels for part in (parts if level.counter is counter else [level])]
    levels = [
        replace(each, start=substitute(each.start, joined), stop=substitute(each.stop, joined)) for each in levels
    ]
    return replace(write.mapped(lambda expr: simplified(substitute(expr, joined))), levels=tuple(levels))
