"""Where a tensor's elements lie in a buffer, and the lowering of reads to loads that cannot stray."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tc_onnx.kernels.loops import Buffer, Load
from tc_onnx.lang.algebra import Simplifier, ravel
from tc_onnx.lang.faults import always_evaluated, may_stop
from tc_onnx.lang.ir import Call, Expr, Read, Tensor, call
from tc_onnx.lang.traverse import walk

T = TypeVar("T")


@dataclass(frozen=True)
class Panels:
    """A layout that cuts one dimension into panels, each contiguous and `width` wide, the last one padded.

    `W(k, n)` with axis 1 lies at `(n / width, k, n % width)`. An `order` rearranges all but the last of those.
    """

    axis: int
    width: int
    order: tuple[int, ...] = ()  # of the dimensions; by default the panels come first

    def dimensions(self, rank: int) -> list[int]:
        return list(self.order) or sorted(range(rank), key=lambda dimension: dimension != self.axis)

    def arrange(self, dimensions: Sequence[T], panel: T, column: T) -> list[T]:
        return [*(panel if d == self.axis else dimensions[d] for d in self.dimensions(len(dimensions))), column]

    def packed_shape(self, shape: Sequence[int]) -> list[int]:
        return self.arrange(shape, math.ceil(shape[self.axis] / self.width), self.width)

    def pack(self, array: NDArray[Any], room: NDArray[Any] | None = None) -> NDArray[Any]:
        packed = np.empty(self.packed_shape(array.shape), array.dtype) if room is None else room
        order = self.dimensions(array.ndim)
        panels = np.moveaxis(packed, order.index(self.axis), 0)
        panels[-1:] = 0
        columns = array.transpose(sorted(order, key=lambda dimension: dimension == self.axis))
        for number, panel in enumerate(panels):
            part = columns[..., number * self.width : (number + 1) * self.width]
            panel[..., : part.shape[-1]] = part
        return packed


class Storage(Protocol):
    def element(self, subscripts: Sequence[Expr]) -> Load: ...


@dataclass(frozen=True)
class Layout:
    """A box of a tensor, stored row-major or in panels."""

    buffer: Buffer
    shape: tuple[Expr, ...]
    origin: tuple[Expr, ...] | None = None  # of the box, unless it is the whole tensor
    panels: Panels | None = None

    def element(self, subscripts: Sequence[Expr]) -> Load:
        if self.origin is not None:
            subscripts = [subscript - start for subscript, start in zip(subscripts, self.origin, strict=True)]
        if self.panels:
            column, width = subscripts[self.panels.axis], self.panels.width
            subscripts = self.panels.arrange(subscripts, column // width, column % width)
        return Load(self.buffer, ravel(subscripts, self.shape), self.buffer.dtype)


def lower_reads(
    value: Expr,
    layouts: Mapping[Tensor, Storage],
    simplify: Simplifier,
    prefers_branch: Callable[[Expr], bool] = lambda _: False,
) -> Expr:
    """Turns reads into loads, and checks at run time each subscript that cannot be proved in range.

    A choice becomes a `blend` where both arms are safe to evaluate everywhere, unless the target prefers a branch.
    """
    lowered: dict[Expr, Expr] = {}
    for node in walk(value, always_evaluated):
        match node:
            case Read(tensor, subscripts):
                safe = [
                    lowered[subscript]
                    if simplify.within(subscript, extent)
                    else call("checked", lowered[subscript], extent)
                    for subscript, extent in zip(subscripts, tensor.shape, strict=True)
                ]
                lowered[node] = layouts[tensor].element(safe)
            case Call("select", (condition, *arms)):
                parts = (part for arm in arms for part in walk(arm, lambda x: () if x in lowered else x.operands))
                can_fail = any(may_stop(part, simplify) for part in parts if part not in lowered)
                chosen, otherwise = (
                    lower_reads(
                        arm, layouts, simplify.assuming(condition, holds) if can_fail else simplify, prefers_branch
                    )
                    for arm, holds in zip(arms, (True, False), strict=True)
                )
                op = "select" if can_fail or prefers_branch(node) else "blend"
                lowered[node] = Call(op, (lowered[condition], chosen, otherwise), node.dtype)
            case _:
                lowered[node] = node.with_operands([lowered[operand] for operand in node.operands])
    return lowered[value]
