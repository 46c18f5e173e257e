"""Values that count only where their guards hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.conditions import TRUE, guarded
from tc_onnx.lang.faults import may_stop
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, const
from tc_onnx.lang.traverse import walk

Extents = Mapping[Var, Expr]


@dataclass(frozen=True)
class Term:
    """Where a guard fails the term is 0, and neither later guards nor the value are evaluated.

    That is not the same as a factor of 0, which would leave a NaN a NaN and a stray read a fault.
    """

    guards: tuple[Expr, ...]
    value: Expr

    def where(self, *guards: Expr) -> Term:
        return Term((*self.guards, *guards), self.value)

    def map(self, convert: Callable[[Expr], Expr]) -> Term:
        guards = dict.fromkeys(map(convert, self.guards))
        return Term(tuple(guard for guard in guards if guard is not TRUE), convert(self.value))

    def expr(self, simplify: Simplifier) -> Expr:
        levels: list[Expr] = []
        for guard in self.guards:
            levels.append(call("and", levels.pop(), guard) if levels and not can_fault(guard, simplify) else guard)
        return guarded(levels, self.value, const(0, self.value.dtype))


def can_fault(expr: Expr, simplify: Simplifier) -> bool:
    """Whether evaluating it might stop a kernel. Only an outermost choice is credited for its condition."""
    match expr:
        case Call("select", (condition, chosen, Const())):
            return can_fault(condition, simplify) or can_fault(chosen, simplify.assuming(condition, True))
    return any(may_stop(node, simplify) for node in walk(expr))
