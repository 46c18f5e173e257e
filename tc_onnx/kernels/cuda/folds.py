"""Folding partial results: within a thread, across the threads of a row, and across blocks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tc_onnx.kernels.cuda.block import Block, Cell
from tc_onnx.kernels.cuda.builder import Write
from tc_onnx.kernels.cuda.spreads import Spread
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.kernels.loops import Load, Local
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import BOOL, INT32
from tc_onnx.lang.ir import Call, Expr, Reduction, call, cast, const, identity, index

Accumulators = list[list[Local]]  # by row and column


def operands_of(reduction: Reduction, term: Expr) -> tuple[Expr, ...]:
    """What must be computed before a term is accumulated: a product's factors, since the product itself is fused."""
    return term.operands if reduction == "add" and is_call(term, "mul") and term.dtype.is_float else (term,)


def accumulated(reduction: Reduction, total: Expr, term: Expr) -> Expr:
    operands = operands_of(reduction, term)
    return cast(call("fma", *operands, total) if len(operands) > 1 else call(reduction, total, term), total.dtype)


def fold_threads(
    block: Block, reduction: Reduction, spread: Spread, rows: Sequence[Cell], values: Sequence[Expr]
) -> list[Expr]:
    """Each row's result, in all threads that share the row: by shuffles in a warp, then through shared memory."""
    builder, dtype = block.builder, values[0].dtype
    for digit in spread.lane_digits:
        for distance in (const(digit.stride << bit, INT32) for bit in range(digit.size.bit_length() - 1)):
            values = builder.values([accumulated(reduction, v, Call("shuffle", (v, distance), dtype)) for v in values])
    for digit in spread.warp_digits:
        height = block.tiling.rows.size
        buffer = block.allocate("partials", dtype, digit.size * height, "shared")

        def partial(warp: Expr | int, row: Cell) -> Load:
            return Load(buffer, builder.simplify(index(warp) * height + row.position), dtype)  # noqa: B023

        leads = builder.leads(spread.lane_digits)
        builder.write(
            [Write(partial(builder.digit(digit), row), v, leads) for row, v in zip(rows, values, strict=True)]
        )
        builder.do("barrier")
        values = builder.values([_tree(reduction, [partial(n, row) for n in range(digit.size)]) for row in rows])
    return list(values)


@contextmanager
def fold_blocks(block: Block, reduction: Reduction, values: Sequence[Expr], owns: Expr) -> Iterator[list[Expr]]:
    """Opens a scope that only the last of a tile's blocks enters, with the results of them all.

    It folds them in their own order, so that the result does not depend on which block was last.
    """
    builder, splits, dtype = block.builder, block.tiling.splits, values[0].dtype
    lanes = min(WIDEST_ACCESS // dtype.itemsize, len(values) & -len(values))
    threads = block.tiling.threads
    buffer = block.allocate("shares", dtype, block.count * threads * len(values), "scratch")
    tile = builder.let_index("tile", block.number // splits, block.count)

    def shares(split: Expr) -> list[Load]:
        start = (tile * splits + split) * (threads * len(values)) + builder.thread * lanes
        offsets = (n // lanes * lanes * threads + n % lanes for n in range(len(values)))
        return [Load(buffer, builder.simplify(start + offset), dtype) for offset in offsets]

    builder.write([Write(share, value, owns) for share, value in zip(shares(block.split), values, strict=True)])
    is_last = builder.declare_empty("is_last", BOOL)
    builder.do("arrive", is_last, builder.value(tile), index(splits))
    with builder.when(call("and", is_last, owns)):
        totals = [builder.declare("total", identity(reduction, dtype)) for _ in values]
        with builder.loop("share", index(splits), is_unrolled=splits * len(values) <= 64) as split:
            for total, share in zip(totals, builder.values(shares(split)), strict=True):
                builder.update(total, accumulated(reduction, total, share))
        yield list(totals)


def _tree(reduction: Reduction, values: Sequence[Expr]) -> Expr:
    while len(values) > 1:
        values = [*values[2:], cast(call(reduction, values[0], values[1]), values[0].dtype)]
    return values[0]
