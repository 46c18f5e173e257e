"""Builtins that are formulas of the operators, so that every target and the gradients have them alike."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from tc_onnx.lang.dtypes import FLOAT, promote
from tc_onnx.lang.ir import Expr, call, cast, const, select
from tc_onnx.lang.operators import check_arity

_ROOT_PI = math.sqrt(math.pi)


def expand(name: str, *arguments: Expr) -> Expr:
    """Its type is `float`, promoted with the arguments."""
    arity, define = FORMULAS[name]
    check_arity(name, arity, len(arguments))
    dtype = reduce(promote, (argument.dtype for argument in arguments), FLOAT)
    return define(*(cast(argument, dtype) for argument in arguments))


def _norm(*sides: Expr) -> Expr:
    return reduce(partial(call, "hypot"), sides)


def _of_half_turns(x: Expr, near_zero: Callable[[Expr], Expr]) -> Expr:
    """A function that changes its sign at each whole step of `x`. Taking those steps off rounds nothing."""
    whole = call("rint", x)
    value = near_zero(x - whole)
    return select(call("eq", call("floor", whole / 2) * 2, whole), value, call("neg", value))


def _sinpi(x: Expr) -> Expr:
    return _of_half_turns(x, lambda rest: call("sin", math.pi * rest))


def _cospi(x: Expr) -> Expr:
    return _of_half_turns(x, lambda rest: call("sin", math.pi * (0.5 - call("fabs", rest))))


def _erfcx(x: Expr) -> Expr:
    """`exp(x * x) * erfc(x)`. The square comes in two parts, since `exp` would magnify its rounding."""
    short = call("trunc", call("max", x, -32) * 64) / 64
    near = call("exp", short * short) * call("erfc", x) * call("exp", (x - short) * (x + short))
    asymptotic = _power_series(64 / (x * x), 19, lambda k: (1 - 2 * k) / 128)
    return select(x < 8, near, asymptotic / _ROOT_PI / x)


def _bessel_i(order: int, x: Expr) -> Expr:
    """Of order 0 or 1. The series' variables are scaled, so that a `float` holds all coefficients."""
    near = _power_series(x * x / 256, 36, lambda k: 64 / (k * (k + order)))
    size = call("min", call("fabs", x), 1000)
    asymptotic = _power_series(16 / size, 27, lambda k: ((2 * k - 1) ** 2 - 4 * order) / (128 * k))
    root = call("exp", size / 2)  # its square overflows before the result does
    far = root * (asymptotic / call("sqrt", 2 * math.pi * size)) * root
    if order:
        near, far = near * x / 2, select(x < 0, call("neg", far), far)
    return select(size < 20, near, far)


def _power_series(x: Expr, count: int, ratio: Callable[[int], float]) -> Expr:
    """It starts with 1, and `ratio(k)` leads to the coefficient of `x^k` from the one before."""
    coefficients = [math.prod(map(ratio, range(1, k + 1))) for k in range(count)]
    terms: Sequence[Expr] = [const(coefficient, x.dtype) for coefficient in coefficients]
    while len(terms) > 1:  # in pairs, which keeps the expression shallow
        terms = [terms[n] + terms[n + 1] * x if n + 1 < len(terms) else terms[n] for n in range(0, len(terms), 2)]
        x = x * x
    return terms[0]


def _inverse_erf(value: Expr, gap: Expr) -> Expr:
    """Where `erf` has the value. `gap` is `1 - |value|`, with the digits that the value has lost near 1."""
    logarithm = call("neg", call("log", gap * (2 - gap)))
    shape = 0.147  # of Winitzki's approximation, which has three correct digits
    offset = 2 / (math.pi * shape) - logarithm / 2
    guess = call("sqrt", call("max", call("sqrt", offset * offset + logarithm / shape) - offset, 0))
    middle = _solve_erf(call("copysign", guess, value), lambda x: call("erf", x) - value)
    tail = select(call("eq", gap, 0), const(math.inf, gap.dtype), _solve_erf(guess, lambda x: gap - call("erfc", x)))
    return select(gap < 0.5, select(value < 0, call("neg", tail), tail), middle)


def _solve_erf(x: Expr, excess: Callable[[Expr], Expr]) -> Expr:
    """Halley's method, for a function that differs from `erf` by a constant."""

    def step(x: Expr) -> Expr:
        return x - excess(x) / (call("exp", call("neg", x * x)) * (2 / _ROOT_PI) + x * excess(x))

    for _ in range(1 if x.dtype == FLOAT else 3):
        x = step(x)
    return step(call("rint", x * 2**24) / 2**24)  # with this rounding, gradients follow only the last step


def _erfcinv(x: Expr) -> Expr:
    return _inverse_erf(1 - x, select(x < 1, x, 2 - x))


FORMULAS: dict[str, tuple[int, Callable[..., Expr]]] = {
    "rsqrt": (1, lambda x: 1 / call("sqrt", x)),
    "rcbrt": (1, lambda x: 1 / call("cbrt", x)),
    "exp10": (1, lambda x: call("pow", 10, x)),
    "fdivide": (2, lambda a, b: a / b),
    "fdim": (2, lambda a, b: select(call("le", a, b), const(0, a.dtype), a - b)),
    "rhypot": (2, lambda *sides: 1 / _norm(*sides)),
    "norm3d": (3, _norm),
    "rnorm3d": (3, lambda *sides: 1 / _norm(*sides)),
    "norm4d": (4, _norm),
    "rnorm4d": (4, lambda *sides: 1 / _norm(*sides)),
    "sinpi": (1, _sinpi),
    "cospi": (1, _cospi),
    "erfcx": (1, _erfcx),
    "erfinv": (1, lambda x: _inverse_erf(x, 1 - call("fabs", x))),
    "erfcinv": (1, _erfcinv),
    "normcdf": (1, lambda x: call("erfc", x * -math.sqrt(0.5)) / 2),
    "normcdfinv": (1, lambda x: _erfcinv(2 * x) * -math.sqrt(2)),
    "cyl_bessel_i0": (1, partial(_bessel_i, 0)),
    "cyl_bessel_i1": (1, partial(_bessel_i, 1)),
}
