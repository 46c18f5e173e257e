"""Operators and elementwise functions, with the types and the broadcasting of NumPy 2."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from tc_onnx.lang.dtypes import BOOL, DOUBLE, INDEX, DType
from tc_onnx.lang.ir import Call, Const, Expr, call, cast, const, select
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lifting.sources.python.indices import ONE, ZERO, most
from tc_onnx.lifting.sources.python.values import (
    Kind,
    Misfit,
    Obstacle,
    Value,
    as_integers,
    as_value,
    axes,
    dtype_like,
    number,
)

TRUE, FALSE = const(True, BOOL), const(False, BOOL)

_HIGHEST_PRODUCT = 8  # the highest power of a float that becomes a product
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift")
_KEEP_INTEGERS = {*_BITWISE, "add", "subtract", "multiply", "floor_divide", "remainder", "power", "square"}
_KEEP_INTEGERS |= {"negative", "positive", "absolute", "minimum", "maximum"}


def truth(value: Expr) -> Expr:
    if isinstance(value, Const):
        return const(value.value, BOOL)
    return value if value.dtype == BOOL else call("ne", value, 0)


def negation(condition: Expr) -> Expr:
    return const(not condition.value, BOOL) if isinstance(condition, Const) else call("not", condition)


def converted(value: Expr, dtype: DType) -> Expr:
    return truth(value) if dtype == BOOL else cast(value, dtype)


def broadcast(values: Sequence[Value], element: Callable[..., Expr]) -> Value:
    """Extents that may differ give the larger, so an extent that turns out to be 1 is overrun and not misread."""
    if any(value.lists for value in values):
        raise Obstacle("a list is used in arithmetic")
    rank = max(value.rank for value in values)
    shape = [ONE] * rank
    for value in values:
        for place, extent in enumerate(value.shape, rank - value.rank):
            shape[place] = (
                extent if shape[place] is ONE else shape[place] if extent is ONE else most(shape[place], extent)
            )
    origins = {value.ranked_by for value in values if value.rank == rank and value.ranked_by}
    result = element(*(stretched(value, rank) for value in values))
    return Value(result, tuple(shape), ranked_by=origins.pop() if len(origins) == 1 else None)


def stretched(value: Value, rank: int) -> Expr:
    """Its element, as part of an array of that rank."""
    last = axes(rank)[rank - value.rank :]
    return value.at([ZERO if extent is ONE else each for extent, each in zip(value.shape, last, strict=True)])


def ufunc(name: str, *operands: object) -> Value:
    """The NumPy function of that name."""
    values = [*map(as_integers if name in _BITWISE else as_value, operands)]
    given = [{"i": int, "f": float}.get(v.dtype.kind, v.dtype.numpy) if v.is_weak else v.dtype.numpy for v in values]
    try:
        *inputs, output = map(dtype_like, getattr(np, name).resolve_dtypes((*given, None)))
    except TypeError:
        raise Misfit(f"NumPy has no {name} for {' and '.join(str(value.dtype) for value in values)}") from None
    if _SIMPLE.get(name) in COMPARISONS and not inputs[0].is_float:
        inputs = [_compared_as(values)] * 2
    formula = FORMULAS[name]
    result = broadcast(values, lambda *args: converted(formula(*map(converted, args, inputs)), output))
    return replace(result, typed_by=frozenset().union(*(v.typed_by for v in values if name in _KEEP_INTEGERS)))


def operate(name: str, *operands: object) -> Value:
    """The operator that NumPy has under that name. On Python's own numbers it gives one of those."""
    values = [*map(as_value, operands)]
    if not all(value.is_weak for value in values):
        return ufunc(name, *values)
    if all(isinstance(value.element, Const) and not value.rank for value in values):
        return _folded(name, *(value.element.value for value in values))  # type: ignore[attr-defined]
    if name not in _BITWISE[:3]:
        values = [replace(v, element=cast(v.element, INDEX)) if v.dtype == BOOL else v for v in values]
    if name == "power" and isinstance(exponent := values[1].element, Const) and exponent.value < 0:
        values[0] = replace(values[0], element=cast(values[0].element, DOUBLE))
    return replace(ufunc(name, *(replace(value, is_weak=False) for value in values)), is_weak=True)


def joined(kind: Kind, value: Value) -> Kind:
    """The type of a variable that holds now one of that kind, and now this value."""
    given = [each.dtype.numpy.type(0).item() if each.is_weak else each.dtype.numpy for each in (kind, value.kind)]
    dtype = dtype_like(np.result_type(*given))
    if value.is_weak and dtype.kind in "iu":
        lowest, highest = dtype.limits
        fits = isinstance(value.element, Const) and lowest <= value.element.value <= highest
        dtype = dtype if fits else INDEX
    return Kind(dtype, kind.is_weak and value.is_weak, kind.typed_by | value.typed_by)


def common_kind(values: Sequence[Value]) -> Kind:
    return reduce(joined, [*values[1:], *values], values[0].kind)


def either(condition: Value, chosen: Value, otherwise: Value) -> Value:
    kind = common_kind([chosen, otherwise])

    def element(test: Expr, a: Expr, b: Expr) -> Expr:
        a, b = cast(a, kind.dtype), cast(b, kind.dtype)
        return (a if test.value else b) if isinstance(test, Const) else select(truth(test), a, b)

    return broadcast([condition, chosen, otherwise], element).of_kind(kind)


def rounded(op: str, value: Expr) -> Expr:
    """As an integer. A quotient of integers stays in integers, so that it can be a bound."""
    match value:
        case Call("div", (a, b)) if op != "rint" and (top := _integer_in(a)) and (bottom := _integer_in(b)):
            if op == "ceil":
                return call("neg", call("neg", top) // bottom)
            return call("div" if op == "floor" else "trunc_div", top, bottom)
        case Const(literal) if np.isfinite(literal):
            return number(int(getattr(np, op)(literal))).element
    return cast(call(op, value) if value.dtype.is_float and op != "trunc" else value, INDEX)


def _integer_in(value: Expr) -> Expr | None:
    match value:
        case Call("cast", (inner,)) if inner.dtype == INDEX:
            return inner
        case Const(literal) if value.dtype == DOUBLE and literal.is_integer() and abs(literal) < 2**53:
            return const(literal, INDEX)
    return None


def _compared_as(values: Sequence[Value]) -> DType:
    """NumPy compares integers by their true values."""
    if (dtype := common_kind(values).dtype).is_float or (dtype == INDEX and any(_is_uint64(v) for v in values)):
        raise Misfit("a uint64 is compared with a signed integer")
    return dtype


def _is_uint64(value: Value) -> bool:
    return value.dtype.limits[1] > INDEX.limits[1]


def _folded(name: str, *literals: Any) -> Value:
    if name in ("power", "left_shift") and all(isinstance(x, int) for x in literals) and literals[1] > 1024:
        raise Obstacle("a whole number does not fit in 64 bits")
    try:
        return number(getattr(operator, _PYTHON_NAMES.get(name) or _SIMPLE[name])(*literals))
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise Obstacle(f"the {name} of {' and '.join(map(str, literals))} is no real number") from None


def _wraps(rest: Expr, divisor: Expr) -> Expr:
    """Whether C's remainder has another sign than Python's."""
    if isinstance(divisor, Const):
        return call("lt" if divisor.value > 0 else "gt", rest, 0)
    return call("and", call("ne", rest, 0), call("ne", rest < 0, divisor < 0))


def _remainder(a: Expr, b: Expr) -> Expr:
    if not a.dtype.is_float:
        return a % b
    rest = call("fmod", a, b)
    return select(_wraps(rest, b), rest + b, rest)


def _floor_divide(a: Expr, b: Expr) -> Expr:
    """That of floats is not `floor(a / b)`, whose quotient may round up to a whole number."""
    if not a.dtype.is_float:
        return a // b
    rest = call("fmod", a, b)
    quotient = call("rint", (a - rest) / b)
    quotient = select(_wraps(rest, b), quotient - 1, quotient)
    return quotient if isinstance(b, Const) and b.value else select(call("eq", b, 0), a / b, quotient)


def _power(base: Expr, exponent: Expr) -> Expr:
    is_float = base.dtype.is_float
    match base, exponent:
        case _, Const(times) if times in range(1, _HIGHEST_PRODUCT + 1 if is_float else 64):
            return reduce(operator.mul, [base] * int(times))
        case _, Const(0):
            return const(1, base.dtype)
        case _, Const(0.5):
            return call("sqrt", base)
        case Const(-1), _ if not is_float:
            return 1 - 2 * (exponent % 2)
    if not is_float:
        raise Misfit("a whole number is raised to a power that is no small literal")
    return call("pow", base, exponent)


def _rounding(op: str, value: Expr) -> Expr:
    return call(op, value) if value.dtype.is_float else value


def _bitwise(op: str, *operands: Expr) -> Expr:
    return call({"xor": "ne"}.get(op, op) if operands[0].dtype == BOOL else f"bit_{op}", *operands)


def _sign(value: Expr) -> Expr:
    one = const(1, value.dtype)
    return select(call("gt", value, 0), one, select(value < 0, call("neg", one), value))


_SIMPLE = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "negative": "neg", "absolute": "abs",
    "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne",
    "minimum": "min", "maximum": "max", "left_shift": "shift_left", "right_shift": "shift_right",
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: name for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "fabs")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "hypot", "copysign", "rint")},
}  # fmt: skip
_PYTHON_NAMES = {
    "divide": "truediv", "floor_divide": "floordiv", "remainder": "mod", "power": "pow", "positive": "pos",
    "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor", "invert": "invert",
    "left_shift": "lshift", "right_shift": "rshift",
}  # fmt: skip

# By NumPy's names. The operands already have the type that it computes in.
FORMULAS: dict[str, Callable[..., Expr]] = {
    **{name: partial(call, op) for name, op in _SIMPLE.items()},
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "trunc")},
    **{f"bitwise_{op}": partial(_bitwise, op) for op in ("and", "or", "xor")},
    "invert": partial(_bitwise, "not"),
    "logical_and": lambda a, b: call("and", truth(a), truth(b)),
    "logical_or": lambda a, b: call("or", truth(a), truth(b)),
    "logical_xor": lambda a, b: call("ne", truth(a), truth(b)),
    "logical_not": lambda x: negation(truth(x)),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "power": _power,
    "sign": _sign,
    "positive": lambda x: x,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x if x.dtype.is_float else call("trunc_div", 1, x),
    "fmod": lambda a, b: call("fmod" if a.dtype.is_float else "trunc_mod", a, b),
    "fmax": lambda a, b: call("fmax" if a.dtype.is_float else "max", a, b),
    "fmin": lambda a, b: call("fmin" if a.dtype.is_float else "min", a, b),
    "isnan": lambda x: call("ne", x, x),
    "isinf": lambda x: call("eq", call("fabs", x), np.inf),
    "isfinite": lambda x: call("fabs", x) < np.inf,
    "radians": lambda x: x * (np.pi / 180),
    "degrees": lambda x: x * (180 / np.pi),
}
