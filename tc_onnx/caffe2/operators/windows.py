"""Convolutions and pools."""

from collections.abc import Sequence
from enum import IntEnum
from functools import partial
from typing import Any

from tc_onnx.caffe2.builder import Dimension, Value
from tc_onnx.caffe2.operator import Converter, Operator, require_rank
from tc_onnx.errors import InputError

_PAD_SUFFIXES = "tlbr"


class _LegacyPad(IntEnum):
    NOTSET = 0
    VALID = 1
    SAME = 2
    CAFFE = 3  # pads both ends alike, and rounds the number of windows up


def _spelled(op: Operator, name: str, default: Sequence[int], suffixes: str = "hw") -> list[int]:
    """From `strides`, or `stride`, or `stride_h` with `stride_w`. Caffe2 overlooks a part of such a set."""
    parts = [f"{name}_{suffix}" for suffix in suffixes]
    op.ignore(name, *parts)
    if listed := op.integers(f"{name}s"):
        return listed
    if op.has(name):
        return [op.integer(name)] * len(parts)
    return list(map(op.integer, parts)) if op.has(*parts) else list(default)


def _window(op: Operator, x: Value, taps: Sequence[int]) -> dict[str, Any]:
    """As ONNX's attributes."""
    rank = x.rank - 2
    strides, dilations = (_spelled(op, name, [1] * rank) for name in ("stride", "dilation"))
    pads = _spelled(op, "pad", [0] * 2 * rank, _PAD_SUFFIXES)
    for name, numbers in (("kernel", taps), ("stride", strides), ("dilation", dilations)):
        if len(numbers) != rank or min(numbers) < 1:
            raise InputError(f"its '{name}' must be {rank} positive numbers, one for each dimension of its images")
    if len(pads) != 2 * rank or min(pads) < 0:
        raise InputError(f"its 'pad' must be {2 * rank} numbers, and none negative")
    window = {"kernel_shape": taps, "strides": strides} | ({"dilations": dilations} if max(dilations) > 1 else {})

    mode = op.integer("legacy_pad", _LegacyPad.NOTSET)
    if mode in (_LegacyPad.VALID, _LegacyPad.SAME) and any(pads):
        raise InputError(f"its 'legacy_pad' of {mode} excludes explicit pads")
    if mode in (_LegacyPad.SAME, _LegacyPad.CAFFE) and max(dilations) > 1:
        raise InputError(f"its 'legacy_pad' of {mode} excludes a dilation")
    match mode:
        case _LegacyPad.NOTSET | _LegacyPad.VALID:
            pass
        case _LegacyPad.SAME if all(stride <= size for stride, size in zip(strides, taps, strict=True)):
            return window | {"auto_pad": "SAME_UPPER"}
        case _LegacyPad.SAME:  # ONNX Runtime would fail on the negative pads that longer strides can give
            totals = list(map(partial(_same_total, op), x.shape[2:], taps, strides))
            pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        case _LegacyPad.CAFFE:
            pads[rank:] = map(partial(_caffe_tail, op), x.shape[2:], taps, strides, pads[:rank])
        case _:
            raise InputError(f"its 'legacy_pad' of {mode} is not supported")
    for size, tap_count, dilation, head, tail in zip(x.shape[2:], taps, dilations, pads, pads[rank:], strict=False):
        if isinstance(size, int) and head + size + tail <= (tap_count - 1) * dilation:
            raise InputError("its window is larger than its padded input")
    return window | {"pads": pads}


def _same_total(op: Operator, size: Dimension, taps: int, stride: int) -> int:
    """The padding that gives a window at every stride. Caffe2 takes the first half of -1 to be 0."""
    if taps == 1 and stride <= 2:
        return 0
    if (total := taps - 1 - (op.graph.number(size) - 1) % stride) < -1:
        raise InputError("its 'legacy_pad' of 2 would crop the input, since the stride is so long")
    return max(total, 0)


def _caffe_tail(op: Operator, size: Dimension, taps: int, stride: int, head: int) -> int:
    """The padding at the end with which rounding down gives Caffe's number of windows, whatever the size.

    `stride - 1` more rounds up. Caffe drops a last window that starts past the data, and so does the limit.
    """
    if head >= taps:
        raise InputError("its 'legacy_pad' of 3 needs pads that are smaller than the kernel")
    if not head and stride > taps and (op.graph.number(size) - 1) % stride >= taps:
        raise InputError("with its 'legacy_pad' of 3, the last window would hold no data")
    return min(head + stride - 1, taps - 1)


def _images(op: Operator, x: Value) -> Value:
    require_rank(x, "input", 3, 4, 5)
    return op.channels_first(x)


def _conv(op: Operator) -> Value:
    """In NHWC order, the weights have their channels last too."""
    images, weights, *bias = op.inputs(2, 3)
    op.ignore("no_bias")  # which only its gradient heeds
    x, groups = _images(op, images), op.integer("group", 1)
    require_rank(weights, "weights", x.rank)
    weights = op.channels_first(weights)
    filters, depth, *taps = map(op.graph.number, weights.shape)
    if groups < 1 or filters % groups:
        raise InputError(f"its {filters} filters do not make {groups} groups")
    if _spelled(op, "kernel", taps) != taps:
        raise InputError("its 'kernel' is not the size of its weights")
    op.require_count([x.shape[1]], depth * groups, "channels")
    for each in bias:
        op.require_count(each.shape, filters, "biases")
    bias = [op.graph.reshaped(each, [filters]) for each in bias]
    return op.in_own_order(op.graph.node("Conv", x, weights, *bias, group=groups, **_window(op, x, taps)))


def _pool(kind: str, op: Operator) -> Value:
    x, taps = _images(op, op.input()), _spelled(op, "kernel", [])
    counts_padding = op.integer("count_include_pad", 0) != 0
    if op.integer("global_pooling", 0):
        _require_no_slide(op)
        return op.in_own_order(op.graph.node(f"Global{kind}", x))
    window = _window(op, x, taps)
    if "dilations" in window:
        raise InputError("a pool takes no 'dilation'")
    if any(pad >= size for pad, size in zip(window.get("pads", ()), taps * 2, strict=False)):
        raise InputError("its pads must be smaller than its kernel")
    if kind == "AveragePool":
        window["count_include_pad"] = int(counts_padding)
    return op.in_own_order(op.graph.node(kind, x, **window))


def _require_no_slide(op: Operator) -> None:
    op.ignore("legacy_pad")
    steps = _spelled(op, "stride", []) + _spelled(op, "dilation", [])
    if any(_spelled(op, "pad", [], _PAD_SUFFIXES)) or any(step != 1 for step in steps):
        raise InputError("its 'global_pooling' excludes pads, strides and dilations")


_PLAIN: dict[str, Converter] = {
    "AveragePool": partial(_pool, "AveragePool"),
    "Conv": _conv,
    "MaxPool": partial(_pool, "MaxPool"),
}
CONVERTERS = {name + rank: converter for name, converter in _PLAIN.items() for rank in ("", "1D", "2D", "3D")}
