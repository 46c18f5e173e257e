"""Functions as vector arithmetic, the same on every instruction set. The transcendental ones are for floats only.

The coefficients are minimax fits of relative error. `docs/language.md` states each function's error.
"""

import math
from collections.abc import Callable, Sequence

from tc_onnx.kernels.cpu.vector_types import bits_of
from tc_onnx.lang.dtypes import DOUBLE, FLOAT, INT32, DType
from tc_onnx.lang.ir import Call, Const, Expr, const
from tc_onnx.lang.operators import COMPARISONS

_MANTISSA_BITS = 23
_LN2_HIGH = 0.693145751953125  # few enough bits that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH

_EXP = (1.0, 1.0, 0.49999994, 0.16666521, 0.04166839, 0.008368736, 0.001381456)  # for |x| <= ln(2) / 2
_ATANH = (0.66666776, 0.3997754, 0.29871842)  # (2 * atanh(s) - 2 * s) / s^3, in s^2
_ERF = (
    (1.1283791, 0.19040723, 0.05274883, 0.003765651, 0.0002848837, 2.0500838e-06),
    (1.0, 0.50207675, 0.114109434, 0.014969285, 0.0011625441, 3.809173e-05),
)
_TANH = (
    (1.0, 0.13379718, 0.0034940348, 2.0583484e-05, 1.3319076e-08),
    (1.0, 0.46713033, 0.025871074, 0.0003283093, 7.762021e-07),
)


def splat(scalar: Expr, lanes: int) -> Expr:
    return Call("splat", (scalar,), scalar.dtype.with_lanes(lanes))


def op(name: str, *operands: Expr | float) -> Expr:
    """A lane-wise operation. Numbers take the type of the vectors beside them."""
    dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Expr))
    args = tuple(x if isinstance(x, Expr) else splat(const(x, dtype.with_lanes(1)), dtype.lanes) for x in operands)
    return Call(name, args, bits_of(dtype) if name in COMPARISONS else dtype)


def exp(x: Expr) -> Expr:
    """`2^n * exp(r)`. The power is applied in two halves, so that it overflows and underflows as it should."""
    x = op("lesser", 89.0, op("greater", -104.0, x))
    rounder = 1.5 * 2**_MANTISSA_BITS + 2 * 127  # adding it leaves a whole number, with two biases, in the low bits
    shifted = op("fma", x, math.log2(math.e), rounder)
    n = op("sub", shifted, rounder)
    r = op("accumulate", n, -_LN2_LOW, op("accumulate", n, -_LN2_HIGH, x))
    exponent = _bitcast(shifted, INT32)
    half = op("shift_right", exponent, 1)
    result = _polynomial(r, _EXP)
    for part in (half, op("sub", exponent, half)):
        result = op("mul", result, _bitcast(op("shift_left", part, _MANTISSA_BITS), FLOAT))
    return result


def log(x: Expr) -> Expr:
    """`n * ln(2) + 2 * atanh((m - 1) / (m + 1))`, with `m` between the square roots of 1/2 and 2."""
    root_half = 0x3F3504F3
    is_subnormal = op("lt", x, 2.0**-126)
    bits = op("sub", _bitcast(op("blend", is_subnormal, op("mul", x, 2.0**24), x), INT32), root_half)
    exponent = op("sub", op("shift_right", bits, _MANTISSA_BITS), op("bit_and", is_subnormal, 24))
    n = Call("cast", (exponent,), x.dtype)
    m = _bitcast(op("add", op("bit_and", bits, (1 << _MANTISSA_BITS) - 1), root_half), FLOAT)
    s = op("div", op("sub", m, 1.0), op("add", m, 1.0))
    square = op("mul", s, s)
    small = op("fma", op("mul", s, square), _polynomial(square, _ATANH), op("mul", n, _LN2_LOW))
    result = op("fma", n, _LN2_HIGH, op("fma", s, 2.0, small))
    special = op("blend", op("eq", x, 0.0), -math.inf, op("blend", op("lt", x, 0.0), math.nan, x))
    return op("blend", op("bit_and", op("gt", x, 0.0), op("lt", x, math.inf)), result, special)


def erf(x: Expr) -> Expr:
    return _saturating(x, 4.0, *_ERF)


def tanh(x: Expr) -> Expr:
    return _saturating(x, 10.0, *_TANH)


def absolute(x: Expr) -> Expr:
    bits = bits_of(x.dtype)
    return _bitcast(op("bit_and", _bitcast(x, bits), bits.limits[1]), x.dtype)


def _saturating(x: Expr, limit: float, numerator: Sequence[float], denominator: Sequence[float]) -> Expr:
    """An odd function that never passes 1, and is exactly 1 beyond `limit`, where the ratio keeps growing."""
    square = op("lesser", limit * limit, op("mul", x, x))
    ratio = op("div", op("mul", _polynomial(square, numerator), x), _polynomial(square, denominator))
    return op("greater", -1.0, op("lesser", 1.0, ratio))


def _extreme(name: str, *, keeps_nan: bool) -> Callable[[Expr, Expr], Expr]:
    """`min` or `max` from the instruction, which gives its second operand if either is NaN."""

    def apply(a: Expr, b: Expr) -> Expr:
        for number, other in ((a, b), (b, a)):
            match number:
                case Call("splat", (Const(value),)) if not math.isnan(value):
                    return op(name, number, other) if keeps_nan else op(name, other, number)
        if keeps_nan:
            return _bitcast(op("bit_or", _bitcast(op(name, b, a), bits_of(a.dtype)), op("ne", b, b)), a.dtype)
        return op("blend", op("ne", b, b), a, op(name, a, b))

    return apply


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    *lower, second, highest = coefficients
    result = op("fma", x, highest, second)
    for coefficient in reversed(lower):
        result = op("fma", result, x, coefficient)
    return result


def _bitcast(x: Expr, dtype: DType) -> Expr:
    return Call("bitcast", (x,), dtype.with_lanes(x.dtype.lanes))


_EXACT: dict[str, Callable[..., Expr]] = {
    "abs": absolute,
    "fabs": absolute,
    "max": _extreme("greater", keeps_nan=True),
    "min": _extreme("lesser", keeps_nan=True),
    "fmax": _extreme("greater", keeps_nan=False),
    "fmin": _extreme("lesser", keeps_nan=False),
}
_APPROXIMATE: dict[str, Callable[..., Expr]] = {"exp": exp, "log": log, "erf": erf, "tanh": tanh}
EXPANSIONS = {FLOAT: _EXACT | _APPROXIMATE, DOUBLE: _EXACT}
