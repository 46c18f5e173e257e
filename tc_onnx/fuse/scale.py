"""How large open extents are taken to be when fusion weighs a choice. Results never depend on it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from tc_onnx.lang.ir import Comprehension, Expr, Statement
from tc_onnx.lang.transform import value_of

_UNSTATED = 128  # stands in for a size that nobody has given
_GROWTH = 64


class Scale:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes
        self._values: dict[Expr, int] = {}

    def size(self, extents: Iterable[Expr]) -> int:
        return math.prod(map(self.value, extents))

    def points(self, statement: Statement) -> int:
        return self.size(statement.extents.values())

    def value(self, extent: Expr) -> int:
        if extent not in self._values:
            self._values[extent] = max(1, value_of(extent, self.sizes))
        return self._values[extent]

    @cached_property
    def grown(self) -> "Scale":
        """Far larger sizes, which a kernel may meet although it was not tuned for them."""
        return Scale({name: max(size, 1) * _GROWTH for name, size in self.sizes.items()})


def scales(comprehension: Comprehension, points: Sequence[Mapping[str, int]]) -> list[Scale]:
    """One for each point, and at least one."""
    names = [variable.name for variable in comprehension.size_variables]
    return [Scale({name: point.get(name, _UNSTATED) for name in names}) for point in points or [{}]]
