"""Has a loop inside a tile count through the whole array, so that the tile's own number drops out of the subscripts.

`for t in 0:m: for u in 0:32: x(32 * t + u)` becomes `for t in 0:m: for u in 32 * t:32 * t + 32: x(u)`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tc_onnx.lang.ir import Expr, Var
from tc_onnx.lang.traverse import substitute
from tc_onnx.lifting.analysis.writes import Write
from tc_onnx.lifting.integers import linear, simplified


def untiled(writes: Sequence[Write]) -> list[Write]:
    writes = list(writes)
    for counter in dict.fromkeys(counter for write in writes for counter in write.counters[1:]):
        inside = [write for write in writes if counter in write.counters]
        for tile, width in _tilings(inside, counter, writes):
            moved = {write: _shifted(write, counter, tile * width) for write in inside}
            if not _strides([*moved.values()], tile):
                writes = [moved.get(write, write) for write in writes]
                break
    return writes


def _tilings(inside: Sequence[Write], counter: Var, writes: Sequence[Write]) -> Iterator[tuple[Var, int]]:
    """The outer counters that have the same factor in all subscripts, as that of a strided window has not."""
    for tile in inside[0].counters[: inside[0].counters.index(counter)] if _strides(inside, counter) == {1} else ():
        match [*_strides(writes, tile)]:
            case [int(width)] if width > 1:
                yield tile, width


def _strides(writes: Sequence[Write], counter: Var) -> set[int | None]:
    subscripts = {at for write in writes for read in write.arrays for at in read.subscripts if counter in at.variables}
    return {linear(at).stride(counter) for at in subscripts}


def _shifted(write: Write, counter: Var, offset: Expr) -> Write:
    def moved(expr: Expr) -> Expr:
        return simplified(substitute(expr, {counter: counter - offset})) if counter in expr.variables else expr

    levels = (
        replace(level, start=simplified(level.start + offset), stop=simplified(level.stop + offset))
        if level.counter is counter
        else replace(level, start=moved(level.start), stop=moved(level.stop))
        for level in write.levels
    )
    return replace(write.mapped(moved), levels=tuple(levels))
