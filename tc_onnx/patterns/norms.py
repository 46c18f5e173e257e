"""Softmax and the normalisations. Each subtracts before it squares or exponentiates, so nothing cancels."""

from collections.abc import Callable, Sequence

import onnx

from tc_onnx.lang.ir import Expr, Tensor, call, index
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast
from tc_onnx.patterns.reductions import Rows

_FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS = 13
_FIRST_OPSET_WITH_A_GAIN_FOR_EACH_CHANNEL = 21


def _softmax(op: Operator) -> None:
    x, rows = op.input(), _softmax_rows(op)
    largest = rows.fold("max", lambda at: x(*at))
    powers = op.map(x.shape, lambda at: call("exp", x(*at) - largest(at)))
    scale = rows.fold("add", lambda at: powers(*at), lambda total: 1 / total)
    op.result(lambda at: powers(*at) * scale(at))


def _log_softmax(op: Operator) -> None:
    x, rows = op.input(), _softmax_rows(op)
    largest = rows.fold("max", lambda at: x(*at))
    offset = rows.fold("add", lambda at: call("exp", x(*at) - largest(at)), lambda total: call("log", total))
    op.result(lambda at: x(*at) - largest(at) - offset(at))


def _softmax_rows(op: Operator) -> Rows:
    shape = op.input().shape
    axis = op.axis(len(shape))
    return Rows(op, shape, [axis] if op.opset >= _FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS else range(axis, len(shape)))


def _standardised(op: Operator, x: Tensor, axes: Sequence[int], *, centred: bool = True) -> Callable[[Point], Expr]:
    if op.attribute("stash_type", onnx.TensorProto.FLOAT) != onnx.TensorProto.FLOAT:
        raise Refused("it asks for statistics in a type other than float")
    rows, epsilon = Rows(op, x.shape, axes), op.attribute("epsilon")
    mean = rows.fold("add", lambda at: x(*at), lambda total: total / rows.length(total)) if centred else None

    def deviation(at: Point) -> Expr:
        return x(*at) - mean(at) if mean else x(*at)

    scale = rows.fold(
        "add",
        lambda at: deviation(at) * deviation(at),
        lambda total: 1 / call("sqrt", total / rows.length(total) + epsilon),
    )
    return lambda at: deviation(at) * scale(at)


def _layer_norm(op: Operator, *, centred: bool = True) -> None:
    x = op.input()
    standardised = _standardised(op, x, range(op.axis(len(x.shape)), len(x.shape)), centred=centred)

    def value(at: Point) -> Expr:
        scaled = standardised(at) * broadcast(op.input(1), at)
        return scaled + broadcast(op.input(2), at) if op.has_input(2) else scaled

    op.result(value)


def _instance_norm(op: Operator) -> None:
    x, gain, bias = op.inputs
    standardised = _standardised(op, x, range(2, len(x.shape)))
    op.result(lambda at: standardised(at) * gain(at[1]) + bias(at[1]))


def _group_norm(op: Operator) -> None:
    if op.opset < _FIRST_OPSET_WITH_A_GAIN_FOR_EACH_CHANNEL:
        raise Refused("ONNX has withdrawn this version of it")
    x, gain, bias = op.inputs
    groups = op.attribute("num_groups")
    width = x.sizes[1] // groups
    shape = [x.shape[0], index(groups), index(width), *x.shape[2:]]
    grouped = op.map(shape, lambda at: x(at[0], at[1] * width + at[2], *at[3:]))
    standardised = _standardised(op, grouped, range(2, len(shape)))

    def value(at: Point) -> Expr:
        batch, channel, *place = at
        return standardised([batch, channel // width, channel % width, *place]) * gain(channel) + bias(channel)

    op.result(value)


def _batch_norm(op: Operator) -> None:
    if op.attribute("training_mode") or not op.attribute("spatial", 1) or len(op.input().shape) < 2:
        raise Refused("only inference with statistics for each channel is supported")
    op.attribute("momentum")  # matters only in training
    x, gain, bias, mean, variance = op.inputs

    def value(at: Point) -> Expr:
        # A temporary for the scale would cost a kernel of its own.
        scale = gain(at[1]) / call("sqrt", variance(at[1]) + op.attribute("epsilon"))
        return (x(*at) - mean(at[1])) * scale + bias(at[1])

    op.result(value)


PATTERNS: dict[str, Pattern] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _log_softmax,
    "RMSNormalization": lambda op: _layer_norm(op, centred=False),
    "Softmax": _softmax,
}
