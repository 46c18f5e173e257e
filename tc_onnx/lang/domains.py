"""The points at which a statement runs, from its left side, its `where` clauses and its reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.expressions import Scope
from tc_onnx.lang.ir import Const, Expr, Var, call, index
from tc_onnx.lang.ranges import extent_to_hold, infer_ranges, stray_read
from tc_onnx.lang.syntax import Syntax, blame
from tc_onnx.lang.traverse import fresh_names, substitute


@dataclass(frozen=True)
class Domain:
    """As the IR has it, with every index running from 0."""

    indices: tuple[Var, ...]
    shape: tuple[Expr, ...]
    reduced: tuple[tuple[Var, Expr], ...]  # each with its extent
    shifts: Mapping[Var, Expr]  # what the reduced indices of the text stand for
    inside: tuple[Expr, ...]  # conditions that hold from where the ranges on the left start
    hit: Expr | None  # in a scatter, whether a term belongs to the element

    def shifted(self, value: Expr) -> Expr:
        return substitute(value, self.shifts)


class Frame:
    """All of a statement but its right side, for which it prepares the scope."""

    def __init__(self, scope: Scope, name: str, left: Sequence[Any], clauses: Sequence[Any]) -> None:
        self.scope, self.name, self.left = scope, name, left
        self.sizes = {variable for size in scope.values.values() for variable in size.variables}
        self.given: dict[Var, Range] = {}
        self.witnesses: list[Expr] = []
        not_indices = {*scope.tensors, *(str(clause.children[0]) for clause in clauses if clause.data == "let")}
        self.plain: dict[int, Var] = {}
        for axis, tree in enumerate(left):
            if tree.data == "name" and tree.children[0] not in not_indices:
                with blame(scope.source, tree):
                    self.plain[axis] = scope.declare_index(str(tree.children[0]))
        for clause in clauses:
            with blame(scope.source, clause):
                self._clause(clause.data, *clause.children)
        computed = (axis for axis in range(len(left)) if axis not in self.plain)
        self.scattered = {axis: scope.integer(left[axis], "a subscript") for axis in computed}

    def _clause(self, kind: str, first: Any, *others: Syntax) -> None:
        scope = self.scope
        if kind == "exists":
            self.witnesses.append(scope.expression(first))
        elif kind == "let":
            scope.define(str(first), scope.expression(others[1]))
        elif (variable := Var(str(first), INDEX)) in self.given:
            raise InputError(f"'{first}' has a range already; remove one of the two")
        else:
            if variable not in scope.indices:
                if first in scope.values or first in scope.tensors:
                    raise InputError(f"'{first}' is not an index, so it takes no range; choose another name")
                scope.declare_index(variable.name)
            start, stop = (scope.size(end, "a bound", self.sizes) for end in others)
            if isinstance(length := Simplifier()(stop - start), Const) and length.value < 0:
                raise InputError("this range ends before it starts; put the lower bound first")
            if variable in self.plain.values() and Simplifier().bounds(start)[1] < 0:
                raise InputError(f"'{first}' is on the left, so it cannot start below 0; shift the reads instead")
            self.given[variable] = Range(start, stop)

    def domain(
        self, value: Expr, folds_into: Callable[..., Expr] | None, stated_extent: Callable[[int], Expr | None]
    ) -> Domain:
        """A computed subscript on the left gets an index of its own, and a term counts where the two are equal."""
        scope = self.scope
        names = fresh_names("b", [*scope.values, *scope.tensors, self.name])
        indices = tuple(self.plain.get(axis) or Var(next(names), INDEX) for axis in range(len(self.left)))
        values = [value, *self.scattered.values(), *self.witnesses, *([folds_into(*indices)] if folds_into else [])]
        ranges = infer_ranges(scope.indices, self.given, values)
        self._refuse_strays(values, ranges)

        extents = {axis: stated_extent(axis) or self._extent(axis, ranges) for axis in self.scattered}
        shape = tuple(extents.get(axis) or ranges[variable].stop for axis, variable in enumerate(indices))
        if any(Simplifier().bounds(extent)[1] < 0 for extent in shape):
            raise InputError(f"'{self.name}' would have a negative extent; its ranges must end at 0 or later")
        hits = [call("eq", _checked(at, extents[axis]), indices[axis]) for axis, at in self.scattered.items()]
        # Those with a `where` range come first, in its order, so that printing and parsing agree.
        reduced = [variable for variable in dict.fromkeys([*self.given, *scope.indices]) if variable not in indices]
        starts = {variable: start for variable, (start, _) in ranges.items() if start is not index(0)}
        return Domain(
            indices,
            shape,
            reduced=tuple((variable, _length(ranges[variable])) for variable in reduced),
            shifts={variable: variable + starts[variable] for variable in reduced if variable in starts},
            inside=tuple(variable >= starts[variable] for variable in indices if variable in starts),
            hit=all_of(hits) if hits else None,
        )

    def _refuse_strays(self, values: Sequence[Expr], ranges: Mapping[Var, Range]) -> None:
        if read := stray_read(values, ranges):
            advice = "narrow the range with 'where', shift the subscript, or guard the read with '? :'"
            if place := self.scope.places.get(read):
                with blame(self.scope.source, place):
                    raise InputError(f"this reads outside '{place.children[0]}'; {advice}")
            raise InputError(f"this folds into elements that '{self.name}' does not have; narrow its ranges")

    def _extent(self, axis: int, ranges: Mapping[Var, Range]) -> Expr:
        """Of a scatter's target, where nothing but the subscript tells it."""
        subscript = self.scattered[axis]
        if is_call(subscript, "checked"):
            extent = subscript.operands[1]
            if not extent.depends_on_data and extent.variables <= self.sizes:
                return Simplifier()(extent)
        elif reach := extent_to_hold(subscript, ranges):
            return reach
        with blame(self.scope.source, self.left[axis]):
            raise InputError(
                f"the extent of '{self.name}' cannot be told from this subscript; write checked(..., B) around it, "
                f"declare the output as in '-> (float(B) {self.name})', or write '{self.name}' in an earlier statement"
            )


def _checked(subscript: Expr, extent: Expr) -> Expr:
    if is_call(subscript, "checked") and Simplifier()(subscript.operands[1]) is extent:
        subscript = subscript.operands[0]
    return call("checked", subscript, extent)


def _length(span: Range) -> Expr:
    """The end of a range from 0 is an extent as it stands, so that extents print and parse back."""
    return span.stop if span.start is index(0) else Simplifier()(call("max", span.stop - span.start, 0))
