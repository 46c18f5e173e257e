"""Builtins that ONNX lacks, or that ONNX Runtime lacks for some type, in terms of others."""

import math
from collections.abc import Callable

from tc_onnx.lang.dtypes import BOOL, DOUBLE, FLOAT, INT32
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Call, Expr, Var, call, cast, const, select
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.traverse import substitute
from tc_onnx.nodes.standard.eager import OUT_OF_RANGE, fault
from tc_onnx.nodes.standard.writer import UINT64

_REALS = {
    "exp2": "pow(2.0, x)",
    # In these two a quotient cancels the error of rounding near 1.
    "expm1": "exp(x) == 1 ? x : abs(x) < 1 ? (exp(x) - 1) * x / log(exp(x)) : exp(x) - 1",
    "log1p": "1 + x == 1 ? x : abs(x) < 1 ? log(1 + x) * x / (1 + x - 1) : log(1 + x)",
    "log2": f"log(double(x)) / double({math.log(2)})",
    "log10": f"log(double(x)) / double({math.log(10)})",
    "logb": "abs(x) == inf ? inf : rint(log2(abs(x))) - (abs(x) < exp2(double(rint(log2(abs(x))))))",
    "cbrt": "copysign(pow(abs(double(x)), 1 / double(3)), x)",
    "fabs": "abs(x)",
    "trunc": "x < 0 ? ceil(x) : floor(x)",
    "round": "abs(x - trunc(x)) >= 0.5 ? trunc(x) + copysign(1.0, x) : trunc(x)",
    "copysign": "abs(x) * (y < 0 || 1 / y < 0 ? -1.0 : 1.0)",
    "fmax": "x != x ? y : y != y ? x : max(x, y)",
    "fmin": "x != x ? y : y != y ? x : min(x, y)",
    "fma": "double(x) * y + z",
    "hypot": "abs(x) == inf || abs(y) == inf ? inf : x == 0 ? abs(y) : "
    "max(abs(x), abs(y)) * sqrt(1 + pow(min(abs(x), abs(y)) / max(abs(x), abs(y)), 2.0))",
    "atan2": "atan(y != y || x != 0 ? (abs(x) == inf && abs(y) == inf ? copysign(1.0, x * y) : x / y) : 0.0) + "
    f"(copysign(1.0, y) < 0 ? copysign({math.pi}, x) : 0.0)",
    "remainder": "copysign(1.0, x) * (2 * fmod(abs(x), 2 * y) <= abs(y) ? fmod(abs(x), 2 * y) : "
    "fmod(abs(x), 2 * y) - abs(y) - (2 * (fmod(abs(x), 2 * y) - abs(y)) >= abs(y) ? abs(y) : 0.0))",
}
_DOUBLES = {
    "cos": "1 - 2 * sin(x / 2) * sin(x / 2)",
    "tan": "sin(x) / cos(x)",
    "asin": "atan(x / sqrt((1 - x) * (1 + x)))",
    "acos": "2 * atan(sqrt((1 - x) / (1 + x)))",
    "sinh": "(expm1(x) - expm1(-x)) / 2",
    "cosh": "(exp(x) + exp(-x)) / 2",
    "asinh": "copysign(abs(x) > 1e9 ? log(abs(x)) + log(2.0) : log1p(abs(x) + x * x / (1 + sqrt(1 + x * x))), x)",
    "acosh": "x > 1e9 ? log(x) + log(2.0) : log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))",
    "atanh": "(log1p(x) - log1p(-x)) / 2",
}

_STEP, _STEPS = 0.5, 13  # of the rule that gives erfc, whose error is about exp(-(pi / step)²)
_ERFC_VANISHES = 30.0
_ATAN_SETTLES = 1e18


def expansion(expr: Call) -> Expr | None:
    """The same value from simpler operators, or None if it is as simple as it gets."""
    op, args, dtype = expr.op, expr.args, expr.args[-1].dtype
    if dtype == BOOL and op == "select":
        return cast(select(args[0], cast(args[1], INT32), cast(args[2], INT32)), BOOL)
    if dtype == BOOL and (op in COMPARISONS or op in ("min", "max")):
        return cast(call(op, *(cast(arg, INT32) for arg in args)), expr.dtype)
    if op == "ne":
        return call("not", call("eq", *args))
    if text := _REALS.get(op) or (dtype == DOUBLE and _DOUBLES.get(op)):
        return _applied(text, *args)
    if op == "erfc" or (dtype == DOUBLE and op in ("erf", "atan")):
        return cast({"erfc": _erfc, "erf": _erf, "atan": _atan}[op](cast(args[0], DOUBLE)), dtype)
    return _INTEGERS[op](*args) if op in _INTEGERS and not dtype.is_float else None


def _applied(text: str, *args: Expr) -> Expr:
    """The arguments go in afterwards, since the parser limits how deep an expression may be."""
    dtype = args[0].dtype
    places = {name: Var(name, dtype) for name in "xyz"}
    return cast(substitute(formula(text, dtype, **places), dict(zip(places.values(), args, strict=False))), dtype)


def _atan(x: Expr) -> Expr:
    """The angle in `float`, plus the tangent of what that is off by."""
    x = call("max", call("min", x, _ATAN_SETTLES), -_ATAN_SETTLES)
    angle = cast(call("atan", cast(x, FLOAT)), DOUBLE)
    return _applied("y + (x * cos(y) - sin(y)) / (cos(y) + x * sin(y))", x, angle)


def _midpoint_rule(x: Expr) -> tuple[Expr, Expr]:
    """For `erfc(x) = 2 x exp(-x²) / π ∫ exp(-t²) / (t² + x²) dt`: the rule's sum, and the pole that it misses."""
    x = call("min", call("abs", x), _ERFC_VANISHES)
    places = (((number + 0.5) * _STEP) ** 2 for number in range(_STEPS))
    total = sum((math.exp(-square) / (x * x + square) for square in places), const(0, DOUBLE))
    return total * x * call("exp", call("neg", x * x)) * (2 * _STEP / math.pi), x * (math.pi / _STEP)


def _erf(x: Expr) -> Expr:
    total, pole = _midpoint_rule(x)
    return call("copysign", call("tanh", pole) - total, x)


def _erfc(x: Expr) -> Expr:
    total, pole = _midpoint_rule(x)
    tail = total + select(pole < (math.pi / _STEP) ** 2, 2 / (1 + call("exp", 2 * pole)), const(0, DOUBLE))
    return select(x < 0, 2 - tail, tail)


def _floor_div(a: Expr, b: Expr) -> Expr:
    """ONNX's Div rounds towards zero, but its Mod goes with a division that rounds down."""
    return call("trunc_div", a, b) - cast(call("ne", a % b, call("trunc_mod", a, b)), a.dtype)


def _shifted(op: str, value: Expr, amount: Expr) -> Expr:
    """Zeros come in. ONNX shifts only unsigned integers, and only by less than their width."""
    zero, fits = const(0, value.dtype), call("and", amount >= 0, amount < value.dtype.bits)
    wide = Call(op, (cast(value, UINT64), cast(select(fits, amount, zero), UINT64)), UINT64)
    return select(fits, cast(wide, value.dtype), zero)


def _shift_right(value: Expr, amount: Expr) -> Expr:
    ones_come_in = call("bit_not", _shifted("right", call("bit_not", value), amount))
    return select(value < 0, ones_come_in, _shifted("right", value, amount))


_INTEGERS: dict[str, Callable[..., Expr]] = {
    "div": _floor_div,
    "trunc_mod": lambda a, b: a - call("trunc_div", a, b) * b,
    # ONNX Runtime's Min and Max misjudge some pairs of int64 that differ only in their lower halves.
    "min": lambda a, b: select(a < b, a, b),
    "max": lambda a, b: select(a < b, b, a),
    "bit_not": lambda a: -1 - a,
    "shift_left": lambda value, amount: _shifted("left", value, amount),
    "shift_right": _shift_right,
    "checked": lambda i, n: i + fault(OUT_OF_RANGE, call("or", i < 0, i >= n)),
}
