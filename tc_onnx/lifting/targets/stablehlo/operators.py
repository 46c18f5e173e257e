"""Elementwise operators."""

from collections.abc import Sequence

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BOOL, DType
from tc_onnx.lang.ir import const
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lifting.targets.arrays import Map, constant_in
from tc_onnx.lifting.targets.stablehlo.writer import Value, Writer, names

_NAMES = {
    "sub": "subtract", "mul": "multiply", "div": "divide", "trunc_div": "divide", "neg": "negate", "fabs": "abs",
    "min": "minimum", "max": "maximum", "fmod": "remainder", "trunc_mod": "remainder", "pow": "power",
    "exp": "exponential", "expm1": "exponential_minus_one", "log1p": "log_plus_one", "sin": "sine", "cos": "cosine",
    "round": "round_nearest_afz", "rint": "round_nearest_even",
    "bit_and": "and", "bit_or": "or", "bit_xor": "xor", "bit_not": "not", "shift_right": "shift_right_arithmetic",
    **{op: op for op in ("add", "abs", "and", "or", "not", "shift_left")},
    **{op: op for op in ("log", "sqrt", "cbrt", "tan", "tanh", "atan2", "floor", "ceil")},
}  # fmt: skip
# StableHLO's compilers expand these, which belong to its sister dialect.
_IN_CHLO = {"nextafter": "next_after"} | {
    op: op for op in ("erf", "erfc", "lgamma", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh")
}
_COMPARED_AS = {"f": "FLOAT", "i": "SIGNED", "u": "UNSIGNED", "b": "UNSIGNED"}


def is_built_in(node: Map) -> bool:
    """StableHLO's division of integers rounds towards zero."""
    return node.op in _NAMES and (node.op != "div" or node.dtype.is_float)


def name_of(op: str, dtype: DType) -> str:
    if dtype == BOOL and op in ("add", "mul", "min", "max"):
        return "or" if op in ("add", "max") else "and"
    return "shift_right_logical" if op == "shift_right" and dtype.kind == "u" else _NAMES[op]


def elementwise(writer: Writer, node: Map, args: Sequence[Value]) -> Value:
    op, first = node.op, args[0]
    if op == "checked" or (op == "abs" and first.dtype.kind == "u"):
        return first
    if op == "cast":
        return writer.typed(f"stablehlo.convert {first.name}", args, node.dtype, first.sizes)
    if op == "select":
        return writer.select(*args)
    if op in COMPARISONS:
        return compared(writer, op, *args)
    if op in _IN_CHLO:
        text = f"chlo.{_IN_CHLO[op]} {names(args)} : {', '.join(arg.type for arg in args)} -> {first.type}"
        return writer.add(text, first.dtype, first.sizes)
    if op not in _NAMES:
        raise InputError(f"StableHLO has no '{op}'; choose another --target")
    if op in ("trunc_div", "trunc_mod") and not ((divisor := constant_in(node.args[1])) and divisor.value):
        # A processor traps on a divisor of 0, even in an arm that is not taken.
        zero, one = (writer.constant(const(value, first.dtype), first.sizes) for value in (0, 1))
        args = [first, writer.select(compared(writer, "eq", args[1], zero), one, args[1])]
    return writer.alike(name_of(op, node.dtype), *args)


def compared(writer: Writer, op: str, left: Value, right: Value) -> Value:
    text = f"stablehlo.compare {op.upper()}, {left.name}, {right.name}, {_COMPARED_AS[left.dtype.kind]}"
    return writer.typed(text, [left, right], BOOL, left.sizes)
