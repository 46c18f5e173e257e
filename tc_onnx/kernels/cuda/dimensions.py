"""Several indices counted as one, and how memory is walked along them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tc_onnx.kernels.cuda.conditions import CoarseSimplifier
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.lang.algebra import Simplifier, address, is_call, product, unravel
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Var, call, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.traverse import substitute, walk

Point = dict[Var, Expr]

FAR = 32  # elements; from here on, a longer step costs no more
_PROBED_STEPS = 8


@dataclass(frozen=True)
class Dimension:
    """Indices that are flattened, row-major, into one side of a tile."""

    variables: tuple[Var, ...]
    extents: tuple[Expr, ...]

    @classmethod
    def of(cls, variables: Iterable[Var], extents: Mapping[Var, Expr]) -> "Dimension":
        variables = tuple(variables)
        return cls(variables, tuple(extents[variable] for variable in variables))

    def __bool__(self) -> bool:
        return bool(self.variables)

    @cached_property
    def extent(self) -> Expr:
        return product(self.extents)

    @cached_property
    def granule(self) -> int:
        """The longest run of positions that the extent's end never cuts."""
        return next(n for n in _lengths(WIDEST_ACCESS) if Simplifier()(self.extent % n) is index(0))

    def point(self, position: Expr) -> Point:
        return dict(zip(self.variables, unravel(position, self.extents), strict=True))

    def wrapped(self, position: Expr) -> Expr:
        """The position itself if it is inside, and otherwise one that is. Runs stay whole."""
        if isinstance(self.extent, Const):
            return position % self.extent
        last = call("max", self.extent // self.granule - 1, 0)
        return call("min", position // self.granule, last) * self.granule + position % self.granule


def stride(read: Read, variable: Var, extents: Mapping[Var, Expr]) -> int:
    """The elements between the first two values of an index, up to `FAR`."""
    first, second = (Simplifier.over(extents).linear(substitute(address(read), {variable: index(n)})) for n in (0, 1))
    return FAR if (second - first).terms else min(abs(second.constant - first.constant), FAR)


def gap(read: Read, variable: Var, extents: Mapping[Var, Expr]) -> float:
    """The same over a few steps, on average. A step off the index's end counts as far."""
    extent = extents[variable]
    steps = max(1, min(extent.value, _PROBED_STEPS)) if isinstance(extent, Const) else _PROBED_STEPS
    return (stride(read, variable, extents) * (steps - 1) + FAR) / steps


def longest_run(value: Expr, dimension: Dimension, extents: Mapping[Var, Expr], most: int) -> int:
    """How many neighbours can be read as one: their elements adjoin, aligned, and no condition parts them."""
    start = Var("", INDEX)
    for length in _lengths(min(most, dimension.granule)):
        simplify = CoarseSimplifier.over({**extents, start: Simplifier()(dimension.extent // length)})
        points = [dimension.point(start * length + n) for n in range(length)]
        if all(_is_one_access(node, points, simplify) for node in walk(value, _arms)):
            return length
    raise AssertionError("a run of one is always whole")


def _is_one_access(node: Expr, points: list[Point], simplify: Simplifier) -> bool:
    if isinstance(node, Read):
        first, *others = (simplify.linear(substitute(address(node), point)) for point in points)
        steps = [other - first for other in others]
        is_aligned = first.split(len(points))[1] == Linear()
        return steps == [Linear()] * len(others) or (
            is_aligned and steps == [Linear({}, n + 1) for n in range(len(others))]
        )
    if is_call(node, "select") and not node.operands[0].depends_on_data:
        return len({simplify(substitute(node.operands[0], point)) for point in points}) == 1
    return True


def _arms(node: Expr) -> tuple[Expr, ...]:
    return () if isinstance(node, Read) else node.operands


def _lengths(most: int) -> list[int]:
    return [1 << n for n in reversed(range(most.bit_length()))]
