"""The C spelling of loop IR expressions."""

import math
from collections.abc import Mapping

import numpy as np

from tc_onnx.errors import InternalError
from tc_onnx.kernels.loops import Buffer, Load
from tc_onnx.lang.dtypes import BOOL, FLOAT, INDEX, INT32, DType
from tc_onnx.lang.ir import Call, Const, Expr, Var
from tc_onnx.lang.operators import OPERATORS, Kind

_UNARY, _ATOM = 10, 11
# Levels that C programmers do not know by heart are 0, so that their operands get parentheses.
_INFIX = {
    "mul": ("*", 9), "div": ("/", 9), "trunc_div": ("/", 9), "trunc_mod": ("%", 9), "add": ("+", 8), "sub": ("-", 8),
    "lt": ("<", 7), "le": ("<=", 7), "gt": (">", 7), "ge": (">=", 7), "eq": ("==", 6), "ne": ("!=", 6),
    "and": ("&&", 0), "or": ("||", 0), "bit_and": ("&", 0), "bit_or": ("|", 0), "bit_xor": ("^", 0),
    "shift_left": ("<<", 0), "shift_right": (">>", 0),
}  # fmt: skip
_PREFIX = {"neg": "-", "not": "!", "bit_not": "~"}


def c_type(dtype: DType) -> str:
    if dtype.lanes > 1:
        return "tc_floats" if dtype.is_float else "tc_ints"
    if dtype.is_narrow:
        return "uint16_t"
    return "_Bool" if dtype == BOOL else dtype.name if dtype.is_float else f"{dtype.name}_t"


class Speller:
    """Spells expressions. `names` holds the C names of buffers and sizes; other variables have safe ones."""

    def __init__(self, names: Mapping[Buffer | Var, str]) -> None:
        self.names = names

    def __call__(self, expr: Expr, at_least: int = 0) -> str:
        text, level = self._spell(expr)
        return text if level >= at_least else f"({text})"

    def element(self, buffer: Buffer, offset: Expr) -> str:
        return f"{self.names[buffer]}[{self(offset)}]"

    def _spell(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case Const():
                return _literal(expr), _UNARY
            case Var():
                return self.names.get(expr, expr.name), _ATOM
            case Load(buffer, offset):
                element = self.element(buffer, offset)
                return f"tc_load(&{element})" if expr.dtype.lanes > 1 else element, _ATOM
            case Call(op, (left, right)) if op in _INFIX:
                symbol, level = _INFIX[op]
                first, second = self(left, level or _UNARY), self(right, level + 1 if level else _UNARY)
                if isinstance(left, Const) and (isinstance(right, Const) or op.startswith("shift")):
                    first = f"({c_type(left.dtype)}){first}"  # or else C would work in `int`
                return f"{first} {symbol} {second}", level
            case Call(op, (operand,)) if op in _PREFIX:
                return _PREFIX[op] + self(operand, _ATOM), _UNARY
        assert isinstance(expr, Call)
        return self._vector(expr) if expr.dtype.lanes > 1 else self._scalar(expr)

    def _vector(self, expr: Call) -> tuple[str, int]:
        args = ", ".join(map(self, expr.args))
        match expr.op:
            case "vector":
                return f"({c_type(expr.dtype)}){{{args}}}", _ATOM
            case "bitcast":
                return f"({c_type(expr.dtype)}){self(expr.args[0], _UNARY)}", _UNARY
            case "cast":
                return f"__builtin_convertvector({args}, {c_type(expr.dtype)})", _ATOM
        return f"tc_{expr.op}{'' if expr.dtype.is_float else '_int'}({args})", _ATOM

    def _scalar(self, expr: Call) -> tuple[str, int]:
        args = [self(arg, 8) for arg in expr.args]
        match expr.op, args:
            case "cast", [value] if expr.dtype.is_narrow:
                return f"tc_to_{expr.dtype}({value})", _ATOM
            case "cast", [value] if expr.args[0].dtype.is_narrow:
                return f"tc_from_{expr.args[0].dtype}({value})", _ATOM
            case "cast", _:
                return f"({c_type(expr.dtype)}){self(expr.args[0], _UNARY)}", _UNARY
            case "lane", [_, lane]:
                return f"{self(expr.args[0], _ATOM)}[{lane}]", _ATOM
            case "blend", [condition, chosen, otherwise]:
                return f"({c_type(expr.dtype)})({condition} ? {chosen} : {otherwise})", _UNARY
            case "min" | "max", [a, b]:
                keeps_nan = f" || {a} != {a}" if expr.dtype.is_float else ""
                return f"{a} {'<' if expr.op == 'min' else '>'} {b}{keeps_nan} ? {a} : {b}", 0
            case "abs", [a] if not expr.dtype.is_float:
                return f"{a} < 0 ? -({a}) : {a}", 0
        name = {"abs": "fabs"}.get(expr.op, expr.op)
        if name not in OPERATORS or OPERATORS[name][0] is not Kind.REAL:
            raise InternalError(f"'{expr.op}' on {expr.dtype} has no spelling in C")
        return f"__builtin_{name}{'f' if expr.dtype == FLOAT else ''}({', '.join(args)})", _ATOM


def _literal(literal: Const) -> str:
    value, dtype = literal.value, literal.dtype
    if dtype.is_narrow:
        return f"{int(np.array(value, dtype.numpy).view(np.uint16)):#06x}"
    if dtype.is_float:
        suffix = "f" if dtype == FLOAT else ""
        if math.isnan(value):
            return f'__builtin_nan{suffix}("")'
        if math.isinf(value):
            return f"{'-' if value < 0 else ''}__builtin_inf{suffix}()"
        return f"{np.float32(value)!s}f" if dtype == FLOAT else repr(value)
    if dtype.kind == "u":
        return f"({c_type(dtype)}){value}u"
    if value == INDEX.limits[0]:
        return "INT64_MIN"
    return f"{value}LL" if abs(value) > INT32.limits[1] else str(int(value))
