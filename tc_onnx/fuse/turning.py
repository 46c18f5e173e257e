"""Transposes ahead of a large product a left operand whose sum runs down its columns.

    Y(i, j) +=! A(k, i) * B(k, j)          T(i, k) = A(k, i)
                                           Y(i, j) +=! T(i, k) * B(k, j)

A kernel reads its left operand in place, once for each panel of the right one, and each step would touch a new page.
"""

from dataclasses import replace
from functools import partial

from tc_onnx.fuse.policy import Appetite
from tc_onnx.fuse.program import Program, new_indices
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.ir import Read, Statement, Tensor
from tc_onnx.lang.traverse import reads, rewrite_reads

_FEWEST_COLUMNS = 256  # of the product, each of which uses the whole copy


def turn_left_operands(program: Program, appetite: Appetite) -> None:
    turned: dict[Tensor, Tensor] = {}
    for product in list(program.statements.values()):
        if read := _read_down_columns(program, product, appetite):
            if read.tensor not in turned:
                turned[read.tensor] = _add_transpose(program, read.tensor, product)
            program.set(replace(product, value=rewrite_reads(product.value, partial(_from, turned[read.tensor], read))))
    if turned:
        program.sort()


def _read_down_columns(program: Program, product: Statement, appetite: Appetite) -> Read | None:
    contraction, scale = as_contraction(product), program.scale
    if not contraction or scale.size(product.extents[v] for v in contraction.columns) < _FEWEST_COLUMNS:
        return None
    match reads(contraction.left), contraction.rows, product.reduced:
        case [read], [row], [(step, _)] if read.subscripts[-2:] == (step, row) and not read.dtype.is_narrow:
            is_large = scale.size(read.tensor.shape[-2:]) * read.dtype.itemsize > appetite.factor
            return read if is_large and read.tensor.name not in program.constants else None
    return None


def _add_transpose(program: Program, tensor: Tensor, reader: Statement) -> Tensor:
    *batch, step, row = indices = new_indices(reader, len(tensor.shape))
    extents = dict(zip(indices, tensor.shape, strict=True))
    return program.add({v: extents[v] for v in (*batch, row, step)}, tensor(*indices), reader.origins).tensor


def _from(transpose: Tensor, chosen: Read, read: Read) -> Read:
    return transpose(*read.subscripts[:-2], *read.subscripts[:-3:-1]) if read is chosen else read
