"""Does index arithmetic in 32 bits wherever its range allows, since a GPU emulates 64.

It adds these operators to the loop IR:

    wrapping_add(a, b)         arithmetic that may overflow, and then wraps; likewise for sub, mul, neg, abs, shift_left
    quotient(a, b), rest(a, b) division of numbers in 0:2^32, which is cheaper; by 0 it gives 0
"""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from tc_onnx.kernels.cuda.intervals import Intervals
from tc_onnx.kernels.loops import Counter, Load, Step
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX, INT32
from tc_onnx.lang.ir import Call, Const, Expr, Var, cast
from tc_onnx.lang.operators import COMPARISONS

_MAY_OVERFLOW = ("add", "sub", "mul", "neg", "abs", "shift_left")
_BOUNDED = ("add", "sub", "mul", "neg", "min", "max")
_UNSIGNED = {"trunc_div": "quotient", "trunc_mod": "rest"}


def narrow_indices(steps: Sequence[Step], sizes: Sequence[Var], simplify: Simplifier) -> list[Step]:
    bounds = Intervals(steps, sizes, simplify)
    done: dict[Expr, Expr] = {}

    def fits(expr: Expr) -> bool:
        low, high = bounds(expr)
        return INT32.limits[0] < low and high < INT32.limits[1]  # strictly, so that a loop can count past its end

    def is_unsigned(expr: Expr) -> bool:
        return expr.dtype == INDEX and bounds(expr)[0] >= 0 and bounds(expr)[1] < 1 << 32

    def narrowed(expr: Expr) -> Expr:
        if expr not in done:
            done[expr] = rewritten(expr, [narrowed(operand) for operand in expr.operands])
        return done[expr]

    def rewritten(expr: Expr, operands: list[Expr]) -> Expr:
        are_narrowed = all(
            old.dtype == INDEX and new.dtype == INT32 for old, new in zip(expr.operands, operands, strict=True)
        )
        match expr:
            case Const(value) if expr.dtype == INDEX and fits(expr):
                return Const(value, INT32)
            case Counter(name) if fits(expr):
                return Counter(name, INT32)
            case Var() if expr in sizes:
                return cast(expr, INT32)
            case Load() | Call("cast" | "lane" | "address"):
                return expr.with_operands(operands)
            case Call(op) if are_narrowed and (op in COMPARISONS or (op in _BOUNDED and fits(expr))):
                return Call(op, tuple(operands), expr.dtype if op in COMPARISONS else INT32)
            case Call(op, args) if op in _UNSIGNED and all(map(is_unsigned, args)) and fits(expr):
                return Call(_UNSIGNED[op], tuple(operands), INT32)
            case Call(op):
                widened = tuple(cast(new, old.dtype) for old, new in zip(expr.operands, operands, strict=True))
                return Call(
                    f"wrapping_{op}" if op in _MAY_OVERFLOW and not expr.dtype.is_float else op, widened, expr.dtype
                )
        return expr

    def within(part: Any) -> Any:
        if isinstance(part, Expr):
            return narrowed(part)
        if isinstance(part, list | tuple):
            return type(part)(map(within, part))
        if isinstance(part, Step):
            return replace(part, **{field.name: within(getattr(part, field.name)) for field in fields(part)})
        return part

    return [within(step) for step in steps]
