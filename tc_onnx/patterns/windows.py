"""Convolutions and pools: operators that slide a window over the dimensions after the batch and the channel."""

import math
from collections.abc import Sequence

from tc_onnx.graph.slides import Slide, slides
from tc_onnx.lang.algebra import Simplifier, ceil_div, product, ravel, unravel
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.ir import Expr, Tensor, call, cast, const, identity, index, number, select
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused
from tc_onnx.patterns.reductions import power, root

_FIRST_OPSET_WITH_TRANSPOSED_PADDING_AS_IN_CONV = 11
_FIRST_OPSET_WITH_DILATED_AVERAGES = 19


def _centred(slide: Slide, *, pads_more_before: bool) -> Slide:
    """With just enough padding for a window at every stride of the input."""
    missing = Simplifier()(slide.reach - 1 - (slide.size - 1) % slide.stride)
    # Here ONNX Runtime places the windows otherwise than ONNX.
    if slide.reach > slide.taps or Simplifier().bounds(missing)[0] < -1:
        raise Refused("it pads automatically, with a dilation or with a stride much longer than its window")
    return slide.padded(missing, pads_more_before=pads_more_before)


def _source(slide: Slide, position: Expr, turn: Expr) -> tuple[Expr, Expr, Expr]:
    """For a transposed convolution: a place and a tap that may write to `position`, and whether they do."""
    shifted = position + slide.before
    if slide.dilation == 1:
        place, tap = shifted // slide.stride - turn, shifted % slide.stride + turn * slide.stride
        lands = tap < slide.taps
    else:
        place, tap = (shifted - turn * slide.dilation) // slide.stride, turn
        lands = call("eq", (shifted - turn * slide.dilation) % slide.stride, 0)
    return place, tap, all_of([lands, place >= 0, place < slide.size])


def _turns(slide: Slide) -> Expr:
    """How many sources a position may have. Without a dilation, only one tap in each stride can land on it."""
    return index(-(-slide.taps // slide.stride) if slide.dilation == 1 else slide.taps)


def _on_data(moves: Sequence[Slide], positions: Point) -> Expr:
    return all_of(holds for p, move in zip(positions, moves, strict=True) for holds in (p >= 0, p < move.size))


class _Window:
    def __init__(self, op: Operator, taps: Sequence[int]) -> None:
        op.settled_by_output("ceil_mode")
        self.shape, self.slides = list(map(index, taps)), slides(op, taps)
        if (mode := op.attribute("auto_pad")).startswith("SAME"):
            self.slides = [_centred(slide, pads_more_before=mode == "SAME_LOWER") for slide in self.slides]

    def positions(self, place: Point, tap: Point) -> list[Expr]:
        return [slide.position(*at) for slide, *at in zip(self.slides, place, tap, strict=True)]

    def covers(self, positions: Point) -> Expr:
        """Whether there is data at a point, and not padding."""
        return _on_data(self.slides, positions)

    def read(self, x: Tensor, plane: Point, place: Point, tap: Point, filler: Expr) -> Expr:
        """One tap of the window at `place`, in the plane of one batch and channel."""
        positions = self.positions(place, tap)
        return select(self.covers(positions), x(*plane, *positions), filler)


def _conv(op: Operator) -> None:
    """The group is an index of its own. Both operands use it, so it is a batch of the product."""
    x, weights, groups = op.input(0), op.input(1), op.attribute("group")
    op.settled_by_output("kernel_shape")
    window, (filters, depth, *_) = _Window(op, weights.sizes[2:]), weights.sizes
    op.require_equal([x.shape[1]], [index(groups * depth)])
    batch_size, _, *places = op.output().shape
    width = filters // groups

    def term(at: Point, along: Point) -> Expr:
        (batch, group, column, *place), (channel, *tap) = at, along
        element = window.read(x, [batch, group * depth + channel], place, tap, const(0, x.dtype))
        return element * weights(group * width + column, *along)

    _finish_conv(op, op.fold("add", [batch_size, index(groups), index(width), *places], weights.shape[1:], term))


def _conv_transpose(op: Operator) -> None:
    x, weights, groups = op.input(0), op.input(1), op.attribute("group")
    op.settled_by_output("kernel_shape")
    op.require_equal([x.shape[1]], [weights.shape[0]])
    moves = _transposed_slides(op, weights.sizes[2:])
    is_even = all(move.dilation == 1 and move.taps % move.stride == 0 for move in moves)
    (_by_phases if is_even else _by_shares)(op, moves, [x.shape[0], index(groups), weights.shape[1]])


def _by_phases(op: Operator, moves: Sequence[Slide], planes: Sequence[Expr]) -> None:
    """The results at each offset within a stride are a plain convolution, with every stride-th tap."""
    x, weights, depth = op.input(0), op.input(1), op.input(1).sizes[0] // number(planes[1])
    turns = [move.taps // move.stride for move in moves]
    lengths = [
        ceil_div(size + move.before, move.stride) for size, move in zip(op.output().shape[2:], moves, strict=True)
    ]
    shape = [*planes, *(n for length, move in zip(lengths, moves, strict=True) for n in (length, index(move.stride)))]

    def term(at: Point, along: Point) -> Expr:
        batch, group, column, *rest = at
        channel = group * depth + along[0]
        back = [count - 1 - turn for count, turn in zip(turns, along[1:], strict=True)]
        place = [own - steps for own, steps in zip(rest[::2], back, strict=True)]
        tap = [phase + steps * move.stride for phase, steps, move in zip(rest[1::2], back, moves, strict=True)]
        inside = _on_data(moves, place)
        return select(inside, x(batch, channel, *place), const(0, x.dtype)) * weights(channel, column, *tap)

    sums = op.fold("add", shape, [index(depth), *map(index, turns)], term)
    if op.has_input(2):
        unbiased, bias = sums, op.input(2)
        sums = op.map(shape, lambda at: unbiased(*at) + bias(at[1] * planes[2] + at[2]))

    def value(at: Point) -> Expr:
        shifted = [(place + move.before, move.stride) for place, move in zip(at[2:], moves, strict=True)]
        digits = [digit for place, stride in shifted for digit in (place // stride, place % stride)]
        return sums(at[0], at[1] // planes[2], at[1] % planes[2], *digits)

    op.result(value)


def _by_shares(op: Operator, moves: Sequence[Slide], planes: Sequence[Expr]) -> None:
    """A product gives what each tap of each place contributes, and then each result collects its share."""
    x, weights, depth = op.input(0), op.input(1), op.input(1).sizes[0] // number(planes[1])

    def term(at: Point, along: Point) -> Expr:
        batch, group, column, *rest = at
        channel, tap, place = group * depth + along[0], rest[: len(moves)], rest[len(moves) :]
        return x(batch, channel, *place) * weights(channel, column, *tap)

    parts = op.fold("add", [*planes, *weights.shape[2:], *x.shape[2:]], [index(depth)], term)

    def share(at: Point, turns: Point) -> Expr:
        place, tap, lands = zip(*map(_source, moves, at[3:], turns), strict=True)
        return select(all_of(lands), parts(*at[:3], *tap, *place), const(0, parts.dtype))

    _finish_conv(op, op.fold("add", [*planes, *op.output().shape[2:]], list(map(_turns, moves)), share))


def _transposed_slides(op: Operator, taps: Sequence[int]) -> list[Slide]:
    """Where the node asks for a size of output, the padding is what must be cut off to reach it."""
    spelled, mode = slides(op, taps), op.attribute("auto_pad")
    extras = op.attribute("output_padding") or [0] * len(taps)
    if not op.attribute("output_shape") and not mode.startswith("SAME"):
        return spelled

    def cut(slide: Slide, extra: int, wanted: Expr) -> Slide:
        excess = Simplifier()((slide.size - 1) * slide.stride + slide.reach + extra - wanted)
        is_disputed = number(excess) % 2 and op.opset < _FIRST_OPSET_WITH_TRANSPOSED_PADDING_AS_IN_CONV
        if is_disputed or number(excess) < (-1 if mode == "NOTSET" else 0):
            raise Refused("ONNX Runtime and ONNX disagree on its automatic padding")
        return slide.padded(excess, pads_more_before=mode != "SAME_UPPER")

    return list(map(cut, spelled, extras, op.output().shape[2:]))


def _finish_conv(op: Operator, grouped: Tensor) -> None:
    """Merges the groups, and adds the bias."""
    width = grouped.shape[2]

    def value(at: Point) -> Expr:
        batch, channel, *place = at
        total = grouped(batch, channel // width, channel % width, *place)
        return total + op.input(2)(channel) if op.has_input(2) else total

    op.result(value)


def _pool_window(op: Operator) -> _Window:
    """Refuses a window that may hold no data, or overhangs its padding at once. ONNX gives those no meaning."""
    window, bounds = _Window(op, op.attribute("kernel_shape")), Simplifier().bounds
    for slide in window.slides:
        may_step_over = slide.taps > 1 and slide.dilation > max(bounds(slide.size)[0], 1)
        if may_step_over or bounds(slide.room)[1] < 0:
            raise Refused("its window is too large for its input")
    return window


def _max_pool(op: Operator) -> None:
    x, window, shape = op.input(), _pool_window(op), op.output().shape
    lowest, order = identity("max", x.dtype), -1 if op.attribute("storage_order") else 1
    largest = op.fold("max", shape, window.shape, lambda at, tap: window.read(x, at[:2], at[2:], tap, lowest))
    if not op.has_output(1):
        op.result(lambda at: largest(*at))
        return

    def candidate(at: Point, tap: Point) -> Expr:
        positions, loser = window.positions(at[2:], tap), product(x.shape[2:])
        element = x(*at[:2], *positions)
        wins = call("or", call("eq", element, largest(*at)), call("ne", element, element))
        return select(window.covers(positions), select(wins, ravel(positions, x.shape[2:]), loser), loser)

    def address(at: Point) -> Expr:
        place = unravel(first(*at), x.shape[2:])
        return ravel([*at[:2], *place[::order]], [*x.shape[:2], *x.shape[2:][::order]])

    first = op.fold("min", shape, window.shape, candidate)
    op.result(lambda at: largest(*at))
    op.result(address, 1)


def _lp_pool(op: Operator) -> None:
    x, window, order = op.input(), _pool_window(op), op.attribute("p")

    def term(at: Point, tap: Point) -> Expr:
        return power(window.read(x, at[:2], at[2:], tap, const(0, x.dtype)), order)

    total = op.fold("add", op.output().shape, window.shape, term)
    op.result(lambda at: root(total(*at), order))


def _average_pool(op: Operator) -> None:
    x, window = op.input(), _pool_window(op)
    with_padding, zero = bool(op.attribute("count_include_pad")), const(0, x.dtype)
    total = op.fold("add", op.output().shape, window.shape, lambda at, tap: window.read(x, at[:2], at[2:], tap, zero))

    # With open sizes a window may overhang its padding even without `ceil_mode`, and older opsets then count all of it.
    is_whole = with_padding and op.opset < _FIRST_OPSET_WITH_DILATED_AVERAGES and not op.attribute("ceil_mode")

    def value(at: Point) -> Expr:
        taps = [slide.count(p, with_padding=with_padding) for slide, p in zip(window.slides, at[2:], strict=True)]
        counts = window.shape if is_whole else taps
        return total(*at) / cast(math.prod(counts, start=index(1)), total.dtype)

    op.result(value)


PATTERNS: dict[str, Pattern] = {
    "AveragePool": _average_pool,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
}
