"""The shapes of a layer's outputs, as PyTorch's tracers need them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Call, Expr, Var
from tc_onnx.lang.transform import value_of

_ON_SIZES: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "neg")},
    "div": operator.floordiv,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def output_forms(source: str, name: str, inputs: Sequence[Any], scalars: Sequence[int]) -> list[tuple[Any, list[Any]]]:
    """Each output's type and shape. A size that is symbolic stays so."""
    from tc_onnx.lang.parser import comprehension_in

    comprehension, sizes = comprehension_in(source, name, tuple(map(int, scalars))), dict[str, Any]()
    for tensor, given in zip(comprehension.inputs, inputs, strict=True):
        if (given.dtype, given.ndim) != (wanted := (_dtype(tensor.dtype), len(tensor.shape))):
            raise InputError(
                "'{}' must be {} of rank {}, not {} of rank {}".format(tensor.name, *wanted, given.dtype, given.ndim)
            )
        for extent, size in zip(tensor.shape, given.shape, strict=True):
            if isinstance(extent, Var):
                torch._check(sizes.setdefault(extent.name, size) == size, lambda: f"the sizes of '{name}' disagree")
    return [(_dtype(y.dtype), [_size(extent, sizes) for extent in y.shape]) for y in comprehension.outputs]


def _dtype(dtype: Any) -> Any:
    return getattr(torch, dtype.numpy.name)


def _size(extent: Expr, sizes: Mapping[str, Any]) -> Any:
    match extent:
        case Var(name):
            return sizes[name]
        case Call(op, operands) if op in _ON_SIZES:
            return _ON_SIZES[op](*(_size(operand, sizes) for operand in operands))
    return value_of(extent, {variable.name: int(sizes[variable.name]) for variable in extent.variables})
