"""Integer expressions as sums of multiples of atoms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Expr, Var, call, const


@dataclass(frozen=True)
class Linear:
    """`constant + sum(coefficient * atom)`. An atom is anything but a sum, and a product has its factors sorted."""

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

    def times(self, other: Linear) -> Linear:
        """Multiplies out, so that a stride of `N` does not hide the steps of an index."""
        total = self * other.constant + Linear(other.terms) * self.constant
        for a, j in self.terms.items():
            total += Linear({monomial([*factors(a), *factors(b)]): j * k for b, k in other.terms.items()})
        return total

    def replace(self, atom: Expr, value: Linear) -> Linear:
        return self + (value - Linear({atom: 1})) * self.terms[atom]

    def collect(self, factor: Expr) -> tuple[Linear, Linear]:
        """`(multiple, rest)` such that `self == multiple * factor + rest`."""
        multiple, rest = Linear(), {}
        for atom, k in self.terms.items():
            if (others := without(atom, factor)) is None:
                rest[atom] = k
            else:
                multiple += _term(k, others)
        return multiple, Linear(rest, self.constant)

    def long_division(self, divisor: Linear) -> tuple[Linear, Linear]:
        """`(multiple, rest)` such that `self == multiple * divisor + rest`, dividing as polynomials do."""
        if not divisor.terms:
            return self.split(divisor.constant)
        lead = max(divisor.terms, key=lambda atom: (len(factors(atom)), [part.sort_key for part in factors(atom)]))
        for atom, k in self.terms.items():
            if k % divisor.terms[lead] == 0 and (others := without(atom, lead)) is not None:
                step = _term(k // divisor.terms[lead], others)
                multiple, rest = (self - step.times(divisor)).long_division(divisor)
                return multiple + step, rest
        return Linear(), self

    def exact_quotient(self, divisor: Linear) -> Linear | None:
        multiple, rest = self.long_division(divisor)
        return multiple if rest == Linear() else None

    @property
    def factors(self) -> list[Expr]:
        """Those of all its atoms, each once."""
        return list(dict.fromkeys(factor for atom in self.terms for factor in factors(atom)))

    def split(self, divisor: int) -> tuple[Linear, Linear]:
        """`(multiple, rest)` such that `self == multiple * divisor + rest`."""
        multiple = {atom: k // divisor for atom, k in self.terms.items() if k % divisor == 0}
        rest = {atom: k for atom, k in self.terms.items() if k % divisor}
        return Linear(multiple, self.constant // divisor), Linear(rest, self.constant % divisor)

    def count(self, matches: Callable[[Expr], bool]) -> int:
        return sum(map(matches, self.factors))

    def stride(self, variable: Var) -> int | None:
        """How much the sum grows with each step of `variable`, or None if that varies."""
        if any(atom is not variable and variable in atom.variables for atom in self.terms):
            return None
        return self.terms.get(variable, 0)

    def expr(self) -> Expr:
        """The sum spelled in one canonical way: additions first, and large steps before small ones."""

        def rank(term: tuple[Expr, int]) -> tuple[bool, int, tuple[Any, ...]]:
            atom, k = term
            return k < 0, -abs(k), atom.sort_key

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


def factors(atom: Expr) -> list[Expr]:
    """A product with data in it may wrap, so it is not taken apart."""
    if isinstance(atom, Call) and atom.op == "mul" and not atom.depends_on_data:
        return [factor for operand in atom.args for factor in factors(operand)]
    return [atom]


def monomial(parts: Sequence[Expr]) -> Expr:
    return reduce(lambda a, b: a * b, sorted(parts, key=lambda part: part.sort_key))


def without(atom: Expr, divisor: Expr) -> list[Expr] | None:
    """The factors that are left of an atom, if it has all those of the divisor."""
    left = factors(atom)
    for factor in factors(divisor):
        if factor not in left:
            return None
        left.remove(factor)
    return left


def _term(coefficient: int, parts: Sequence[Expr]) -> Linear:
    return Linear({monomial(parts): coefficient}) if parts else Linear({}, coefficient)
