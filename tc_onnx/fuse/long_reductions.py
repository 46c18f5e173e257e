"""Splits a long reduction with few results in two, which gives threads work and bounds rounding error."""

from collections.abc import Sequence
from dataclasses import replace

from tc_onnx.fuse.program import new_indices
from tc_onnx.fuse.scale import Scale
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import ceil_div
from tc_onnx.lang.ir import Comprehension, Statement, Tensor, identity, index, select
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import fresh_names, substitute

_LONG = 1 << 16  # values folded into one result
_CHUNK = 1 << 12


def split_long_reductions(comprehension: Comprehension, scales: Sequence[Scale]) -> Comprehension:
    """`S +=! X(n)` becomes `P(c) +=! X(4096 * c + r)` and `S +=! P(c)`."""
    tensors = (*comprehension.inputs, *(statement.target for statement in comprehension.statements))
    names = fresh_names("partial", (tensor.name for tensor in tensors))
    statements: list[Statement] = []
    for statement in comprehension.statements:
        terms = max(scale.size(extent for _, extent in statement.reduced) for scale in scales)
        is_long = terms > _LONG and not as_contraction(statement)
        statements += _split(statement, next(names), scales[0]) if is_long else [statement]
    return replace(comprehension, statements=tuple(statements))


def _split(statement: Statement, name: str, scale: Scale) -> list[Statement]:
    assert statement.reduction
    (variable, extent), *inner = statement.reduced
    chunk = max(1, _CHUNK // max(1, scale.size(extent for _, extent in inner)))
    part, step = new_indices(statement, 2)
    position, parts = part * chunk + step, ceil_div(extent, chunk)
    value = select(
        position < extent,
        substitute(statement.value, {variable: position}),
        identity(statement.reduction, statement.target.dtype),
    )
    partial = Tensor(name, statement.target.dtype, (*statement.target.shape, parts))
    first = replace(
        statement, target=partial, indices=(*statement.indices, part), reduced=((step, index(chunk)), *inner)
    )
    return [with_value(first, value), replace(statement, value=partial(*first.indices), reduced=((part, parts),))]
