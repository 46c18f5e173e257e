"""Narrow temporaries are fused as floats, and rounded again only where that saves memory traffic or feeds a product.

So a model in half fuses just as it does in float, and a kernel rounds once where its operators each did.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from tc_onnx.fuse.policy import Appetite
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Comprehension, Expr, Read, Statement, Tensor, cast, select
from tc_onnx.lang.traverse import fresh_names, reads, rewrite, rewrite_reads

Storage = Mapping[str, DType]  # the narrow type in which each of some float tensors may be stored


def widen_temporaries(comprehension: Comprehension, appetite: Appetite) -> tuple[Comprehension, Storage]:
    """Drops the optional roundings, but not for a product on a target that multiplies narrow operands.

    `T(i) = half(exp(x))` becomes `T(i) = exp(x)`. Such a product reads `float(half(T(i)))`, and any other `T(i)`.
    """
    storage: dict[str, DType] = {}

    def wide(read: Read) -> Read:
        return _read_as(read, read.dtype.widened) if read.tensor.name in storage else read

    def unrounded(node: Expr) -> Expr:
        if is_call(node, "select"):
            return select(*node.operands)  # its arms may have widened
        return wide(node) if isinstance(node, Read) else node

    def widened(statement: Statement) -> Statement:
        target = statement.target
        if _is_narrow_product(statement, appetite):
            return replace(statement, value=rewrite_reads(statement.value, lambda read: cast(wide(read), read.dtype)))
        value = rewrite(statement.value, unrounded)
        if target in comprehension.outputs:
            return replace(statement, value=cast(value, target.dtype))
        if statement.rounding_is_optional and is_call(value, "cast"):
            [value] = value.operands
        if value.dtype != target.dtype:
            storage[target.name] = target.dtype
        return replace(statement, target=_as(target, value.dtype), value=value, rounding_is_optional=False)

    result = replace(comprehension, statements=tuple(map(widened, comprehension.statements)))
    return result, _through_views(result, storage)


def narrow_stores(kernel: Comprehension, storage: Storage, appetite: Appetite) -> Comprehension:
    """Rounds what enters or leaves a kernel, and what only its narrow products read."""
    others = (statement for statement in kernel.statements if not _is_narrow_product(statement, appetite))
    stay_wide = {read.tensor for s in others for read in reads(s.value)} - {*kernel.inputs, *kernel.outputs}
    names = fresh_names("wide", (tensor.name for tensor in (*kernel.inputs, *(s.target for s in kernel.statements))))

    def stored(tensor: Tensor) -> Tensor:
        return tensor if tensor in stay_wide else _as(tensor, storage.get(tensor.name, tensor.dtype))

    def load(read: Read) -> Expr:
        return cast(_read_as(read, stored(read.tensor).dtype), read.dtype)

    statements = []
    for statement in kernel.statements:
        target, value = stored(statement.target), rewrite_reads(statement.value, load)
        if statement.reduction and target is not statement.target:
            total = Tensor(next(names), value.dtype, target.shape)
            statements.append(replace(statement, target=total, value=value))
            statement, value = replace(statement, reduction=None, reduced=()), total(*statement.indices)
        statements.append(replace(statement, target=target, value=cast(value, target.dtype)))
    inputs, outputs = (tuple(map(stored, tensors)) for tensors in (kernel.inputs, kernel.outputs))
    return Comprehension(kernel.name, inputs, outputs, tuple(statements))


def _is_narrow_product(statement: Statement, appetite: Appetite) -> bool:
    return appetite.has_narrow_products and as_contraction(statement) is not None


def _through_views(comprehension: Comprehension, storage: Storage) -> Storage:
    """A view will vanish, so a temporary that nothing else reads is stored in its place."""
    statements, result = comprehension.statements, dict(storage)
    uses = Counter([*comprehension.inputs, *comprehension.outputs])
    uses.update(read.tensor for statement in statements for read in reads(statement.value))
    for statement in reversed(statements):
        source, name = statement.value, statement.target.name
        if name in result and not statement.reduction and isinstance(source, Read) and uses[source.tensor] == 1:
            result[source.tensor.name] = result[name]
    return result


def _as(tensor: Tensor, dtype: DType) -> Tensor:
    return Tensor(tensor.name, dtype, tensor.shape)


def _read_as(read: Read, dtype: DType) -> Read:
    return Read(_as(read.tensor, dtype), read.subscripts)
