"""Arithmetic on subscripts and extents, which leaves out the steps that do nothing."""

import operator
from collections.abc import Callable

from tc_onnx.lang.ir import Const, Expr, call, index

ZERO, ONE = index(0), index(1)

_FOLDED: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "min": min,
    "max": max,
}


def plus(a: Expr, b: Expr) -> Expr:
    return a if b is ZERO else b if a is ZERO else _folded("add", a, b)


def minus(a: Expr, b: Expr) -> Expr:
    return a if b is ZERO else _folded("sub", a, b)


def times(a: Expr, b: Expr) -> Expr:
    return a if b is ONE else b if a is ONE else _folded("mul", a, b)


def least(a: Expr, b: Expr) -> Expr:
    return a if a is b else _folded("min", a, b)


def most(a: Expr, b: Expr) -> Expr:
    return a if a is b else _folded("max", a, b)


def steps_between(start: Expr, stop: Expr, step: Expr) -> Expr:
    """`len(range(start, stop, step))`, or a negative number where that is 0. Only a literal step may be negative."""
    if isinstance(step, Const) and step.value < 0:
        start, stop, step = stop, start, index(-step.value)
    span = minus(stop, start)
    return span if step is ONE else _folded("div", plus(span, minus(step, ONE)), step)


def _folded(op: str, a: Expr, b: Expr) -> Expr:
    if isinstance(a, Const) and isinstance(b, Const):
        return index(_FOLDED[op](a.value, b.value))
    return call(op, a, b)
