"""The points at which an expression is computed, and arrays that have a dimension for each index that they use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.dtypes import BOOL, DType
from tc_onnx.lang.ir import Call, Expr, Read, Tensor, Var, call, const, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.targets.arrays import Array, Band, Map, Shape, spread, transposed, unclamped

TRUE: Expr = const(True, BOOL)
FALSE: Expr = const(False, BOOL)


class Labelled(NamedTuple):
    array: Array
    axes: tuple[Var, ...]


@dataclass(frozen=True)
class Grid:
    tensors: Mapping[Tensor, Array]
    sizes: Simplifier
    extents: Mapping[Var, Expr]
    # The indices that must have a value for what has been lowered to be well-formed: `X(0)` may not exist otherwise.
    relied_on: set[Var] = field(default_factory=set)

    @cached_property
    def simplify(self) -> Simplifier:
        return self._over(self.extents)

    def indices_in(self, *exprs: Expr) -> tuple[Var, ...]:
        return tuple(variable for variable in self.extents if any(variable in expr.variables for expr in exprs))

    def shape(self, axes: Iterable[Var]) -> Shape:
        return tuple(self.extents[axis] for axis in axes)

    def aligned(self, value: Labelled, axes: Sequence[Var]) -> Array:
        """With just these dimensions, among which are all of its own."""
        own = [axis for axis in axes if axis in value.axes]
        array = transposed(value.array, [value.axes.index(axis) for axis in own])
        return spread(array, [axes.index(axis) for axis in own], self.shape(axes))

    def common_axes(self, values: Sequence[Labelled]) -> tuple[Var, ...]:
        """Those of all the values, in the grid's order unless another saves transposing."""
        every = tuple(axis for axis in self.extents if any(axis in value.axes for value in values))
        orders = [axes for array, axes in values if len(axes) == len(every) and not isinstance(array, Band)]
        return orders[0] if orders and every not in orders else every

    def elementwise(self, op: str, dtype: DType, operands: Sequence[Labelled]) -> Labelled:
        axes = self.common_axes(operands)
        return Labelled(Map(dtype, self.shape(axes), op, tuple(self.aligned(each, axes) for each in operands)), axes)

    def is_inside(self, subscript: Expr, extent: Expr) -> bool:
        """Whether that is certain at all values of the subscript's own indices, even if another index has none."""
        simplify = self._over(self.indices_in(subscript))
        is_plain = isinstance(subscript, Var) and self.extents.get(subscript) is extent
        return is_plain or (not subscript.depends_on_data and simplify.within(subscript, unclamped(extent)))

    def is_harmless(self, expr: Expr) -> bool:
        """Whether it can be computed at all points, with no read leaving its tensor."""
        return _is_harmless(expr, self.simplify)

    def has_values(self, indices: Iterable[Var]) -> Expr:
        totals = (total for extent in self.shape(indices) for total in _least_of(self.sizes.linear(extent), self.sizes))
        kept: list[Expr] = []
        for condition in (self.sizes(_is_positive(total)) for total in totals):
            if self.sizes.assuming(all_of([TRUE, *kept]), True)(condition) is not TRUE:
                knowing = self.sizes.assuming(condition, True)
                kept = [*(other for other in kept if knowing(other) is not TRUE), condition]
        return self.sizes(all_of([TRUE, *kept]))

    def _over(self, indices: Iterable[Var]) -> Simplifier:
        return Simplifier({variable: Range(index(0), self.extents[variable]) for variable in indices}, self.sizes.facts)


def _is_harmless(expr: Expr, simplify: Simplifier) -> bool:
    for node in walk(expr, lambda node: node.operands[:1] if is_call(node, "select") else node.operands):
        match node:
            case Call("select", (condition, *arms)):
                knowing = (simplify.assuming(condition, holds) for holds in (True, False))
                if not all(map(_is_harmless, arms, knowing)):
                    return False
            case Read(tensor, subscripts):
                pairs = zip(subscripts, tensor.shape, strict=True)
                if any(s.depends_on_data or not simplify.within(s, unclamped(extent)) for s, extent in pairs):
                    return False
            case Call("checked"):
                return False
    return True


def _least_of(total: Linear, sizes: Simplifier) -> list[Linear]:
    """Sums that are all positive exactly where this one is, with fewer `min` and `max` in them."""
    for atom, k in total.terms.items():
        ends = [total.replace(atom, sizes.linear(end)) for end in atom.operands] if is_call(atom, "min", "max") else []
        hopeful = [end for end in ends if not sizes.is_not_negative(end * -1)]
        if is_call(atom, "min" if k > 0 else "max"):
            return [each for end in ends for each in _least_of(end, sizes)]
        if len(hopeful) == 1:
            return _least_of(hopeful[0], sizes)
    return [total]


def _is_positive(total: Linear) -> Expr:
    """`n > m + 1` for `n - m - 1`."""
    plus, minus = (Linear({atom: abs(k) for atom, k in total.terms.items() if k * sign > 0}) for sign in (1, -1))
    return call("gt", plus.expr(), (minus - total.constant).expr())
