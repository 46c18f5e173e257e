"""Convolutions and pools: operators that slide a window over the dimensions after the batch and the channel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from tc_onnx.lang.ir import Expr, Tensor, call, cast, const, identity, index, select
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused


@dataclass(frozen=True)
class _Slide:
    """How a window moves along one dimension."""

    size: int  # of the input
    taps: int
    stride: int
    dilation: int
    before: int  # padding
    after: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def centred(self, *, pads_more_before: bool) -> "_Slide":
        """With just enough padding for a window at every stride of the input."""
        missing = (self.size - 1) // self.stride * self.stride + self.reach - self.size
        if self.reach > self.taps or missing < -1:  # here ONNX Runtime places the windows otherwise than ONNX
            raise Refused("it pads automatically, with a dilation or with a stride much longer than its window")
        less, more = max(missing, 0) // 2, (missing + 1) // 2
        return replace(self, before=more, after=less) if pads_more_before else replace(self, before=less, after=more)

    def position(self, place: Expr, tap: Expr | int) -> Expr:
        return place * self.stride + index(tap) * self.dilation - self.before

    def count(self, place: Expr, *, with_padding: bool) -> Expr:
        """The taps that fall on the input. With `ceil_mode`, some may even lie beyond the padding."""
        start, stop = (-self.before, self.size + self.after) if with_padding else (0, self.size)
        first, end = ((edge - self.position(place, 0) + (self.dilation - 1)) // self.dilation for edge in (start, stop))
        return call("min", end, self.taps) - call("max", first, 0)


class _Window:
    def __init__(self, op: Operator, taps: Sequence[int]) -> None:
        op.settled_by_output("ceil_mode")
        rank, mode = len(taps), op.attribute("auto_pad")
        strides, dilations = (op.attribute(name) or [1] * rank for name in ("strides", "dilations"))
        pads = op.attribute("pads")
        pads = pads if pads and mode == "NOTSET" else [0] * (2 * rank)
        self.shape = list(map(index, taps))
        self.slides = list(map(_Slide, op.input().sizes[2:], taps, strides, dilations, pads[:rank], pads[rank:]))
        if mode.startswith("SAME"):
            self.slides = [slide.centred(pads_more_before=mode == "SAME_LOWER") for slide in self.slides]

    def read(self, x: Tensor, plane: Point, place: Point, tap: Point, filler: Expr) -> Expr:
        """One tap of the window at `place`, in the plane of one batch and channel."""
        positions = [slide.position(*at) for slide, *at in zip(self.slides, place, tap, strict=True)]
        bounds = [bound for p, size in zip(positions, x.shape[2:], strict=True) for bound in (p >= 0, p < size)]
        return select(reduce(partial(call, "and"), bounds), x(*plane, *positions), filler)


def _conv(op: Operator) -> None:
    """The group is an index of its own. Both operands use it, so it is a batch of the product."""
    x, weights, groups = op.input(0), op.input(1), op.attribute("group")
    op.settled_by_output("kernel_shape")
    window, (filters, depth, *_) = _Window(op, weights.sizes[2:]), weights.sizes
    batch_size, _, *places = op.output().shape
    width = filters // groups

    def term(at: Point, along: Point) -> Expr:
        (batch, group, column, *place), (channel, *tap) = at, along
        element = window.read(x, [batch, group * depth + channel], place, tap, const(0, x.dtype))
        return element * weights(group * width + column, *along)

    product = op.fold("add", [batch_size, index(groups), index(width), *places], weights.shape[1:], term)

    def value(at: Point) -> Expr:
        batch, channel, *place = at
        total = product(batch, channel // width, channel % width, *place)
        return total + op.input(2)(channel) if op.has_input(2) else total

    op.result(value)


def _pool_window(op: Operator) -> _Window:
    """Refuses a window that may hold no data, or overhangs its padding at once. ONNX gives those no meaning."""
    window = _Window(op, op.attribute("kernel_shape"))
    for slide in window.slides:
        if slide.reach > slide.before + slide.size + slide.after or (slide.taps > 1 and slide.dilation > slide.size):
            raise Refused("its window is too large for its input")
    return window


def _max_pool(op: Operator) -> None:
    x, window = op.input(), _pool_window(op)
    op.attribute("storage_order")  # matters only to the optional output
    lowest = identity("max", x.dtype)
    largest = op.fold(
        "max", op.output().shape, window.shape, lambda at, tap: window.read(x, at[:2], at[2:], tap, lowest)
    )
    op.result(lambda at: largest(*at))


def _average_pool(op: Operator) -> None:
    x, window = op.input(), _pool_window(op)
    with_padding, zero = bool(op.attribute("count_include_pad")), const(0, x.dtype)
    total = op.fold("add", op.output().shape, window.shape, lambda at, tap: window.read(x, at[:2], at[2:], tap, zero))

    def value(at: Point) -> Expr:
        counts = (slide.count(p, with_padding=with_padding) for slide, p in zip(window.slides, at[2:], strict=True))
        return total(*at) / cast(math.prod(counts, start=index(1)), total.dtype)

    op.result(value)


PATTERNS: dict[str, Pattern] = {"AveragePool": _average_pool, "Conv": _conv, "MaxPool": _max_pool}
