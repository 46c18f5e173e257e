"""Makes sums of products plain, so that each target sees a matrix product where there is one.

`S(i, j) +=! k > i ? a * A(k, i) * B(k, j) : 0` becomes `L(k, i) = k > i ? A(k, i) : 0`, `P(i, j) +=! L(k, i) * B(k, j)`
and `S(i, j) = a * P(i, j)`.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.conditions import conjuncts
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Expr, Read, Statement, Tensor, Var, call, cast, const, select
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.guards import may_fault
from tc_onnx.lifting.integers import both, fresh_name, indices_in
from tc_onnx.lifting.polyhedra import Points


@dataclass(frozen=True)
class _Product:
    factors: tuple[Expr, ...] = ()
    divisors: tuple[Expr, ...] = ()
    is_negated: bool = False

    @staticmethod
    def of(term: Expr) -> "_Product":
        match term:
            case Call("neg", (inner,)):
                return _Product.of(inner) * _Product(is_negated=True)
            case Call("mul", (left, right)):
                return _Product.of(left) * _Product.of(right)
            case Call("div", (left, right)) if term.dtype.is_float:
                return _Product.of(left) * _Product(divisors=(right,))
            case Call("cast", (Call("mul", parts) as inner,)) if inner.dtype.is_float and term.dtype.bits == 64:
                if term.dtype.is_float:
                    return _Product.of(cast(parts[0], term.dtype) * cast(parts[1], term.dtype))
        return _Product((term,))

    def __mul__(self, other: "_Product") -> "_Product":
        return _Product(
            self.factors + other.factors, self.divisors + other.divisors, self.is_negated ^ other.is_negated
        )


def factored(statement: Statement, sizes: Points) -> list[Statement]:
    if statement.reduction != "add" or as_scatter(statement):
        return [statement]
    sums = _Sums(statement, sizes)
    if not (value := sums.of(statement.value, ())):
        return [statement]
    parts = (_guarded(part, statement, sizes) for part in sums.statements)
    return [*parts, replace(statement, value=value, reduction=None, reduced=())]


def _guarded(part: Statement, whole: Statement, sizes: Points) -> Statement:
    """What is taken out of a sum is computed even if the sum is empty, and its reads may then be out of range."""
    others = [extent for at, extent in whole.extents.items() if at not in part.extents]
    if part.reduction or not others:
        return part
    value = select(both(*(call("gt", extent, 0) for extent in others)), part.value, const(0, part.value.dtype))
    points, simplify = sizes & Points.within(part.extents), Simplifier.over(part.extents)
    is_needed = may_fault(part.value, points, simplify) and not may_fault(value, points, simplify)
    return replace(part, value=value) if is_needed else part


class _Sums:
    def __init__(self, whole: Statement, sizes: Points) -> None:
        self.whole, self.sizes = whole, sizes
        self.reduced, self.zero = dict(whole.reduced).keys(), const(0, whole.target.dtype)
        self.is_guarded = False  # once a guard has been moved, all that it covered must be safe without it
        self.statements: list[Statement] = []

    def of(self, term: Expr, masks: tuple[Expr, ...]) -> Expr | None:
        """The sum of the term where the masks hold, or None if it is no product or must stay as it is."""
        match term:
            case Call("select", (condition, chosen, otherwise)) if self.zero in (chosen, otherwise):
                if otherwise is self.zero:
                    return self.of(chosen, (*masks, *conjuncts(condition)))
                return self.of(otherwise, (*masks, call("not", condition)))
            case Call("add" | "sub" as op, parts) if self._has_reuse(term):
                sums = [self.of(part, masks) for part in parts]
                return call(op, *filter(None, sums)) if all(sums) else None
        product = _Product.of(term)
        inner = [factor for factor in product.factors if self._varies(factor)]
        divisors = [divisor for divisor in product.divisors if self._varies(divisor)]
        outer = [part for part in (*product.factors, *product.divisors, *masks) if not self._varies(part)]
        self.is_guarded |= bool(masks)
        if masks and not all(map(self._is_safe, (*outer, *masks))):
            return None
        inner_masks = tuple(filter(self._varies, masks))
        if len(inner) == 1 and is_call(inner[0], "add", "sub") and not divisors:
            total = self.of(inner[0], inner_masks) if self._has_reuse(inner[0]) else None
        elif any(mask.depends_on_data for mask in masks) and not self._has_reuse(term):
            total = None  # such a mask may be there to keep NaN out
        else:
            total = self._contraction([*inner, *(1 / divisor for divisor in divisors)], inner_masks)
        return total and self._scaled(total, product, [mask for mask in masks if not self._varies(mask)])

    def _contraction(self, factors: Sequence[Expr], masks: Sequence[Expr]) -> Expr | None:
        if len(factors) < 2:
            return None
        operands = _merged(factors)
        loose = [mask for mask in masks if not any(_spans(operand, mask) for operand in operands)]
        for position, operand in enumerate(operands):
            if own := [mask for mask in masks if _spans(operand, mask)]:
                operands[position] = select(both(*own), operand, self.zero)
        operands += [cast(mask, self.zero.dtype) for mask in loose]
        if self.is_guarded and not all(map(self._is_safe, operands)):
            return None
        value = reduce(operator.mul, map(self._stored, operands))
        target = Tensor(fresh_name(self.whole.target.name), value.dtype, self.whole.target.shape)
        self.statements.append(replace(self.whole, target=target, value=value))
        return target(*self.whole.indices)

    def _scaled(self, total: Expr, product: _Product, masks: list[Expr]) -> Expr:
        total = reduce(operator.mul, [*(factor for factor in product.factors if not self._varies(factor)), total])
        for divisor in (divisor for divisor in product.divisors if not self._varies(divisor)):
            total /= divisor
            has_terms = both(*(call("gt", extent, 0) for _, extent in self.whole.reduced))
            count = divisor.operands[0] if is_call(divisor, "cast") else divisor
            if count.dtype == INDEX and not (self.sizes & Points.where(call("eq", count, 0))).implies(has_terms):
                masks.append(has_terms)  # a mean of nothing divides nothing
        total = call("neg", total) if product.is_negated else total
        return select(both(*masks), total, self.zero) if masks else total

    def _stored(self, operand: Expr) -> Expr:
        """An operand that the product uses many times over is computed once. A window stays, as it would grow."""
        places = [subscript for read in reads(operand) for subscript in read.subscripts]
        indices = tuple(dict.fromkeys(index for expr in (*places, operand) for index in indices_in(expr)))
        is_a_window = any(len(indices_in(place)) > 1 and not place.depends_on_data for place in places)
        if isinstance(operand, Read) or is_a_window or len(indices) == len(self.whole.extents):
            return operand
        name = next((read.tensor.name for read in reads(operand) if read.subscripts), "weights")
        target = Tensor(fresh_name(name), operand.dtype, tuple(self.whole.extents[index] for index in indices))
        self.statements.append(Statement(target, indices, operand, origins=self.whole.origins))
        return target(*indices)

    def _varies(self, part: Expr) -> bool:
        return not part.variables.isdisjoint(self.reduced)

    def _has_reuse(self, term: Expr) -> bool:
        """Whether it has more points than any tensor that it reads."""
        return not any(_spans(read, term) for read in reads(term))

    def _is_safe(self, part: Expr) -> bool:
        extents: dict[Var, Expr] = self.whole.extents
        return not may_fault(part, self.sizes & Points.within(extents), Simplifier.over(extents))


def _merged(factors: Sequence[Expr]) -> list[Expr]:
    """Beyond two, a factor joins the smallest other that has all its indices."""
    operands = list(factors)
    for factor in sorted(factors, key=lambda factor: len(indices_in(factor))):
        if len(operands) > 2 and factor in operands:
            others = operands.copy()
            others.remove(factor)
            if hosts := [other for other in others if _spans(other, factor)]:
                host = min(hosts, key=lambda other: len(indices_in(other)))
                others[others.index(host)] = host * factor
                operands = others
    return operands


def _spans(whole: Expr, part: Expr) -> bool:
    return whole.variables.issuperset(indices_in(part))
