"""Operators that work element by element, with broadcasting."""

from functools import partial, reduce

from onnx.defs import OpSchema

from tc_onnx.lang.dtypes import DOUBLE
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Expr, Tensor, call, cast, const
from tc_onnx.patterns.operator import Operator, Pattern, Point, broadcast, scalar

# Inputs are x, y and z. Float attributes go by their own names, and `zero` and `one` have x's type.
_FORMULAS = {
    "Abs": "abs(x)",
    "Add": "x + y",
    "And": "x && y",
    "BitwiseAnd": "bit_and(x, y)",
    "BitwiseNot": "bit_not(x)",
    "BitwiseOr": "bit_or(x, y)",
    "BitwiseXor": "bit_xor(x, y)",
    "Elu": "x < zero ? alpha * (exp(x) - one) : x",
    "Equal": "x == y",
    "Greater": "x > y",
    "GreaterOrEqual": "x >= y",
    "HardSigmoid": "max(min(alpha * x + beta, one), zero)",
    "HardSwish": "x * max(min(x / 6.0 + 0.5, one), zero)",
    "IsNaN": "x != x",
    "LeakyRelu": "x < zero ? alpha * x : x",
    "Less": "x < y",
    "LessOrEqual": "x <= y",
    "Mul": "x * y",
    "Neg": "-x",
    "Not": "!x",
    "Or": "x || y",
    "PRelu": "x < zero ? y * x : x",
    "Reciprocal": "one / x",
    "Relu": "max(x, zero)",
    "Round": "rint(x)",
    "Selu": "gamma * (x > zero ? x : alpha * (exp(x) - one))",
    "Sigmoid": "one / (one + exp(-x))",
    "Sign": "x > zero ? one : x < zero ? -one : x",
    "Softplus": "max(x, zero) + log1p(exp(-abs(x)))",
    "Softsign": "x / (one + abs(x))",
    "Sub": "x - y",
    "Where": "x ? y : z",
    "Xor": "x != y",
} | {
    name: f"{name.lower()}(x)"
    for name in "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Sin Sinh Sqrt Tan Tanh".split()  # noqa: SIM905
}
_GELU = {
    "none": "0.5 * x * (one + erf(x * 0.7071067811865476))",
    "tanh": "0.5 * x * (one + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))",
}
_POWERS = {1: "x", 2: "x * x", 3: "x * x * x", -1: "one / x"}
# Through double, as in ONNX Runtime. A whole power is rounded, because not every `pow` is exact.
_INTEGER_POWER = "y >= 0 && y == floor(y) ? rint(pow(double(x), y)) : pow(double(x), y)"
_FLOORED_MOD = "fmod(x, y) == zero ? copysign(zero, y) : (x < zero) == (y < zero) ? fmod(x, y) : fmod(x, y) + y"
_INFINITIES = {"inf": "detect_positive", "-inf": "detect_negative"}


def _apply(source: str, op: Operator, arity: int = 3) -> None:
    inputs = op.inputs[:arity]
    dtype = inputs[0].dtype.widened
    floats = [name for name, attribute in op.schema.attributes.items() if attribute.type == OpSchema.AttrType.FLOAT]
    known = {name: const(op.attribute(name), dtype) for name in floats} | {
        "zero": const(0, dtype),
        "one": const(1, dtype),
    }

    def value(at: Point) -> Expr:
        operands = {name: broadcast(tensor, at) for name, tensor in zip("xyz", inputs, strict=False)}
        result, wanted = formula(source, dtype if dtype.is_float else DOUBLE, **known, **operands), op.output().dtype
        return result if result.dtype == wanted else cast(result, wanted.widened)

    op.result(value)


def _cast(op: Operator) -> None:
    """It does its own rounding, which fusion therefore keeps."""
    op.settled_by_output("to", "saturate", "round_mode")
    op.result(lambda at: cast(op.input()(*at), op.output().dtype))


def _clip(op: Operator) -> None:
    x = op.input()

    def value(at: Point) -> Expr:
        result: Expr = x(*at)
        for position, (bound, apply) in enumerate((("min", "max"), ("max", "min")), 1):
            if op.has_input(position):
                result = call(apply, result, scalar(op.input(position)))
            elif x.dtype.is_float:
                largest = x.dtype.largest_finite
                result = call(apply, result, op.attribute(bound, largest if bound == "max" else -largest))
        return result

    op.result(value)


def _div(op: Operator) -> None:
    _apply("x / y" if op.input().dtype.is_float else "trunc_div(x, y)", op)


def _mod(op: Operator) -> None:
    on_floats, on_integers = ("fmod(x, y)", "trunc_mod(x, y)") if op.attribute("fmod") else (_FLOORED_MOD, "x % y")
    _apply(on_floats if op.input().dtype.is_float else on_integers, op)


def _bit_shift(op: Operator) -> None:
    _apply("shift_left(x, y)" if op.attribute("direction") == "LEFT" else "shift_right(x, y)", op)


def _is_inf(op: Operator) -> None:
    signs = [f"x == {limit}" for limit, name in _INFINITIES.items() if op.attribute(name)]
    _apply(" || ".join(signs) or "zero != zero", op)


def _pow(op: Operator) -> None:
    exponent = op.constant(1).item() if op.is_constant(1) and op.constant(1).size == 1 else None
    is_float = op.input().dtype.is_float
    if exponent in _POWERS and (is_float or exponent > 0):
        _apply(_POWERS[exponent], op, arity=1)
    else:
        _apply("pow(x, y)" if is_float else _INTEGER_POWER, op)


def _variadic(name: str, op: Operator, *, averages: bool = False) -> None:
    def combine(a: Tensor, b: Tensor) -> Tensor:
        return op.map(op.output().shape, lambda at: call(name, broadcast(a, at), broadcast(b, at)))

    total = reduce(combine, op.inputs)
    op.result(lambda at: total(*at) / len(op.inputs) if averages else total(*at))


PATTERNS: dict[str, Pattern] = {name: partial(_apply, source) for name, source in _FORMULAS.items()} | {
    "BitShift": _bit_shift,
    "Cast": _cast,
    "CastLike": _cast,
    "Clip": _clip,
    "Div": _div,
    "Gelu": lambda op: _apply(_GELU[op.attribute("approximate")], op),
    "IsInf": _is_inf,
    "Max": partial(_variadic, "max"),
    "Mean": partial(_variadic, "add", averages=True),
    "Min": partial(_variadic, "min"),
    "Mod": _mod,
    "Pow": _pow,
    "Sum": partial(_variadic, "add"),
}
