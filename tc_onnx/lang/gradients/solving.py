"""Turns a read around: from the points that read an element, to the element and the points that are left.

For `X(p + t)` and the element `x`, the equation `p + t == x` gives `p = x - t`, and only `t` is left to sum over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.gradients.terms import Extents, Term, can_fault
from tc_onnx.lang.ir import Const, Expr, Var, call, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.traverse import rewrite, substitute

Equation = tuple[Expr, Expr]  # only the left side has indices that are summed over


@dataclass(frozen=True)
class Sum:
    """For each value of `indices`, the term summed over `over`."""

    indices: Extents
    over: Extents
    term: Term
    is_scatter: bool  # whether a subscript could not be solved, and so tests each point against each element

    @property
    def simplify(self) -> Simplifier:
        return Simplifier.over({**self.indices, **self.over})


def by_element(term: Term, points: Extents, subscripts: Sequence[Expr], indices: Extents) -> Sum:
    """The sum of the term over the points at which the subscripts equal the indices."""
    solver = _Solver(indices, points)
    unsolved = solver.solve(list(zip(subscripts, indices, strict=True)))
    simplify = solver.simplify

    # The simplifier cannot tell that `2 * ((x - t) / 2) + t` is `x`, since that rests on a guard.
    elements = {} if unsolved else {s: x for s, x in zip(subscripts, indices, strict=True) if s.operands}

    def solved(expr: Expr) -> Expr:
        return simplify(substitute(rewrite(expr, lambda node: elements.get(node, node)), solver.values))

    term = Term((*solver.guards, *term.guards), term.value).map(solved)
    matches = []
    for left, right in unsolved:
        is_gather = left.depends_on_data and not term.guards
        key = call("checked", left, indices[right]) if is_gather and isinstance(right, Var) else left
        matches.append(solved(call("eq", key, right)))
    if matches:
        # Guards that follow the keys leave a scatter free to run in vectors.
        match = all_of(matches)
        term = term.where(match) if can_fault(match, simplify) else Term((match, *term.guards), term.value)
    over = {variable: extent for variable, extent in solver.summed.items() if extent is not index(1)}
    return Sum(indices, over, term.map(simplify), any(not match.variables.isdisjoint(over) for match in matches))


class _Solver:
    def __init__(self, indices: Extents, points: Extents) -> None:
        self.indices, self.summed = indices, dict(points)
        self.values: dict[Var, Expr] = {}  # of the indices that have been solved for
        self.guards: list[Expr] = []  # which keep those in their ranges

    @property
    def simplify(self) -> Simplifier:
        return Simplifier.over({**self.indices, **self.summed})

    def solve(self, equations: list[Equation]) -> list[Equation]:
        """Gives the equations that are left. Simple ones go first, since they may make the others simple."""
        for equation in sorted(equations, key=lambda equation: len(equation[0].variables)):
            if (simpler := self._simpler(*equation)) is not None:
                return self.solve([other for other in equations if other is not equation] + simpler)
        return equations

    def _simpler(self, left: Expr, right: Expr) -> list[Equation] | None:
        if left.depends_on_data:
            return None
        total = self.simplify.linear(substitute(left, self.values))
        moving = Linear({atom: k for atom, k in total.terms.items() if not atom.variables.isdisjoint(self.summed)})
        if not moving.terms:
            return None
        right -= (total - moving).expr()
        for rule in (self._quotient, self._leading_digit, self._longest_index):
            if (simpler := rule(moving, right)) is not None:
                return simpler
        return None

    def _quotient(self, left: Linear, right: Expr) -> list[Equation] | None:
        """`n / 8 == x` is `n - u == 8 * x`, for a new index `u` in 0:8."""
        if not is_call(quotient := left.expr(), "div"):
            return None
        dividend, divisor = quotient.operands
        inner = self.simplify.linear(dividend)
        if not self._is_size(self.simplify.linear(divisor)) or not inner.stride(self._longest(inner)):
            return None
        remainder = Var(f"#remainder{len(self.summed) + len(self.values)}", INDEX)
        self.summed[remainder] = divisor
        return [(dividend - remainder, right * divisor)]

    def _leading_digit(self, left: Linear, right: Expr) -> list[Equation] | None:
        """With `j` in 0:8, `8 * i + j == x` is `i = x / 8` and `j == x % 8`."""
        for variable in self.summed:
            step, rest = left.collect(variable)
            base, lower = step.expr(), rest.expr()
            is_digit = rest.terms and variable not in lower.variables and self._is_size(step)
            if is_digit and self.simplify.within(lower, base):
                self.guards.insert(0, base >= 1)
                self._bind(variable, right // base)
                return [(lower, right % base)]
        return None

    def _longest_index(self, left: Linear, right: Expr) -> list[Equation] | None:
        """`2 * p + t == x` is `p = (x - t) / 2`, where that divides evenly."""
        variable = self._longest(left)
        if not (step := left.stride(variable)):
            return None
        multiple = (right - left.collect(variable)[1].expr()) * (1 if step > 0 else -1)
        self.guards.append(call("eq", multiple % abs(step), 0))
        self._bind(variable, multiple // abs(step))
        return []

    def _longest(self, total: Linear) -> Var:
        """Among open extents the first wins, which makes it a window's place rather than its tap."""

        def length(variable: Var) -> float:
            return extent.value if isinstance(extent := self.summed[variable], Const) else math.inf

        return max(filter(total.expr().variables.__contains__, self.summed), key=length)

    def _is_size(self, total: Linear) -> bool:
        is_fixed = total.expr().variables.isdisjoint([*self.indices, *self.summed])
        return is_fixed and total != Linear() and self.simplify.is_not_negative(total)

    def _bind(self, variable: Var, value: Expr) -> None:
        self.guards += [value >= 0, value < self.summed.pop(variable)]
        self.values = {known: substitute(old, {variable: value}) for known, old in self.values.items()}
        self.values[variable] = value
