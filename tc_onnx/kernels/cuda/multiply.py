"""The innermost part of a contraction: one tile of the depth, multiplied into a thread's accumulators."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tc_onnx.kernels.cuda.builder import ThreadBuilder
from tc_onnx.kernels.cuda.folds import Accumulators, accumulated
from tc_onnx.kernels.cuda.spreads import Digit, Spread
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.kernels.cuda.tiling import Family, Nest
from tc_onnx.kernels.loops import Load
from tc_onnx.lang.dtypes import BY_NAME
from tc_onnx.lang.ir import Call, Expr, index, widen

_WORD = BY_NAME["uint32"]
_LANE_IN_ROW, _ROW_IN_WARP = Digit(4, 1), Digit(8, 4)


@dataclass(frozen=True)
class Operand:
    """A factor's tile, wherever it lies."""

    at: Callable[[Expr, Expr], Expr]  # the value at a position of its side and one of the depth
    is_staged: bool
    lies_along_depth: bool


def multiply(
    builder: ThreadBuilder, nest: Nest, rows: Spread, operands: Sequence[Operand], accumulators: Accumulators
) -> None:
    left, right = operands
    if nest.family is Family.SCALAR:
        stride = math.gcd(nest.depth.size, WIDEST_ACCESS // min(f.value.dtype.itemsize for f in nest.roles.factors))
    else:
        stride = nest.family.granule
    for start in _starts(builder, nest.depth.size // stride, stride, are_numbers=not left.is_staged):
        if nest.family is Family.SCALAR:
            sides = [(left, builder.positions(rows)), (right, builder.positions(nest.columns))]
            _multiply_scalars(builder, sides, [start + n for n in range(stride)], accumulators)
            continue
        # Lane `4g + t` supplies the right factor's column `g`, although it accumulates columns `2t` and `2t + 1`.
        supplied = Spread.of(_ROW_IN_WARP, Digit(nest.columns.slots // 2), *nest.columns.warp_digits)
        fragments = _tf32_fragments if nest.family is Family.TF32 else _narrow_fragments
        a, b = fragments(builder, left, rows, start), fragments(builder, right, supplied, start)
        kind = "tf32" if nest.family is Family.TF32 else nest.roles.factors[0].value.dtype.name
        for i in range(0, len(a), 2):
            for j, pair in enumerate(b):
                corner = [row[2 * j + n] for row in accumulators[i : i + 2] for n in range(2)]
                builder.do(f"multiply_{kind}", *corner, a[i][0], a[i + 1][0], a[i][1], a[i + 1][1], *pair)


def _starts(builder: ThreadBuilder, count: int, stride: int, *, are_numbers: bool) -> Iterator[Expr]:
    """Registers can only be chosen by numbers. Otherwise the source stays short, and the compiler unrolls."""
    if are_numbers:
        yield from (index(n * stride) for n in range(count))
    else:
        with builder.loop("part", index(count), is_unrolled=True) as part:
            yield part * stride


def _multiply_scalars(
    builder: ThreadBuilder, sides: Sequence[tuple[Operand, list[Expr]]], depths: list[Expr], accumulators: Accumulators
) -> None:
    left, right = (
        [[widen(operand.at(p, depth)) for p in positions] for depth in depths] for operand, positions in sides
    )
    builder.values([value for side in (left, right) for line in side for value in line])
    for down, across in zip(map(builder.values, left), map(builder.values, right), strict=True):
        for a, row in zip(down, accumulators, strict=True):
            for b, accumulator in zip(across, row, strict=True):
                builder.update(accumulator, accumulated("add", accumulator, a * b))


def _tf32_fragments(builder: ThreadBuilder, operand: Operand, side: Spread, start: Expr) -> list[list[Expr]]:
    """Two words for each 8 positions of the side.

    The instruction means them as steps `t` and `t + 4`. Any order will do that both factors keep, and with `2t` and
    `2t + 1` they are neighbours in memory, and just where an earlier product left its results.
    """
    depth = start + builder.digit(_LANE_IN_ROW) * 2
    values = [widen(operand.at(position, depth + n)) for position in builder.positions(side) for n in range(2)]
    return _in_pairs(builder.values([Call("to_tf32", (value,), _WORD) for value in values]))


def _narrow_fragments(builder: ThreadBuilder, operand: Operand, side: Spread, start: Expr) -> list[list[Expr]]:
    """Two words for each 8 positions of the side, each with two steps out of 8."""
    positions = builder.positions(side)
    if not operand.is_staged:
        depth = start + builder.digit(_LANE_IN_ROW) * 2
        pairs = [tuple(operand.at(p, depth + half + n) for n in range(2)) for p in positions for half in (0, 8)]
        return _in_pairs(builder.values([Call("pack", pair, _WORD) for pair in pairs]))
    # Each 8 lanes point at the lines of one of four 8x8 matrices.
    line, down, across = (builder.digit(digit) for digit in (Digit(8, 1), Digit(2, 8), Digit(2, 16)))
    words = []
    for position in positions[::2]:
        corner, depth = position - builder.digit(_ROW_IN_WARP) + across * 8, start + down * 8
        element = operand.at(corner + line, depth) if operand.lies_along_depth else operand.at(corner, depth + line)
        assert isinstance(element, Load)
        four = builder.declare_empty("fragments", _WORD.with_lanes(4))
        builder.do("load_matrices" if operand.lies_along_depth else "load_transposed", four, builder.address(element))
        words += [Call("lane", (four, index(n)), _WORD) for n in range(4)]
    return _in_pairs(words)


def _in_pairs(words: Sequence[Expr]) -> list[list[Expr]]:
    return [list(words[n : n + 2]) for n in range(0, len(words), 2)]
