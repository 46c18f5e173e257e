"""The node for each operator that has one."""

from collections.abc import Sequence
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BOOL, INT64
from tc_onnx.lang.ir import Call
from tc_onnx.nodes.standard.eager import FAULTS
from tc_onnx.nodes.standard.writer import UINT64, Writer, carrier

_NAMESAKES = """add sub mul div mod neg abs min max pow exp log sqrt erf floor ceil and or not
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"""
_OPERATORS = {name: name.capitalize() for name in _NAMESAKES.split()} | {
    "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual", "eq": "Equal", "select": "Where",
    "trunc_div": "Div", "fmod": "Mod", "rint": "Round", "left": "BitShift", "right": "BitShift",
    "bit_and": "BitwiseAnd", "bit_or": "BitwiseOr", "bit_xor": "BitwiseXor",
}  # fmt: skip
_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "fmod": {"fmod": 1},
    "left": {"direction": "LEFT"},
    "right": {"direction": "RIGHT"},
}
# These would take the top bit of a uint64 for a sign.
_SIGNED = {"abs", "mod", "trunc_div", "left", "right", "lt", "le", "gt", "ge"}
_FIRST_OPSET_WITH_BITWISE = 18


def write_call(writer: Writer, expr: Call, operands: Sequence[str]) -> str:
    """The operands broadcast against each other. They and the result are in their carriers."""
    op, source, target = expr.op, expr.args[-1].dtype, expr.dtype
    if op in FAULTS:
        return writer.add("Gather", writer.constant([0]), writer.cast(operands[0], BOOL, INT64), label=op)
    if op == "cast":
        unsigned = [UINT64] if source == UINT64 and target.is_float else []
        return writer.cast(operands[0], carrier(source), *unsigned, target, carrier(target))
    if op not in _OPERATORS:
        raise InputError(f"the builtin '{op}' has no equivalent among ONNX's standard operators")
    if op.startswith("bit_") and writer.opset < _FIRST_OPSET_WITH_BITWISE:
        raise InputError(
            f"the builtin '{op}' needs opset {_FIRST_OPSET_WITH_BITWISE}, and the model's is {writer.opset}"
        )
    working = UINT64 if source == UINT64 and op in _SIGNED else carrier(source)
    inputs = (writer.cast(operand, carrier(source), working) for operand in operands)
    result = writer.add(_OPERATORS[op], *inputs, **_ATTRIBUTES.get(op, {}))
    return result if target == BOOL or op == "select" else writer.cast(result, working, target, carrier(target))
