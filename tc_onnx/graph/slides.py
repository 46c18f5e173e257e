"""The geometry of a convolution's or a pool's window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tc_onnx.graph.node_view import NodeView
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Expr, call, index


@dataclass(frozen=True)
class Slide:
    """How a window moves along one dimension."""

    size: Expr  # of the input
    taps: int
    stride: int
    dilation: int
    before: Expr  # padding
    after: Expr

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def room(self) -> Expr:
        """How far the window can move."""
        return self.before + self.size + self.after - self.reach

    @property
    def covered(self) -> Expr:
        """For a transposed convolution: the length that its windows write to, less the padding."""
        return (self.size - 1) * self.stride + self.reach - self.before - self.after

    def padded(self, total: Expr, *, pads_more_before: bool) -> Slide:
        less, more = map(Simplifier(), (call("max", total, 0) // 2, (total + 1) // 2))
        return replace(self, before=more, after=less) if pads_more_before else replace(self, before=less, after=more)

    def position(self, place: Expr, tap: Expr | int) -> Expr:
        return place * self.stride + index(tap) * self.dilation - self.before

    def count(self, place: Expr, *, with_padding: bool) -> Expr:
        """The taps that fall on the input. With `ceil_mode`, some may even lie beyond the padding."""
        start, stop = (0 - self.before, self.size + self.after) if with_padding else (index(0), self.size)
        first, end = ((edge - self.position(place, 0) + (self.dilation - 1)) // self.dilation for edge in (start, stop))
        return call("min", end, self.taps) - call("max", first, 0)


def slides(node: NodeView, taps: Sequence[int]) -> list[Slide]:
    """With the padding that the node spells out."""
    rank, pads = len(taps), node.expressions("pads")
    strides, dilations = (node.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads = pads if node.attribute("auto_pad") == "NOTSET" and pads else [index(0)] * (2 * rank)
    return list(map(Slide, node.shape()[2:], taps, strides, dilations, pads[:rank], pads[rank:]))
