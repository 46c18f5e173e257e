"""ONNX computes both arms of a choice at every point, so what an arm does where it is not taken must be harmless."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.conditions import TRUE, all_of
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Read, Var, call, cast, const, index, select
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.nodes.checks import is_inside, with_checks

OUT_OF_RANGE, DIVISION_BY_ZERO, MISFIT = FAULTS = (
    "an index is out of range",
    "an integer is divided by zero",
    "the shapes of the inputs do not fit the layer",
)


def fault(message: str, condition: Expr) -> Expr:
    """A 0 that stops the run if the condition holds at any point."""
    return Call(message, (condition,), INDEX)


def eager(value: Expr, extents: Mapping[Var, Expr]) -> Expr:
    """The same value, with the same faults, even if each part of it is computed at all points of its own indices.

    `i < N ? X(i) : 0` becomes `i < N ? X(max(min(i, N - 1), 0)) : 0`. If `X` is empty, that read needs a spare element.
    """
    simplify = Simplifier.over(extents)
    has_points = _Arm(Simplifier(), TRUE, TRUE, {})(all_positive(extents.values()))
    return _Arm(simplify, has_points, has_points, {})(with_checks(value, extents))


def all_positive(extents: Iterable[Expr]) -> Expr:
    return Simplifier()(all_of(call("gt", extent, 0) for extent in dict.fromkeys(extents)))


class _Arm:
    """Rewrites expressions whose values count only at the `active` points. Without any guard, that is `has_points`."""

    def __init__(self, simplify: Simplifier, has_points: Expr, active: Expr, done: dict[Expr, Expr]) -> None:
        self.simplify, self.has_points, self.active, self.done = simplify, has_points, active, done

    def __call__(self, expr: Expr) -> Expr:
        if expr not in self.done:
            self.done[expr] = self._rewritten(expr)
        return self.done[expr]

    def _rewritten(self, expr: Expr) -> Expr:
        match expr:
            case Call("select", (condition, chosen, otherwise)):
                holds = self(condition)
                return select(holds, self._where(holds)(chosen), self._where(call("not", holds))(otherwise))
            case Call("checked", (subscript, extent)):
                # A plain gather keeps its extent, so that its table needs no spare element, which would be a copy.
                is_plain = self.active is self.has_points and subscript.depends_on_data
                limit = self(extent) if is_plain else self._or_else(self(extent), 1)
                return call("checked", self._or_else(self(subscript), 0), limit)
            case Read(tensor, subscripts):
                return tensor(*map(self._subscript, subscripts, tensor.shape))
            case Call(op, (dividend, divisor)) if op in DIVISIONS and not expr.dtype.is_float:
                return self._divided(op, self(dividend), self(divisor))
        return expr.with_operands(list(map(self, expr.operands)))

    def _subscript(self, subscript: Expr, extent: Expr) -> Expr:
        safe = self(subscript)
        is_checked = is_call(subscript, "checked") and subscript.operands[1] is extent
        if is_checked or is_inside(safe, extent, self.simplify):
            return safe
        return call("max", call("min", safe, self(extent) - 1), 0)

    def _divided(self, op: str, dividend: Expr, divisor: Expr) -> Expr:
        """A processor traps on a divisor of 0, and on one of -1 under the lowest integer."""
        dtype = divisor.dtype
        if (isinstance(divisor, Const) and divisor.value > 0) or (dtype == INDEX and self._lowest(divisor) > 0):
            return call(op, dividend, divisor)
        traps = is_zero = call("eq", divisor, 0)
        if dtype.kind == "i" and not (dtype == INDEX and self._lowest(divisor) == 0):
            negates = call("eq", divisor, -1)
            traps = call("or", is_zero, negates)
            dividend = select(negates, call("neg", dividend), dividend)
        stop = fault(DIVISION_BY_ZERO, self._and(is_zero))
        return call(op, dividend, select(traps, const(1, dtype), divisor) + cast(stop, dtype))

    def _lowest(self, value: Expr) -> float:
        return self.simplify.bounds(value)[0]

    def _where(self, condition: Expr) -> _Arm:
        """What is rewritten by now is right wherever the arm is active too."""
        return _Arm(self.simplify, self.has_points, self._and(condition), dict(self.done))

    def _and(self, condition: Expr) -> Expr:
        return all_of([self.active, condition])

    def _or_else(self, value: Expr, otherwise: int) -> Expr:
        return value if self.active is TRUE else select(self.active, value, index(otherwise))
