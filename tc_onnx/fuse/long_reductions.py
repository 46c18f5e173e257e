"""Splits a long reduction with few results in two, which gives threads work and bounds rounding error."""

from collections.abc import Sequence
from dataclasses import replace

from tc_onnx.fuse.program import new_indices
from tc_onnx.fuse.scale import Scale
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import ceil_div, product
from tc_onnx.lang.ir import Comprehension, Const, Statement, Tensor, identity, index, select
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import fresh_names, substitute

_LONG = 1 << 16  # values folded into one result
_CHUNK = 1 << 12
_FEW_BINS = _CHUNK // 4


def split_long_reductions(comprehension: Comprehension, scales: Sequence[Scale]) -> Comprehension:
    """`S +=! X(n)` becomes `P(c) +=! X(4096 * c + r)` and `S +=! P(c)`."""
    tensors = (*comprehension.inputs, *(statement.target for statement in comprehension.statements))
    names = fresh_names("partial", (tensor.name for tensor in tensors))
    statements: list[Statement] = []
    for statement in comprehension.statements:
        terms = max(scale.size(extent for _, extent in statement.reduced) for scale in scales)
        is_long = terms > _LONG and not as_contraction(statement) and not _has_many_bins(statement)
        statements += _split(statement, next(names), scales[0]) if is_long else [statement]
    return replace(comprehension, statements=tuple(statements))


def _has_many_bins(statement: Statement) -> bool:
    """Whether it is a scatter whose chunks would each spend longer on their own bins than on their terms."""
    if (scatter := as_scatter(statement)) is None:
        return False
    bins = product([statement.extents[variable] for variable in scatter.keys])
    return not isinstance(bins, Const) or bins.value > _FEW_BINS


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
    extents = dict(zip(statement.indices, statement.target.shape, strict=True))
    # The bins of one chunk lie together, since its terms go to all of them.
    extents = {part: parts} | extents if as_scatter(statement) else extents | {part: parts}
    partial = Tensor(name, statement.target.dtype, tuple(extents.values()))
    first = replace(statement, target=partial, indices=tuple(extents), reduced=((step, index(chunk)), *inner))
    return [with_value(first, value), replace(statement, value=partial(*first.indices), reduced=((part, parts),))]
