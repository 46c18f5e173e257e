"""Builtins in terms of others, for a target that lacks them."""

from tc_onnx.lang.ir import Expr, Var, cast
from tc_onnx.lifting.targets.arrays import Array, Map, applied

_FORMULAS = {
    "fma": "x * y + z",
    "exp2": "pow(2.0, x)",
    "log2": "log(x) / log(2.0)",
    "log10": "log(x) / log(10.0)",
    "logb": "abs(x) == inf ? inf : rint(log2(abs(x))) - (abs(x) < exp2(rint(log2(abs(x)))))",
    "atan": "atan2(x, 1.0)",
    "trunc": "x < 0 ? ceil(x) : floor(x)",
    "round": "trunc(x) + (abs(x) < inf ? trunc(2 * (x - trunc(x))) : 0.0)",
    "copysign": "y < 0 || 1 / y < 0 ? -abs(x) : abs(x)",
    "fmax": "x != x || y > x ? y : x",
    "fmin": "x != x || y < x ? y : x",
    "hypot": "abs(x) == inf || abs(y) == inf ? inf : abs(x) > abs(y) ? abs(x) * sqrt(1 + y / x * (y / x)) : "
    "y == 0 ? abs(x) : abs(y) * sqrt(1 + x / y * (x / y))",
    # What is left of a multiple of `2 * y` lies nearest to 0, `y` or `2 * y`, and a tie goes to an even one.
    "remainder": "copysign(1.0, x) * (fmod(abs(x), 2 * y) - (2 * fmod(abs(x), 2 * y) <= abs(y) ? 0.0 : "
    "2 * (fmod(abs(x), 2 * y) - abs(y)) < abs(y) ? abs(y) : 2 * abs(y)))",
    "trunc_div": "(x - trunc_mod(x, y)) / y",
    "div": "trunc_div(x, y) - (trunc_mod(x, y) != 0 && (x < 0) != (y < 0))",
    "mod": "trunc_mod(x, y) + (trunc_mod(x, y) != 0 && (x < 0) != (y < 0) ? y : y - y)",
}


def expanded(call: Map) -> Array | None:
    """The formulas of `div` and `mod` are for integers."""
    if call.op not in _FORMULAS:
        return None
    from tc_onnx.lang.expressions import formula  # which loads the parser

    variables: dict[str, Expr] = {name: Var(name, arg.dtype) for name, arg in zip("xyz", call.args, strict=False)}
    value = cast(formula(_FORMULAS[call.op], call.dtype, **variables), call.dtype)
    return applied(value, call.shape, dict(zip(variables.values(), call.args, strict=True)))
