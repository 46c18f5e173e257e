"""A layer as a node, for both of PyTorch's ONNX exporters."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tc_onnx.layers.pytorch_shapes import output_forms
from tc_onnx.layers.signature import Signature

_OPERATOR, _VERSION = "tc_onnx::Comprehension", 1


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
