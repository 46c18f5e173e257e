"""Finds the reductions in which each term goes to one element, so that they can run in time linear in their terms.

`H(Bin(i)) +=! X(i)` is the statement `H(b) +=! checked(Bin(i), B) == b ? X(i) : 0`, whose **key** for `b` is `Bin(i)`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations

from tc_onnx.lang.algebra import Simplifier, is_call, product, ravel, unravel
from tc_onnx.lang.conditions import all_of, conjuncts, guarded
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Reduction, Statement, Tensor, Var, call, identity, select
from tc_onnx.lang.traverse import substitute


@dataclass(frozen=True)
class Scatter:
    """At each point of `extents` where the guards hold, `value` is folded into the target's element at `place`."""

    statement: Statement
    keys: Mapping[Var, Expr]  # for some of the target's indices, which no key, guard or value uses
    guards: tuple[Expr, ...]  # each is evaluated only where those before it hold
    value: Expr

    @property
    def extents(self) -> dict[Var, Expr]:
        return {variable: extent for variable, extent in self.statement.extents.items() if variable not in self.keys}

    @property
    def place(self) -> tuple[Expr, ...]:
        return tuple(self.keys.get(variable, variable) for variable in self.statement.indices)

    @property
    def steering(self) -> frozenset[Var]:
        """The variables that decide whether a term counts, and where."""
        return frozenset().union(*(expr.variables for expr in (*self.guards, *self.keys.values())))

    def folding(self, target: Tensor, reduction: Reduction, value: Expr) -> Statement:
        """A statement that folds other terms into the same places of another tensor."""
        matches = [call("eq", key, variable) for variable, key in self.keys.items()]
        guards = [*self.guards, all_of(matches)] if matches else self.guards
        value = guarded(guards, value, identity(reduction, target.dtype))
        return replace(self.statement, target=target, reduction=reduction, value=value)


def as_scatter(statement: Statement) -> Scatter | None:
    if statement.reduction is None or not is_call(statement.value, "select"):
        return None
    nothing, value = identity(statement.reduction, statement.target.dtype), statement.value
    guards: list[Expr] = []
    while is_call(value, "select") and value.operands[2] is nothing:
        condition, value, _ = value.operands
        scatter, others = Scatter(statement, {}, tuple(guards), value), []
        for part in conjuncts(condition):
            if keyed := next(_with_key(scatter, part), None):
                scatter = keyed
            else:
                others.append(part)
        if scatter.keys:
            value = select(all_of(others), value, nothing) if others else value
            return replace(scatter, value=substitute(value, scatter.keys))
        guards.append(condition)
    return None


def _with_key(scatter: Scatter, condition: Expr) -> Iterator[Scatter]:
    """Each way to read the condition as `key == b`. Fusion may have split `b` into digits, as in `3 * g + h`."""
    if not is_call(condition, "eq") or condition.operands[0].dtype != INDEX:
        return
    statement, extents = scatter.statement, scatter.statement.extents
    for key, position in permutations(condition.operands):
        digits = [variable for variable in statement.indices if variable in position.variables]
        moves = key.depends_on_data or not key.variables.isdisjoint(dict(statement.reduced))
        in_use = scatter.steering | key.variables
        is_free = in_use.isdisjoint([*scatter.keys, *digits]) and scatter.keys.keys().isdisjoint(digits)
        if not (digits and moves and is_free):
            continue
        simplify, shape = Simplifier.over(extents), [extents[digit] for digit in digits]
        if simplify(ravel(digits, shape)) is simplify(position):
            count = product(shape)
            is_checked = is_call(key, "checked") and simplify(key.operands[1]) is simplify(count)
            inside = [] if is_checked or simplify.within(key, count) else [call("and", key >= 0, key < count)]
            keys = dict(zip(digits, unravel(key, shape), strict=True))
            yield replace(scatter, keys={**scatter.keys, **keys}, guards=(*scatter.guards, *inside))
