"""Fetches what later tiles will read and write while this one multiplies, so that memory and arithmetic overlap.

Tiles are taken to sweep each large tensor from its start to its end. Where they do not, the hints only go to waste.
"""

import math
from collections.abc import Sequence

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.loops import Buffer, Load
from tc_onnx.lang.ir import Expr, index

CACHE_LINE = 64  # bytes
_LEAD = 2  # tiles; a window reaches into the next one
_MOST_LINES = 16  # of one tensor, at each step


class Lookahead:
    def __init__(self, builder: Builder, portions: Sequence[tuple[Buffer, int]], tile: Expr, tiles: Expr, steps: int):
        """Each buffer comes with the bytes that a tile usually has of it. A tile usually takes that many `steps`."""
        self.builder, self.step = builder, builder.declare("step", index(0))
        self.streams = [
            (
                buffer,
                builder.declare("ahead", builder.simplify(buffer.size // tiles * (tile + _LEAD))),
                min(_MOST_LINES, math.ceil(nbytes / CACHE_LINE / steps)),
            )
            for buffer, nbytes in portions
        ]

    def advance(self) -> None:
        for buffer, start, lines in self.streams:
            per_line = CACHE_LINE // buffer.dtype.itemsize
            for line in range(lines):
                self.builder.prefetch(Load(buffer, start + (self.step * lines + line) * per_line, buffer.dtype))
        self.builder.assign(self.step, self.step + 1)
