"""Lets the products of a large matrix with vectors on both of its sides read it from memory once.

    Q(i) +=! A(i, j) * P(j)          Q(b, i) +=! A(25 * b + i, j) * P(j)
    S(j) +=! A(i, j) * R(i)          T(b, j) +=! A(25 * b + i, j) * R(25 * b + i)
                                     S(j) +=! T(b, j)

The first two then share a kernel, whose tile is a batch of rows that stays in cache.
"""

from dataclasses import replace

from tc_onnx.fuse.policy import Appetite
from tc_onnx.fuse.program import Program, new_indices
from tc_onnx.fuse.reindex import split_index
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.ir import Const, Read, Statement, Tensor, index
from tc_onnx.lang.traverse import reads, substitute

_FEWEST_ROWS = 7  # in a batch, each of which adds a row of partial sums to the traffic
_LARGE = 4  # times a core's cache


def share_sweeps(program: Program, appetite: Appetite) -> None:
    for name in list(program.statements):
        down = program.statements[name]
        if (matrix := _matrix(down, reduced=0)) and (rows := _batch(program, matrix, appetite)):
            readers = (reader for reader in program.readers(matrix.name) if _matrix(reader, reduced=1) is matrix)
            if across := next((reader for reader in readers if not _needs(program, reader, name)), None):
                _share(program, across, name, rows)


def _share(program: Program, across: Statement, name: str, rows: int) -> None:
    batches = index(across.target.sizes[0] // rows)
    split_index(program, across, across.indices[0], batches, index(rows))
    down = program.statements[name]
    (row, _), (batch, step) = down.reduced[0], new_indices(down, 2)
    extents = {batch: batches, down.indices[0]: down.target.shape[0]}
    value = substitute(down.value, {row: batch * rows + step})
    partial = program.add(extents, value, down.origins, {step: index(rows)})
    program.set(replace(down, value=partial, reduced=((batch, batches),)))
    program.companions[partial.tensor.name] = across.target.name
    program.sort()


def _matrix(statement: Statement, reduced: int) -> Tensor | None:
    """That of a product with a vector, if the sum runs over the whole of that dimension of it."""
    contraction = as_contraction(statement)
    if not contraction or len(statement.extents) != 2 or not isinstance(read := contraction.right, Read):
        return None
    order = list(statement.extents.items())[:: 1 if reduced else -1]
    return read.tensor if order == list(zip(read.subscripts, read.tensor.shape, strict=True)) else None


def _batch(program: Program, matrix: Tensor, appetite: Appetite) -> int | None:
    """The most rows that stay in cache and divide the matrix evenly."""
    if matrix.name in program.constants or not all(isinstance(extent, Const) for extent in matrix.shape):
        return None
    if matrix.nbytes < _LARGE * appetite.temporaries:
        return None
    height, width = matrix.sizes
    most = appetite.factor // (width * matrix.dtype.itemsize)
    return next((rows for rows in range(most, _FEWEST_ROWS - 1, -1) if height % rows == 0), None)


def _needs(program: Program, statement: Statement, name: str) -> bool:
    """Whether it must run after the statement of that name."""
    needed = {statement.target.name}
    for each in reversed(program.statements.values()):
        if each.target.name in needed:
            needed.update(read.tensor.name for read in reads(each.value))
            needed.add(program.companions.get(each.target.name, ""))
    return name in needed
