"""What PyTorch's tracers need of a layer: its outputs' shapes, and its ONNX node."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Call, Expr, Var
from tc_onnx.lang.transform import value_of
from tc_onnx.layers.signature import Signature

_OPERATOR, _VERSION = "tc_onnx::Comprehension", 1
_ON_SIZES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "neg")},
    "div": operator.floordiv,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def output_forms(source: str, name: str, inputs: Sequence[Any], scalars: Sequence[int]) -> list[tuple[Any, list[Any]]]:
    """Each output's type and shape. A size that is symbolic stays so."""
    from tc_onnx.layers.planning import comprehension_of

    comprehension, sizes = comprehension_of(source, name, tuple(map(int, scalars))), dict[str, Any]()
    for tensor, given in zip(comprehension.inputs, inputs, strict=True):
        if (given.dtype, given.ndim) != (wanted := (_dtype(tensor.dtype), len(tensor.shape))):
            raise InputError(
                "'{}' must be {} of rank {}, not {} of rank {}".format(tensor.name, *wanted, given.dtype, given.ndim)
            )
        for extent, size in zip(tensor.shape, given.shape, strict=True):
            if isinstance(extent, Var):
                torch._check(sizes.setdefault(extent.name, size) == size, lambda: f"the sizes of '{name}' disagree")
    return [(_dtype(y.dtype), [_size(extent, sizes) for extent in y.shape]) for y in comprehension.outputs]


def export_node(
    signature: Signature, inputs: Sequence[Any], scalars: Sequence[int], compute: Callable[..., Sequence[Any]]
) -> Sequence[Any]:
    """The layer's outputs, as those of a node that carries its source."""
    source, name = signature.source, signature.name
    if not torch.jit.is_tracing():
        dtypes, shapes = zip(*output_forms(source, name, inputs, scalars), strict=True)
        attributes = {"source": source, "name": name, **({"scalars": list(scalars)} if scalars else {})}
        node = torch.onnx.ops.symbolic_multi_out
        return node(_OPERATOR, inputs, attributes, dtypes=dtypes, shapes=shapes, version=_VERSION)  # type: ignore[no-any-return]
    results: list[Any] = []

    class Traced(torch.autograd.Function):
        @staticmethod
        def forward(_: Any, *tensors: Any) -> Any:
            results.extend(compute(*tensors))
            return tuple(results)

        @staticmethod
        def symbolic(graph: Any, *values: Any) -> Any:
            extra = {"scalars_i": list(scalars)} if scalars else {}
            made = graph.op(_OPERATOR, *values, source_s=source, name_s=name, outputs=len(results), **extra)
            for value, result in zip(made if len(results) > 1 else [made], results, strict=True):
                value.setType(values[0].type().with_dtype(result.dtype).with_sizes([None] * result.ndim))
            return made

    return Traced.apply(*inputs)  # type: ignore[no-any-return]


def _dtype(dtype: Any) -> Any:
    return getattr(torch, dtype.numpy.name)


def _size(extent: Expr, sizes: Mapping[str, Any]) -> Any:
    match extent:
        case Var(name):
            return sizes[name]
        case Call(op, operands) if op in _ON_SIZES:
            return _ON_SIZES[op](*(_size(operand, sizes) for operand in operands))
    return value_of(extent, {variable.name: int(sizes[variable.name]) for variable in extent.variables})
