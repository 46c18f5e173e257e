"""Operators that make a tensor from their arguments. An init net is mostly these."""

from functools import partial
from typing import Any

import numpy as np
from onnx import numpy_helper

from tc_onnx.caffe2.builder import Dimension, Value
from tc_onnx.caffe2.operator import Converter, Operator
from tc_onnx.errors import InputError
from tc_onnx.graph.model import Array

_TYPED_FILLS = {"Bool": np.bool_, "Double": np.float64, "Int": np.int32, "Int16": np.int16, "Int64": np.int64}
_RANDOM_FILLS = ("GaussianFill", "MSRAFill", "UniformFill", "UniformIntFill", "XavierFill")


def _shape(op: Operator) -> list[Dimension]:
    """An argument, or else an input's shape or contents, followed by `extra_shape`."""
    shape: list[Dimension]
    if not op.inputs(0, 1):
        shape = [*op.integers("shape")]
    elif not op.integer("input_as_shape", 0):
        shape = [*op.input().shape, *op.integers("extra_shape")]
    elif (sizes := op.input().sizes) is not None:
        shape = [*sizes, *op.integers("extra_shape")]
    else:
        raise InputError("with 'input_as_shape', its input must be a constant or another blob's shape")
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise InputError("its shape has a negative size")
    return shape


def _filled(op: Operator, values: Array) -> Value:
    shape = _shape(op)
    op.require_count(values.shape, op.graph.number(*shape), "values")
    return op.graph.constant(values.reshape([op.graph.number(size) for size in shape]))


def _given(dtype: Any, op: Operator) -> Value:
    op.ignore("dtype")
    values = op.argument("values", np.empty(0, np.int64))
    takes_floats = np.dtype(dtype).kind == "f"
    if not isinstance(values, np.ndarray) or values.dtype.kind not in ("fi" if takes_floats else "i"):
        raise InputError(f"its argument 'values' must be a list of {'numbers' if takes_floats else 'integers'}")
    return _filled(op, values.astype(dtype, copy=False))


def _given_bytes(op: Operator) -> Value:
    values = op.argument("values")
    if not isinstance(values, np.ndarray) or values.dtype != object or len(values) != 1:
        raise InputError("its argument 'values' must be a list of one string")
    return _filled(op, np.frombuffer(values[0], np.uint8))


def _constant(op: Operator) -> Value:
    """With no `dtype`, the value's own type counts."""
    is_whole = isinstance(op.argument("value", 0.0), int)
    dtype = op.dtype("dtype") if op.has("dtype") else np.dtype(np.int64 if is_whole else np.float32)
    filler = np.array([op.real("value", 0) if dtype.kind == "f" else op.integer("value", 0)]).astype(dtype)
    shape = _shape(op)
    if all(size == 1 for size in shape):
        return op.graph.constant(filler.reshape([1] * len(shape)))
    sizes, value = op.graph.vector(shape), numpy_helper.from_array(filler)
    return op.graph.shaped_node("ConstantOfShape", [sizes], dtype, shape, value=value)


def _random(_: Operator) -> Value:
    raise InputError("it draws random numbers, so the net is untrained; export its weights as GivenTensorFill")


CONVERTERS: dict[str, Converter] = {
    "ConstantFill": _constant,
    "GivenTensorByteStringToUInt8Fill": _given_bytes,
    "GivenTensorFill": lambda op: _given(op.dtype("dtype") if op.has("dtype") else np.float32, op),
    **{f"GivenTensor{name}Fill": partial(_given, dtype) for name, dtype in _TYPED_FILLS.items()},
    **dict.fromkeys(_RANDOM_FILLS, _random),
}
