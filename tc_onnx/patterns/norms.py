"""Softmax and the normalisations. Each subtracts before it squares or exponentiates, so nothing cancels."""

from collections.abc import Sequence

import onnx

from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Expr, Tensor, call, cast, const, index, number, select
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast
from tc_onnx.patterns.reductions import Elements, Rows, power, root

_FIRST_OPSET_WITH_A_GAIN_FOR_EACH_CHANNEL = 21


def _softmax(op: Operator) -> None:
    x, rows = op.input(), Rows.of_softmax(op)
    largest = rows.fold("max", lambda at: x(*at))
    powers = op.map(x.shape, lambda at: call("exp", x(*at) - largest(at)))
    scale = rows.fold("add", lambda at: powers(*at), lambda total: 1 / total)
    op.result(lambda at: powers(*at) * scale(at))


def _log_softmax(op: Operator) -> None:
    x, rows = op.input(), Rows.of_softmax(op)
    largest = rows.fold("max", lambda at: x(*at))
    offset = rows.fold("add", lambda at: call("exp", x(*at) - largest(at)), lambda total: call("log", total))
    op.result(lambda at: x(*at) - largest(at) - offset(at))


class _Statistics:
    """The mean and the reciprocal of the standard deviation of each row."""

    def __init__(self, op: Operator, x: Tensor, axes: Sequence[int], *, centred: bool = True) -> None:
        if op.attribute("stash_type", onnx.TensorProto.FLOAT) != onnx.TensorProto.FLOAT:
            raise Refused("it asks for statistics in a type other than float")
        rows, epsilon = Rows(op, x.shape, axes), op.attribute("epsilon")
        self.x = x
        self.mean = rows.fold("add", lambda at: x(*at), lambda total: total / rows.length(total)) if centred else None
        self.scale = rows.fold(
            "add",
            lambda at: self.deviation(at) * self.deviation(at),
            lambda total: 1 / call("sqrt", total / rows.length(total) + epsilon),
        )

    def deviation(self, at: Point) -> Expr:
        return self.x(*at) - self.mean(at) if self.mean else self.x(*at)

    def standardised(self, at: Point) -> Expr:
        return self.deviation(at) * self.scale(at)


def _layer_norm(op: Operator, *, centred: bool = True) -> None:
    x = op.input()
    statistics = _Statistics(op, x, range(op.axis(len(x.shape)), len(x.shape)), centred=centred)

    def value(at: Point) -> Expr:
        scaled = statistics.standardised(at) * broadcast(op.input(1), at)
        return scaled + broadcast(op.input(2), at) if op.has_input(2) else scaled

    def report(statistic: Elements | None, position: int) -> None:
        if statistic and op.has_output(position):
            op.result(lambda at: cast(statistic(at), FLOAT), position)

    op.result(value)
    report(statistics.mean, 1)
    report(statistics.scale, 2)


def _instance_norm(op: Operator) -> None:
    x, gain, bias = op.inputs
    standardised = _Statistics(op, x, range(2, len(x.shape))).standardised
    op.result(lambda at: standardised(at) * gain(at[1]) + bias(at[1]))


def _group_norm(op: Operator) -> None:
    if op.opset < _FIRST_OPSET_WITH_A_GAIN_FOR_EACH_CHANNEL:
        raise Refused("ONNX has withdrawn this version of it")
    x, gain, bias = op.inputs
    groups = op.attribute("num_groups")
    width = number(x.shape[1]) // groups
    shape = [x.shape[0], index(groups), index(width), *x.shape[2:]]
    grouped = op.map(shape, lambda at: x(at[0], at[1] * width + at[2], *at[3:]))
    standardised = _Statistics(op, grouped, range(2, len(shape))).standardised

    def value(at: Point) -> Expr:
        batch, channel, *place = at
        return standardised([batch, channel // width, channel % width, *place]) * gain(channel) + bias(channel)

    op.result(value)


def _batch_norm(op: Operator) -> None:
    if op.attribute("training_mode"):
        raise Refused("it is in training mode")
    op.ignore("momentum")
    x, gain, bias, mean, variance = op.inputs
    own = slice(1, 2 if op.attribute("spatial", 1) else None)  # the axes that have statistics of their own

    def value(at: Point) -> Expr:
        channel = at[own] or [index(0)]
        # A temporary for the scale would cost a kernel of its own, where its sources are not constants.
        scale = gain(*channel) / call("sqrt", variance(*channel) + op.attribute("epsilon"))
        return (x(*at) - mean(*channel)) * scale + bias(*channel)

    op.result(value)


def _lp_norm(op: Operator) -> None:
    x, order = op.input(), op.attribute("p")
    rows = Rows(op, x.shape, [op.axis(len(x.shape))])
    norm = rows.fold("add", lambda at: power(x(*at), order), lambda total: root(total, order))
    op.result(lambda at: formula("norm == 0.0 ? 0.0 : x / norm", x.dtype.widened, x=x(*at), norm=norm(at)))


def _local_response_norm(op: Operator) -> None:
    x = op.input()
    size, alpha, beta, bias = map(op.attribute, ("size", "alpha", "beta", "bias"))

    def square(at: Point, along: Point) -> Expr:
        channel = at[1] + along[0] - (size - 1) // 2
        element = select(call("and", channel >= 0, channel < x.shape[1]), x(at[0], channel, *at[2:]), const(0, x.dtype))
        return element * element

    total = op.fold("add", x.shape, [index(size)], square)
    op.result(lambda at: x(*at) * call("pow", bias + alpha / size * total(*at), -beta))


PATTERNS: dict[str, Pattern] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LRN": _local_response_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _log_softmax,
    "LpNormalization": _lp_norm,
    "RMSNormalization": lambda op: _layer_norm(op, centred=False),
    "Softmax": _softmax,
}
