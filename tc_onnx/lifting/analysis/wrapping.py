"""Whether an integer of fewer bits than an index, or one with no sign, still equals the index that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Call, Expr, call, index
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.analysis.induction import Level
from tc_onnx.lifting.integers import FALSE, Index, as_index, both, either, indices_in, negation, settled, simplified
from tc_onnx.lifting.polyhedra import Points

_LARGEST_SIZE = 1 << 28  # up to which an unsigned value must be proved not to wrap


@dataclass(frozen=True)
class Place:
    """Inside these loops, where those conditions hold."""

    levels: Sequence[Level]
    conditions: Sequence[Expr]

    def fits(self, value: Expr) -> bool:
        """A signed integer is taken to if it could be counting. An unsigned one may well be meant to wrap."""
        if (whole := as_index(value)) is None or whole is value:
            return True
        if value.dtype.kind == "i":
            return not any(is_call(node, "mul") and all(map(indices_in, node.operands)) for node in walk(whole))
        return self._is_within(whole, 0, _power(value.dtype.bits))

    def settled(self, node: Expr) -> Expr:
        """The unsigned test `i - first < count` becomes `i >= first && i - first < count`."""
        if isinstance(node, Call) and node.op in COMPARISONS and node.args[0].dtype.kind == "u":
            half = _power(node.args[0].dtype.bits - 1)
            wholes = [x for x in map(as_index, node.args) if x is not None and self._is_within(x, -half, half)]
            if len(wholes) == 2:
                a, b = (FALSE if self._is_within(x, 0, half) else simplified(x < 0) for x in wholes)
                is_reversed = either(both(a, negation(b)), both(negation(a), b))
                plain, reverse = (simplified(call(node.op, *pair)) for pair in (wholes, wholes[::-1]))
                return either(both(negation(is_reversed), plain), both(is_reversed, reverse))
        return settled(node, self.fits)

    def overflows(self, whole: Expr, dtype: DType) -> Points:
        """The sizes at which the index leaves that type's range."""
        low, high = dtype.limits
        return (self._points & Points.where(either(whole < low, whole >= high + 1))).image({})

    @cached_property
    def _ends(self) -> list[Expr]:
        return [end for each in self.levels for end in each.limits]

    @cached_property
    def _points(self) -> Points:
        return Points.where(*self._ends, *self.conditions)

    def _is_within(self, whole: Expr, start: int, stop: int) -> bool:
        sizes = {size for expr in (whole, *self._ends) for size in expr.variables if not isinstance(size, Index)}
        points = self._points & Points.within(dict.fromkeys(sizes, index(_LARGEST_SIZE)))
        return points.implies(whole >= start) and points.implies(whole < stop)


def _power(bits: int) -> int:
    """Of two, as far as an index goes."""
    return 1 << min(bits, 62)
