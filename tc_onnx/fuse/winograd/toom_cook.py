"""The three linear maps by which `n` products give `n - taps + 1` results of a filter.

They come from evaluating polynomials at `n - 1` points and at infinity. The points come in pairs of opposite sign,
whose sums share their even and odd halves.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from tc_onnx.lang.ir import Expr, call

# For each `n`, the positive points. They are exact in binary, and near 1, which keeps rounding errors small.
POINTS = {
    4: (Fraction(1),),
    6: (Fraction(5, 8), Fraction(3, 2)),
    8: (Fraction(1, 2), Fraction(1), Fraction(2)),
}


def weight_map(size: int, taps: int) -> list[list[Fraction]]:
    """For each product, the share of each tap in its weight."""
    positive = POINTS[size]
    points = [Fraction(0), *(signed for point in positive for signed in (point, -point))]
    rows = [[p**tap / math.prod(p - q for q in points if q != p) for tap in range(taps)] for p in points]
    return [*rows, [Fraction(tap == taps - 1) for tap in range(taps)]]


def spread(data: Sequence[Expr]) -> list[Expr]:
    """The other factor of each product, from `n` neighbouring values."""
    positive = POINTS[len(data)]
    whole = _with_roots([point**2 for point in positive])
    factors = [_combined(whole, data[:-1:2])]
    for point in positive:
        others = _with_roots([other**2 for other in positive if other != point])
        even, odd = _combined(others, data[2:-1:2]), _combined(others, data[1:-1:2])
        factors += [_plus(even, point, odd), _plus(even, -point, odd)]
    return [*factors, _combined(whole, data[1::2])]


def gathered(products: Sequence[Expr], count: int) -> list[Expr]:
    """The results, from the `n` products."""
    at_zero, *paired, at_infinity = products
    pairs = list(zip(paired[::2], paired[1::2], strict=True))
    results = []
    for power in range(count):
        halves = [a - b if power % 2 else a + b for a, b in pairs]
        ends = [at_zero] * (power == 0) + [at_infinity] * (power == count - 1)
        weights = [point**power for point in POINTS[len(products)]]
        results.append(_combined([*weights, *[Fraction(1)] * len(ends)], [*halves, *ends]))
    return results


def _with_roots(roots: Sequence[Fraction]) -> list[Fraction]:
    """The coefficients of a polynomial, from the constant up to the leading 1."""
    coefficients = [Fraction(1)]
    for root in roots:
        raised = [Fraction(0), *coefficients]
        coefficients = [*(low - root * high for low, high in zip(raised, coefficients, strict=False)), Fraction(1)]
    return coefficients


def _combined(weights: Sequence[Fraction], values: Sequence[Expr]) -> Expr:
    (weight, first), *others = sorted(zip(weights, values, strict=True), key=lambda term: term[0] != 1)
    total = first if weight == 1 else first * float(weight)
    for weight, value in others:
        total = _plus(total, weight, value)
    return total


def _plus(total: Expr, weight: Fraction, value: Expr) -> Expr:
    if abs(weight) == 1:
        return total + value if weight > 0 else total - value
    return call("fma", value, float(weight), total)
