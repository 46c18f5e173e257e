"""Activations and arithmetic."""

import math
from functools import partial, reduce

import numpy as np

from tc_onnx.caffe2.builder import Value
from tc_onnx.caffe2.operator import Converter, Operator
from tc_onnx.errors import InputError

_AS_IN_ONNX = ("Abs", "Ceil", "Exp", "Floor", "Log", "Relu", "Sigmoid", "Sign", "Softplus", "Softsign", "Sqrt", "Tanh")
_COPIES = ("Alias", "Copy", "CopyCPUToGPU", "CopyGPUToCPU", "EnsureCPUOutput", "StopGradient")


def _unary(kind: str, op: Operator, **defaults: float) -> Value:
    return op.graph.node(kind, op.input(), **{name: op.real(name, default) for name, default in defaults.items()})


def _with_numbers(kind: str, op: Operator, *numbers: float) -> Value:
    x = op.input()
    if x.dtype.kind != "f":
        raise InputError("its input must be of floats")
    return op.graph.node(kind, x, *(op.graph.constant(number, x.dtype) for number in numbers))


def _prelu(op: Operator) -> Value:
    """One slope, or one for each channel."""
    x, slopes = op.inputs(2)
    if (count := op.graph.number(*slopes.shape)) == 1:
        return op.graph.node("PRelu", x, op.graph.reshaped(slopes, []))
    axis = op.channel_axis(x)
    op.require_count([x.shape[axis]], count, "channels")
    return op.graph.node("PRelu", x, op.graph.reshaped(slopes, [count, *[1] * (x.rank - 1 - axis)]))


def _cast(op: Operator) -> Value:
    op.ignore("from_type")
    return op.graph.cast(op.input(), op.dtype("to"))


def _dropout(op: Operator) -> tuple[Value, None]:
    op.require_test_mode()
    op.ignore("ratio")
    return op.input(), None


def _binary(kind: str, op: Operator) -> Value:
    """Without `broadcast`, NumPy's rule holds, and an axis means nothing."""
    a, b = op.inputs(2)
    op.ignore("axis", "axis_str")
    return op.graph.node(kind, a, _aligned(op, a, b) if op.integer("broadcast", 0) else b)


def _aligned(op: Operator, a: Value, b: Value) -> Value:
    """The legacy rule: `b` is one element, or lies along the dimensions of `a` from an axis on."""
    if all(size == 1 for size in b.shape):
        return op.graph.reshaped(b, [])
    axis = _broadcast_axis(op, default=a.rank - b.rank)
    if not 0 <= axis <= a.rank - b.rank:
        raise InputError(f"its second input does not fit into the first from axis {axis} on")
    for own, wanted in zip(a.shape[axis:], b.shape, strict=False):
        if isinstance(wanted, int) and wanted != 1:
            op.require_count([own], wanted, "elements along a broadcast axis")
    return op.graph.reshaped(b, [*b.shape, *[1] * (a.rank - b.rank - axis)])


def _broadcast_axis(op: Operator, default: int) -> int:
    axis, letter = op.integer("axis", -1), op.text("axis_str", b"")
    if not letter:
        return default if axis == -1 else axis
    if axis != -1 or len(letter) > 1 or letter not in op.order:
        raise InputError(f"its 'axis_str' must be one letter of '{op.order}', and excludes 'axis'")
    return op.order.index(letter)


def _pow(op: Operator) -> Value:
    return _binary("Pow", op) if len(op.inputs(1, 2)) == 2 else _with_numbers("Pow", op, op.real("exponent"))


def _folded(kind: str, op: Operator) -> Value:
    return reduce(partial(op.graph.node, kind), op.inputs())


CONVERTERS: dict[str, Converter] = {
    **{kind: partial(_unary, kind) for kind in _AS_IN_ONNX},
    **{kind: partial(_binary, kind) for kind in ("Add", "Div", "Mul", "Sub")},
    **dict.fromkeys(_COPIES, Operator.input),
    "Cast": _cast,
    "Clip": lambda op: _with_numbers("Clip", op, op.real("min", -math.inf), op.real("max", math.inf)),
    "Dropout": _dropout,
    "Elu": partial(_unary, "Elu", alpha=1.0),
    "FloatToHalf": lambda op: op.graph.cast(op.input(), np.float16),
    "HalfToFloat": lambda op: op.graph.cast(op.input(), np.float32),
    "LeakyRelu": partial(_unary, "LeakyRelu", alpha=0.01),
    "Max": partial(_folded, "Max"),
    "Mean": lambda op: op.graph.node("Mean", *op.inputs()),
    "Min": partial(_folded, "Min"),
    "Negative": partial(_unary, "Neg"),
    "PRelu": _prelu,
    "Pow": _pow,
    "ReluN": lambda op: _with_numbers("Clip", op, 0, op.real("n", 6)),
    "Scale": lambda op: _with_numbers("Mul", op, op.real("scale", 1)),
    "Sqr": lambda op: op.graph.node("Mul", op.input(), op.input()),
    "Sum": partial(_folded, "Add"),
    "Swish": lambda op: op.graph.node("Mul", op.input(), _unary("Sigmoid", op)),
}
