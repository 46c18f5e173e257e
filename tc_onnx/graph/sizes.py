"""The size variables of a graph: where each is first seen, and what running the graph implies about it."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tc_onnx.lang.algebra import Bounds, Range, Simplifier, product
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, index
from tc_onnx.lang.linear import Linear, factors

Extents = tuple[Expr, ...]

RANK = -1  # as the axis of an Origin: not even the number of dimensions is known
_ENORMOUS = 1 << 28


class Origin(NamedTuple):
    """A dimension whose size is not known to follow from earlier ones."""

    value: str
    axis: int


class Sizes:
    """What it learns holds in every run that succeeds. It applies from the next pass over the graph on."""

    def __init__(self) -> None:
        self.origins: dict[Var, Origin] = {}  # in the order in which they were met
        self.simplify = Simplifier()
        self._variables: dict[Origin, Var] = {}
        self._equals: dict[Var, Expr] = {}
        self._limits: dict[Var, int] = {}
        self._extents: set[Expr] = set()
        self._absorbed: dict[Expr, set[Expr]] = {}  # the extents that were broadcast to give each
        self._has_learnt = False

    def at(self, origin: Origin) -> Expr:
        if origin not in self._variables:
            self._variables[origin] = variable = Var(f"N{len(self._variables)}", INDEX)
            self.origins[variable] = origin
        return self._resolved(self._variables[origin])

    def extent(self, expr: Expr) -> Expr:
        """Simplifies an expression that is never negative in a run that succeeds, and remembers that."""
        self._extents.add(expr := self.simplify(expr))
        return expr

    def broadcast(self, extents: Sequence[Expr], origin: Origin) -> Expr:
        """A number among them, or one that has absorbed the rest before, or else the origin's own size."""
        for extent in extents:
            if isinstance(extent, Const) or self._absorbed.get(extent, set()) >= set(extents) - {extent}:
                return extent
        if (result := self.at(origin)) not in extents:
            self._absorbed[result] = set(extents).union(*(self._absorbed.get(extent, ()) for extent in extents))
        return result

    def lowest(self, expr: Expr) -> float:
        return max(self.simplify.bounds(expr)[0], 0 if expr in self._extents else -math.inf)

    def plausible_bounds(self, expr: Expr) -> Bounds:
        """Its bounds where no size is enormous."""
        ranges = self.simplify.ranges
        sizes = expr.variables.union(*(end.variables for span in ranges.values() for end in span))
        return Simplifier(dict.fromkeys(sizes, Range(index(0), index(_ENORMOUS))) | ranges).bounds(expr)

    def require_equal(self, a: Expr, b: Expr) -> None:
        """A variable gives way to an extent that was known before it."""
        for variable, extent in ((a, b), (b, a)):
            is_free = isinstance(variable, Var) and variable not in self._equals
            if is_free and all(_age(other) < _age(variable) for other in extent.variables):
                assert isinstance(variable, Var)
                self._equals[variable], self._has_learnt = extent, True
                return

    def require_broadcast(self, a: Expr, b: Expr) -> None:
        """`n` broadcasts against `min(n, 512)`, a slice of a table of positions, only if it is at most 512."""
        for variable, other in ((a, b), (b, a)):
            match other:
                case Call("min", (Const(limit), inner) | (inner, Const(limit))) if inner is variable and limit > 1:
                    if isinstance(variable, Var) and limit < self._limits.get(variable, math.inf):
                        self._limits[variable], self._has_learnt = limit, True

    @contextmanager
    def assuming(self, ranges: Mapping[Var, Range]) -> Iterator[None]:
        """For the body of a loop, which has further variables. It may never run, so nothing is learnt from it."""
        before = self.simplify, dict(self._equals), dict(self._limits), set(self._extents), self._has_learnt
        self.simplify = Simplifier({**self.simplify.ranges, **ranges})
        try:
            yield
        finally:
            self.simplify, self._equals, self._limits, self._extents, self._has_learnt = before

    def next_pass(self) -> bool:
        """Whether the last pass found something that another could use."""
        self.simplify = Simplifier({v: Range(index(0), index(limit + 1)) for v, limit in self._limits.items()})
        has_learnt, self._has_learnt = self._has_learnt, False
        return has_learnt

    def _resolved(self, extent: Expr) -> Expr:
        if isinstance(extent, Var):
            return self._resolved(self._equals[extent]) if extent in self._equals else extent
        return self.simplify(extent.with_operands([self._resolved(operand) for operand in extent.operands]))


def stretches(extent: Expr, to: Expr) -> Expr:
    """The condition that one extent broadcasts to another."""
    return call("or", call("eq", extent, 1), call("eq", extent, to))


def quotient(dividend: Sequence[Expr], divisor: Sequence[Expr]) -> Expr | None:
    """One product of extents divided by another, if that is exact whatever the sizes."""
    (above, top), (below, bottom) = _factorised(dividend), _factorised(divisor)
    if not below or above % below or bottom - top:
        return None
    return product([index(above // below), *(top - bottom).elements()])


def _factorised(extents: Sequence[Expr]) -> tuple[int, Counter[Expr]]:
    """`2 * b * p + 2 * b * s` has the number 2, and the factors `b` and `p + s`."""
    number, found = 1, Counter[Expr]()
    for linear in map(Simplifier().linear, extents):
        terms = [(k, Counter(factors(atom))) for atom, k in linear.terms.items()]
        terms += [(linear.constant, Counter())] * (bool(linear.constant) or not terms)
        content, common = math.gcd(*(k for k, _ in terms)), Counter(terms[0][1])
        for _, others in terms:
            common &= others
        parts = (Simplifier().linear(product([*(own - common).elements()])) * (k // (content or 1)) for k, own in terms)
        rest = sum(parts, Linear())
        number, found = number * content * (1 if rest.terms else rest.constant), found + common
        found.update([rest.expr()] * bool(rest.terms))
    return number, found


def _age(variable: Expr) -> int:
    assert isinstance(variable, Var)
    return int(variable.name[1:])
