"""Bounds on a finished program's indices, given that a launch has fewer than 2^31 blocks and no larger size."""

import math
from collections.abc import Sequence

from tc_onnx.kernels.loops import Counter, Declare, For, If, Step
from tc_onnx.lang.algebra import Bounds, Simplifier
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Expr, Var

LARGEST_SIZE = (1 << 31) - 1

_ANY = (-math.inf, math.inf)


class Intervals:
    """The simplifier takes sizes to be unbounded. This follows each value from the step that computes it."""

    def __init__(self, steps: Sequence[Step], sizes: Sequence[Var], simplify: Simplifier) -> None:
        self.simplify = simplify
        self._known: dict[Expr, Bounds] = dict.fromkeys(sizes, (0, LARGEST_SIZE))
        if sizes:
            self._follow(steps)

    def __call__(self, expr: Expr) -> Bounds:
        if expr not in self._known:
            self._known[expr] = self._tightened(expr, self._from_operands(expr))
        return self._known[expr]

    def _follow(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Declare(Counter() as variable, Expr() as value):
                    self._known[variable] = self._tightened(variable, self(value))
                case For(variable, start, stop, body):
                    low = self(start)[0]
                    # Its first value must fit even if the loop is empty.
                    high = max(self(start)[1], self(stop)[1] - 1)
                    self._known[variable] = self._tightened(variable, (low, high))
                    self._follow(body)
                case If(_, body, otherwise):
                    self._follow([*body, *otherwise])

    def _tightened(self, expr: Expr, bounds: Bounds) -> Bounds:
        low, high = self.simplify.bounds(expr)
        may_wrap = bounds[0] < INDEX.limits[0] or bounds[1] > INDEX.limits[1]
        return (low, high) if may_wrap else (max(low, bounds[0]), min(high, bounds[1]))

    def _from_operands(self, expr: Expr) -> Bounds:
        if not isinstance(expr, Call) or any(operand.dtype != INDEX for operand in expr.args):
            return _ANY
        if expr.op == "block_index":
            return 0, LARGEST_SIZE - 1
        operands = [self(operand) for operand in expr.args]
        if len(operands) != 2 or not all(math.isfinite(end) for bounds in operands for end in bounds):
            return _ANY
        (a, b), (c, d) = operands
        match expr.op:
            case "add":
                return a + c, b + d
            case "sub":
                return a - d, b - c
            case "mul":
                return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
            case "min":
                return min(a, c), min(b, d)
            case "max":
                return max(a, c), max(b, d)
            case "trunc_div" if a >= 0 and c >= 0:
                return 0, b // max(c, 1)
            case "trunc_mod" if a >= 0 and c >= 0:
                return 0, min(b, max(d - 1, 0))
        return _ANY
