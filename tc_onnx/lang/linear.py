"""Integer expressions as sums of multiples of atoms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Var, call, const


@dataclass(frozen=True)
class Linear:
    """`constant + sum(coefficient * atom)`. An atom is a variable, or anything that is not a sum."""

    terms: dict[Expr, int] = field(default_factory=dict)
    constant: int = 0

    def __add__(self, other: Linear | int) -> Linear:
        if isinstance(other, int):
            return Linear(self.terms, self.constant + other)
        terms = self.terms | {atom: self.terms.get(atom, 0) + k for atom, k in other.terms.items()}
        return Linear({atom: k for atom, k in terms.items() if k}, self.constant + other.constant)

    def __mul__(self, factor: int) -> Linear:
        return Linear({atom: k * factor for atom, k in self.terms.items() if factor}, self.constant * factor)

    def __sub__(self, other: Linear | int) -> Linear:
        return self + other * -1

    def replace(self, atom: Expr, value: Linear) -> Linear:
        return self + (value - Linear({atom: 1})) * self.terms[atom]

    def split(self, divisor: int) -> tuple[Linear, Linear]:
        """`(multiple, rest)` such that `self == multiple * divisor + rest`."""
        multiple = {atom: k // divisor for atom, k in self.terms.items() if k % divisor == 0}
        rest = {atom: k for atom, k in self.terms.items() if k % divisor}
        return Linear(multiple, self.constant // divisor), Linear(rest, self.constant % divisor)

    def count(self, matches: Callable[[Expr], bool]) -> int:
        return sum(map(matches, self.terms))

    def stride(self, variable: Var) -> int | None:
        """How much the sum grows with each step of `variable`, or None if that varies."""
        if any(atom is not variable and variable in atom.variables for atom in self.terms):
            return None
        return self.terms.get(variable, 0)

    def expr(self) -> Expr:
        """The sum spelled in one canonical way: additions first, and large steps before small ones."""

        def rank(term: tuple[Expr, int]) -> tuple[bool, int, str]:
            atom, k = term
            return k < 0, -abs(k), atom.name if isinstance(atom, Var) else ""

        parts = [
            (k, atom if abs(k) == 1 else const(abs(k), INDEX) * atom)
            for atom, k in sorted(self.terms.items(), key=rank)
        ]
        if self.constant or not parts:
            constant = (self.constant, const(abs(self.constant), INDEX))
            leads = self.constant > 0 and all(k < 0 for k, _ in parts)
            parts.insert(0 if leads else len(parts), constant)
        (sign, total), *others = parts
        total = call("neg", total) if sign < 0 else total
        for sign, part in others:
            total = total - part if sign < 0 else total + part
        return total
