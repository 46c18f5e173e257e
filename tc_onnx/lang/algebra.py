"""The index simplifier: integer algebra that knows the range of each index."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeGuard

from tc_onnx.lang.dtypes import BOOL, INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Read, Var, call, const, index
from tc_onnx.lang.linear import Linear, factors
from tc_onnx.lang.operators import COMPARISONS

Bounds = tuple[float, float]  # inclusive; whole numbers or infinities

_ARITHMETIC: dict[str, Callable[..., int]] = {
    "add": operator.add, "sub": operator.sub, "neg": operator.neg, "mul": operator.mul,
    "div": operator.floordiv, "mod": operator.mod, "min": min, "max": max,
}  # fmt: skip
_ORDERINGS = {"lt": (-1, -1), "le": (-1, 0), "gt": (1, -1), "ge": (1, 0)}


class Range(NamedTuple):
    start: Expr
    stop: Expr


class Simplifier:
    """Simplifies and bounds expressions, given each index's range. Other variables are sizes, so at least 0.

    With `i` in 0:4 and `j` in 0:8, `(8 * i + j) / 8` is `i`, and `8 * (n / 8) + n % 8` is `n`.
    A size serves as well as the 8. It may be 0, so it cancels only where the indices at hand show that it is not.
    """

    def __init__(self, ranges: Mapping[Var, Range] | None = None, facts: Sequence[Linear] = ()) -> None:
        self.ranges = dict(ranges or {})
        self.facts = facts  # sums that are known to be at least 0
        self._simplified: dict[Expr, Expr] = {}
        self._linear: dict[Expr, Linear] = {}
        self._atom_bounds: dict[Expr, Bounds] = {}

    @staticmethod
    def over(extents: Mapping[Var, Expr]) -> Simplifier:
        """It is shared with other callers, so it takes no further indices."""
        return _over(tuple(extents.items()))

    @classmethod
    def knowing(cls, extents: Iterable[Expr]) -> Simplifier:
        """An extent such as `N - 2` is at least 0, although its spelling does not show it."""
        plain = cls()
        return cls({}, [plain.linear(e) for e in dict.fromkeys(extents) if e.variables and plain.bounds(e)[0] < 0])

    def declare(self, variable: Var, span: Range) -> None:
        """Adds an index. It must be new, because what has been worked out so far is remembered."""
        assert variable not in self.ranges
        assert variable not in self._atom_bounds
        self.ranges[variable] = span

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self._simplified:
            self._simplified[expr] = self._simplify(expr)
        return self._simplified[expr]

    def linear(self, expr: Expr) -> Linear:
        if expr not in self._linear:
            self._linear[expr] = self._linearise(expr)
        return self._linear[expr]

    def bounds(self, expr: Expr) -> Bounds:
        return self._bounds(self.linear(expr))

    def within(self, subscript: Expr, extent: Expr) -> bool:
        """Whether `0 <= subscript < extent` is certain."""
        return self._within(self.linear(subscript), self.linear(extent))

    def is_not_negative(self, total: Linear) -> bool:
        if self._bounds(total)[0] >= 0:
            return True
        quotients = (total.exact_quotient(fact) for fact in self.facts if fact.terms)
        return any(quotient is not None and self.is_not_negative(quotient) for quotient in quotients)

    def assuming(self, condition: Expr, holds: bool) -> Simplifier:
        """A simplifier for one arm of a choice, with what the condition says of its indices."""
        match condition:
            case Call("and" | "or" as op, (left, right)) if holds == (op == "and"):
                return self.assuming(left, holds).assuming(right, holds)
            case Call() if is_ordering(condition):
                slack = self.slack(condition) if holds else self.slack(condition) * -1 - 1
                match list(slack.terms.items()):
                    case [(Var() as variable, k)] if variable in self.ranges:
                        start, stop = self.ranges[variable]
                        if k > 0:
                            start = self(call("max", start, -(slack.constant // k)))
                        else:
                            stop = self(call("min", stop, slack.constant // -k + 1))
                        return Simplifier(self.ranges | {variable: Range(start, stop)}, self.facts)
                if not condition.depends_on_data and not self._may_wrap(slack):
                    return Simplifier(self.ranges, [*self.facts, slack])
        return self

    def slack(self, ordering: Call) -> Linear:
        """A sum that is at least 0 exactly where the comparison holds."""
        sign, shift = _ORDERINGS[ordering.op]
        return self.linear(ordering.args[0] - ordering.args[1]) * sign + shift

    def _within(self, total: Linear, stop: Linear) -> bool:
        return self._bounds(total)[0] >= 0 and self._bounds(self._recombine(total - stop))[1] < 0

    def _simplify(self, expr: Expr) -> Expr:
        if expr.dtype == INDEX and (isinstance(expr, Var) or is_call(expr, *_ARITHMETIC)):
            return self.linear(expr).expr()
        if is_call(expr, "select") and isinstance(known := self(expr.operands[0]), Const):
            return self(expr.operands[1 if known.value else 2])
        expr = expr.with_operands([self(operand) for operand in expr.operands])
        match expr:
            case Call("and" | "or", (Const() as fixed, other) | (other, Const() as fixed)):
                return other if fixed.value == (expr.op == "and") else fixed
            case Call(op, (Const(a), Const(b))) if op in _ARITHMETIC and expr.dtype.kind in "iu":
                return expr if op in ("div", "mod") and b == 0 else const(_ARITHMETIC[op](a, b), expr.dtype)
            case Call(op, (Const(a), Const(b))) if op in COMPARISONS:
                return const(getattr(operator, op)(a, b), BOOL)
            case Call("not", (Const(holds),)):
                return const(not holds, BOOL)
            case Call("checked", (subscript, extent)) if self.within(subscript, extent):
                return subscript
            case Call("eq" | "ne", (left, right)) if left.dtype == INDEX:
                low, high = self.bounds(left - right)
                relies_on_a_check = self.linear(left - right).count(_is_data)  # as `checked(x, 1) == 0` does
                if (low == high and not relies_on_a_check) or low > 0 or high < 0:
                    return const((low == 0) == (expr.op == "eq"), BOOL)
            case Call() if is_ordering(expr):
                low, high = self._bounds(self.slack(expr))
                if low >= 0 or high < 0:
                    return const(low >= 0, BOOL)
        return expr

    def _linearise(self, expr: Expr) -> Linear:
        match expr:
            case Const(value):
                return Linear({}, value)
            case Var():
                low, high = self._bounds_of_atom(expr)
                return Linear({}, int(low)) if low == high else Linear({expr: 1})
            case Call(op, args) if op in _ARITHMETIC:
                return self._arithmetic(op, *map(self.linear, args))
        simplified = self(expr)
        return Linear({expr: 1}) if simplified is expr else self.linear(simplified)

    def _arithmetic(self, op: str, left: Linear, right: Linear | None = None) -> Linear:
        if right is None:
            return left * -1
        if op in ("add", "sub"):
            return self._recombine(left + right if op == "add" else left - right)
        if op == "mul" and not (left.terms and right.terms):
            return right * left.constant if right.terms else left * right.constant
        if op == "mul" and left.count(_is_data) + right.count(_is_data) == 0:
            return left.times(right)
        if op in ("div", "mod") and not right.terms and right.constant > 0 and not self._may_wrap(left):
            return self._divide(left, right.constant)[op == "mod"]
        if op in ("div", "mod") and not (left.terms or right.terms) and right.constant < 0:
            return Linear({}, const(_ARITHMETIC[op](left.constant, right.constant), INDEX).value)
        if op in ("div", "mod") and right.terms and left.count(_is_data) + right.count(_is_data) == 0:
            return self._divide_by_sizes(left, right)[op == "mod"]
        if op in ("min", "max"):
            low, high = self._bounds(left - right)
            if low >= 0 or high <= 0:
                return left if (high <= 0) == (op == "min") else right
        return _atom(op, left, right)

    def _divide(self, dividend: Linear, divisor: int) -> tuple[Linear, Linear]:
        """Quotient and remainder, rounding down."""
        multiple, rest = dividend.split(divisor)
        low, high = self._bounds(rest)
        if math.isfinite(high - low) and (periods := int(low // divisor)) == high // divisor:
            return multiple + periods, rest - periods * divisor
        # Digits below a factor of the divisor cannot carry into the quotient.
        for factor in sorted({math.gcd(k, divisor) for k in rest.terms.values()} - {1}, reverse=True):
            upper, lower = rest.split(factor)
            low, high = self._bounds(lower)
            if low >= 0 and high < factor:
                quotient, remainder = self._divide(upper, divisor // factor)
                return multiple + quotient, remainder * factor + lower
        by = Linear({}, divisor)
        quotient, remainder = _atom("div", rest, by), _atom("mod", rest, by)
        match rest.expr():
            case Call("div", (inner, first)) if self.bounds(first)[0] >= 0 and not rest.count(_is_data):
                quotient = self.linear(inner // (first * divisor))
            case Call("mod", (inner, Const(first))) if first > 0 and first % divisor == 0:
                remainder = self.linear(inner % divisor)
        return multiple + quotient, remainder

    def _divide_by_sizes(self, dividend: Linear, divisor: Linear) -> tuple[Linear, Linear]:
        """Quotient and remainder. Unless the divisor is shown to be positive, a division is left to fault on 0."""
        if self._may_wrap(dividend) or self._may_wrap(divisor):
            return _atom("div", dividend, divisor), _atom("mod", dividend, divisor)
        multiple, rest = dividend.long_division(divisor)
        for borrowed in (0, 1):
            if self._within(remainder := rest + divisor * borrowed, divisor):
                return multiple - borrowed, remainder
        if rest == Linear() or self._bounds(rest)[0] < 0:
            multiple, rest = Linear(), dividend
        # Digits below a factor of the divisor cannot carry into the quotient.
        for factor in _proper_factors(divisor):
            (upper, lower), other = rest.long_division(factor), divisor.long_division(factor)[0]
            if self._within(lower, factor) and self._bounds(other)[0] >= 0:
                quotient, remainder = (self._arithmetic(op, upper, other) for op in ("div", "mod"))
                return multiple + quotient, remainder.times(factor) + lower
        quotient = _atom("div", rest, divisor)
        match rest.expr():
            case Call("div", (inner, first)) if self.bounds(first)[0] >= 0 and self._bounds(divisor)[0] >= 0:
                quotient = self.linear(inner // (first * divisor.expr()))
        return multiple + quotient, _atom("mod", rest, divisor)

    def _recombine(self, total: Linear) -> Linear:
        """Cancels a remainder against its quotient: `c * (x / c) + x % c` is `x`."""
        divisions = [factor for factor in total.factors if is_division(factor)]
        for remainder in divisions if len(divisions) > 1 else ():
            inner, divisor = remainder.operands
            is_plain = not remainder.depends_on_data or (isinstance(divisor, Const) and divisor.value > 0)
            if is_call(remainder, "mod") and is_plain and divisor is not index(0):
                multiple, rest = total.collect(remainder)
                expanded = self.linear(inner) - self.linear(inner // divisor).times(self.linear(divisor))
                if (merged := rest + multiple.times(expanded)).count(is_division) < len(divisions):
                    return self._recombine(merged)
        return total

    def _may_wrap(self, total: Linear) -> bool:
        return _may_wrap(total, (-self._highest(total * -1), self._highest(total)))

    def _bounds(self, total: Linear) -> Bounds:
        bounds = -self._highest(total * -1), self._highest(total)
        return (-math.inf, math.inf) if _may_wrap(total, bounds) else bounds

    def _highest(self, total: Linear) -> float:
        highest = total.constant + sum(k * self._bounds_of_atom(a)[k > 0] for a, k in total.terms.items())
        for rest in (total + fact for fact in self.facts):
            if not rest.terms:
                highest = min(highest, rest.constant)
            elif all(map(self._is_fixed, rest.terms)) and not all(map(self._is_fixed, total.terms)):
                highest = min(highest, self._highest(rest))
        # Sizes can cancel: with `i` in 0:N, `i - N` is at most -1 although neither term has a bound.
        for factor in sorted((f for f in total.factors if self._can_cancel(f, total)), key=self._is_fixed):
            multiple, rest = total.collect(factor)
            sign = 0 if factor in multiple.factors else self._sign(multiple)
            if sign and (found := self._highest_without(factor, multiple, rest, grows=sign > 0)) is not None:
                return min(highest, found)
        return highest

    def _highest_without(self, factor: Expr, multiple: Linear, rest: Linear, *, grows: bool) -> float | None:
        """A bound on `multiple * factor + rest`, from putting the factor at its end."""

        def at(end: Expr) -> float:
            return self._highest(rest + multiple.times(self.linear(end)))

        match factor:
            case Var() if factor in self.ranges:
                start, stop = self.ranges[factor]
                return at(_if_not_empty(stop) - 1 if grows else start)
            case Call("min" | "max" as op, ends) if grows == (op == "min"):
                return min(map(at, ends))
            case Call("mod", (_, divisor)) if self.is_not_negative(self.linear(divisor)):
                return at(divisor - 1 if grows else index(0))
            case Call("div", (dividend, divisor)) if self.is_not_negative(by := self.linear(divisor)):
                scaled = self.linear(dividend) if grows else self.linear(dividend) - by + 1
                highest = self._highest(multiple.times(scaled) + rest.times(by))
                if by.terms or not by.constant or not math.isfinite(highest):
                    return max(highest, -1)  # the divisor is at least 1 wherever the quotient exists
                return highest // by.constant
        return None

    def _can_cancel(self, factor: Expr, total: Linear) -> bool:
        """Whether a factor deserves a closer look than its own bounds give."""
        if isinstance(factor, Var) and factor in self.ranges:
            return bool(self.ranges[factor].stop.variables or total.collect(factor)[0].terms)
        if factor.depends_on_data or not isinstance(factor, Call):
            return False
        return factor.op in ("min", "max") or math.isinf(self._bounds_of_atom(factor)[1])

    def _is_fixed(self, factor: Expr) -> bool:
        return factor.variables.isdisjoint(self.ranges)

    def _sign(self, total: Linear) -> int:
        """1 if it is never negative, -1 if never positive, and 0 if neither is known."""
        if not total.terms:
            return 1 if total.constant > 0 else -1
        return 1 if self.is_not_negative(total) else -1 if self.is_not_negative(total * -1) else 0

    def _bounds_of_atom(self, atom: Expr) -> Bounds:
        if atom not in self._atom_bounds:
            self._atom_bounds[atom] = self._bound_atom(atom)
        return self._atom_bounds[atom]

    def _bound_atom(self, atom: Expr) -> Bounds:
        match atom:
            case Var() if atom in self.ranges:
                return self.bounds(self.ranges[atom].start)[0], self.bounds(self.ranges[atom].stop)[1] - 1
            case Var() if not atom.depends_on_data:
                return 0, math.inf
            case Call("checked", (_, extent)):
                return 0, self.bounds(extent)[1] - 1
            case Call("cast", (narrow,)) if not narrow.dtype.is_float and narrow.dtype.bits < INDEX.bits:
                return narrow.dtype.limits
            case Call("select", (_, chosen, otherwise)):
                ends = (*self.bounds(chosen), *self.bounds(otherwise))
                return min(ends), max(ends)
            case Call(op, (left, right)) if op in _ARITHMETIC:
                (a, b), (c, d) = self.bounds(left), self.bounds(right)
                if op in ("min", "max"):
                    return (min(a, c), min(b, d)) if op == "min" else (max(a, c), max(b, d))
                if op == "div" and c == d > 0:
                    return (a // c if math.isfinite(a) else a), (b // c if math.isfinite(b) else b)
                is_natural = c >= 0 or self.is_not_negative(self.linear(right))
                if op == "mod" and is_natural:
                    return 0, d - 1
                if op == "div" and is_natural and a >= 0 and not atom.depends_on_data:
                    return 0, b
                if op == "mul" and a >= 0 and c >= 0 and not atom.depends_on_data:
                    return a * c, b * d if b and d else 0
        return INDEX.limits if atom.depends_on_data else (-math.inf, math.inf)


@lru_cache(64)
def _over(extents: tuple[tuple[Var, Expr], ...]) -> Simplifier:
    ranges = {variable: Range(index(0), extent) for variable, extent in extents}
    return Simplifier(ranges, Simplifier.knowing(extent for _, extent in extents).facts)


def is_call(expr: Expr, *ops: str) -> bool:
    return isinstance(expr, Call) and expr.op in ops


def is_division(expr: Expr) -> bool:
    return is_call(expr, "div", "mod") and expr.dtype == INDEX


def is_ordering(expr: Expr) -> TypeGuard[Call]:
    """Whether it compares indices in a way that has a `slack`."""
    return is_call(expr, *_ORDERINGS) and expr.operands[0].dtype == INDEX


def ravel(subscripts: Sequence[Expr], shape: Sequence[Expr]) -> Expr:
    """The row-major position of an element."""
    position = index(0)
    for subscript, extent in zip(subscripts, shape, strict=True):
        position = position * extent + subscript
    return position


def unravel(position: Expr, shape: Sequence[Expr]) -> list[Expr]:
    """The subscripts of the element at a row-major position."""
    subscripts = []
    for extent in reversed(shape[1:]):
        subscripts.append(position % extent)
        position = position // extent
    return [position, *reversed(subscripts)] if shape else []


def address(read: Read) -> Expr:
    return ravel(read.subscripts, read.tensor.shape)


def product(extents: Sequence[Expr]) -> Expr:
    return Simplifier()(math.prod(extents, start=index(1)))


def ceil_div(extent: Expr, divisor: int) -> Expr:
    return Simplifier()((extent + (divisor - 1)) // divisor)


def _atom(op: str, left: Linear, right: Linear) -> Linear:
    return Linear({call(op, left.expr(), right.expr()): 1})


def _proper_factors(divisor: Linear) -> list[Linear]:
    """`4` and `N` for `4 * N`."""
    match list(divisor.terms.items()):
        case [(atom, k)] if k > 0 and not divisor.constant:
            parts = [*(Linear({factor: 1}) for factor in factors(atom)), *[Linear({}, k)] * (k > 1)]
            return parts if len(parts) > 1 else []
    return []


def _may_wrap(total: Linear, bounds: Bounds) -> bool:
    """Sizes are taken to be small enough for their arithmetic, but a tensor's values and large literals are not."""
    ends = bounds if any(map(_is_data, total.terms)) else filter(math.isfinite, bounds)
    return any(not INDEX.limits[0] <= end <= INDEX.limits[1] for end in ends)


def _is_data(atom: Expr) -> bool:
    return atom.depends_on_data


def _if_not_empty(stop: Expr) -> Expr:
    """The end of a range that is known to hold a value, for which `max(n, 0)` is `n`."""
    return stop.operands[0] if is_call(stop, "max") and stop.operands[1] is index(0) else stop
