"""Cutting an index's range into tiles, and a tile into blocks that fit the registers."""

from collections.abc import Iterator
from dataclasses import dataclass

from tc_onnx.kernels.builder import Builder
from tc_onnx.lang.ir import Const, Expr, call, index


@dataclass(frozen=True)
class Span:
    """The part of an index's range that one tile covers."""

    extent: Expr
    start: Expr
    size: Expr  # of a whole tile, which is a multiple of the register tile unless it is the extent
    count: Expr  # of this tile
    usual: int  # of a whole tile, at the sizes that the schedule is for


@dataclass(frozen=True)
class Block:
    start: Expr
    size: int
    count: Expr | None = None  # the steps that are real, if only the running kernel knows
    is_rare: bool = False  # whether only some sizes need it, so that its code had better be short
    stride: Expr | int = 1  # from each step to the next


def blocks(
    builder: Builder, span: Span, size: int, unit: int = 1, *, stem: str, halves: bool = True, spreads: bool = False
) -> Iterator[Block]:
    """Opens a loop over whole blocks, then places for the remainder.

    The remainder of a known extent is one smaller block. That of an open extent is a loop of single steps, or with
    `halves`, at most one block each of ..., 4, 2 and 1 units, and then a part of a unit.
    With `spreads`, a whole block takes a step from each of several strands of the span.
    The caller emits into the open scope, so it must run the generator to its end.
    """
    if builder.simplify.bounds(span.count)[1] >= size:
        with builder.loop(stem, span.count // size) as block:
            if spreads:
                yield Block(span.start + block, size, stride=span.count // size)
            else:
                yield Block(span.start + block * size, size)
    remainder = builder.simplify(span.extent % size)
    if remainder is index(0):
        return
    with builder.when(span.start + span.size >= span.extent):
        if isinstance(remainder, Const):
            yield Block(span.extent - remainder, remainder.value)
            return
        start = builder.let_index("whole", span.extent // size, span.extent + 1) * size
        if halves:
            yield from _halves(builder, span.extent, start, size // unit, unit)
        else:
            with builder.loop(stem, remainder) as step:
                yield Block(start + step, 1)


def _halves(builder: Builder, extent: Expr, start: Expr, most: int, unit: int) -> Iterator[Block]:
    """A block for each binary digit of the units that remain, which are fewer than `most`."""
    units = builder.let_index("units", extent // unit % most, index(most))
    for digit in reversed(range((most - 1).bit_length())):
        length = 1 << digit
        with builder.when(call("eq", units // length % 2, 1)):
            done = builder.let_index("done", units - units % (2 * length), index(most - length))
            yield Block(start + done * unit, length * unit, is_rare=True)
    part = builder.simplify(extent % unit)
    if part is not index(0):
        with builder.when(part >= 1):
            count = builder.let_index("count", part - 1, index(unit - 1)) + 1
            yield Block(start + units * unit, unit, builder.simplify(count), is_rare=True)
