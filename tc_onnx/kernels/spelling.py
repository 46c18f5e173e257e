"""The spelling of loop IR that C and CUDA C++ have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tc_onnx.errors import InternalError
from tc_onnx.kernels.loops import Assign, Buffer, Comment, Counter, Declare, For, If, Load, Local, Step, Store
from tc_onnx.lang.dtypes import FLOAT, INDEX, INT32, DType
from tc_onnx.lang.ir import Call, Const, Expr, Var
from tc_onnx.lang.operators import OPERATORS, Kind

Spelled = tuple[str, int]  # with its level of precedence

UNARY, ATOM = 10, 11
# Levels that C programmers do not know by heart are 0, so that their operands get parentheses.
_INFIX = {
    "mul": ("*", 9), "div": ("/", 9), "trunc_div": ("/", 9), "trunc_mod": ("%", 9), "add": ("+", 8), "sub": ("-", 8),
    "lt": ("<", 7), "le": ("<=", 7), "gt": (">", 7), "ge": (">=", 7), "eq": ("==", 6), "ne": ("!=", 6),
    "and": ("&&", 0), "or": ("||", 0), "bit_and": ("&", 0), "bit_or": ("|", 0), "bit_xor": ("^", 0),
    "shift_left": ("<<", 0), "shift_right": (">>", 0),
}  # fmt: skip
_PREFIX = {"neg": "-", "not": "!", "bit_not": "~"}


class Speller(ABC):
    """A target handles its own expressions and steps in `spell` and `step`, and leaves the rest to these."""

    math_prefix = ""

    def __call__(self, expr: Expr, at_least: int = 0) -> str:
        text, level = self.spell(expr)
        return text if level >= at_least else f"({text})"

    @abstractmethod
    def type(self, dtype: DType) -> str: ...

    @abstractmethod
    def non_finite(self, name: str, dtype: DType) -> str:
        """`nan` or `inf`."""

    def name(self, named: Buffer | Var) -> str:
        """Generated names end in a digit, so an underscore keeps the user's apart from them and from C's own."""
        return named.name if isinstance(named, Counter | Local) else f"{named.name}_"

    def element(self, buffer: Buffer, offset: Expr) -> str:
        return f"{self.name(buffer)}[{self(offset)}]"

    def arguments(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self, exprs))

    def spell(self, expr: Expr) -> Spelled:
        match expr:
            case Const():
                return self._literal(expr), UNARY
            case Var():
                return self.name(expr), ATOM
            case Load(buffer, offset):
                return self.element(buffer, offset), ATOM
            case Call(op, (left, right)) if op in _INFIX:
                symbol, level = _INFIX[op]
                first, second = self(left, level or UNARY), self(right, level + 1 if level else UNARY)
                if isinstance(left, Const) and (isinstance(right, Const) or op.startswith("shift")):
                    first = f"({self.type(left.dtype)}){first}"  # or else C would work in `int`
                return f"{first} {symbol} {second}", level
            case Call(op, (operand,)) if op in _PREFIX:
                return _PREFIX[op] + self(operand, ATOM), UNARY
            case Call("cast", (value,)) if expr.dtype.is_narrow:
                return f"tc_to_{expr.dtype}({self(value)})", ATOM
            case Call("cast", (value,)) if value.dtype.is_narrow:
                return f"tc_from_{value.dtype}({self(value)})", ATOM
            case Call("cast", (value,)):
                return f"({self.type(expr.dtype)}){self(value, UNARY)}", UNARY
            case Call("blend", args):
                return "({})({} ? {} : {})".format(self.type(expr.dtype), *(self(arg, 8) for arg in args)), UNARY
        assert isinstance(expr, Call)
        name = {"abs": "fabs"}.get(expr.op, expr.op)
        if name not in OPERATORS or OPERATORS[name][0] not in (Kind.REAL, Kind.SPECIAL):
            raise InternalError(f"'{expr.op}' on {expr.dtype} has no spelling in C")
        return f"{self.math_prefix}{name}{'f' * (expr.dtype == FLOAT)}({self.arguments(expr.args)})", ATOM

    def steps(self, steps: Sequence[Step]) -> list[str]:
        return [line for step in steps for line in self.step(step)]

    def step(self, step: Step) -> Iterator[str]:
        match step:
            case Declare(variable, value):
                yield f"{self.type(variable.dtype)} {self(variable)}{f' = {self(value)}' if value else ''};"
            case Assign(variable, value):
                yield f"{self(variable)} = {self(value)};"
            case Store(buffer, offset, value):
                yield f"{self(Load(buffer, offset, value.dtype))} = {self(value)};"
            case For(variable, start, stop, body):
                name = self(variable)
                yield f"for ({self.type(variable.dtype)} {name} = {self(start)}; {self(variable < stop)}; {name}++) {{"
                yield from indented(self.steps(body))
                yield "}"
            case If(condition, body, otherwise):
                yield f"if ({self(condition)}) {{"
                yield from indented(self.steps(body))
                if otherwise:
                    yield "} else {"
                    yield from indented(self.steps(otherwise))
                yield "}"
            case Comment(text):
                yield f"// {text}"
            case _:
                raise InternalError(f"{step} has no spelling on this target")

    def _literal(self, literal: Const) -> str:
        value, dtype = literal.value, literal.dtype
        if dtype.is_narrow:
            return f"{int(np.array(value, dtype.numpy).view(np.uint16)):#06x}"
        if dtype.is_float:
            if not math.isfinite(value):
                return ("-" if value < 0 else "") + self.non_finite(str(abs(value)), dtype)
            return f"{np.float32(value)!s}f" if dtype == FLOAT else repr(value)
        if dtype.kind == "u":
            return f"({self.type(dtype)}){value}u"
        if value == INDEX.limits[0]:
            return f"({value + 1}LL - 1)"
        return f"{value}LL" if abs(value) > INT32.limits[1] else str(int(value))


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)


def commented(text: str) -> list[str]:
    return [f"// {line}" for line in text.splitlines()]
