"""Convolutions and pools, against loops over their windows."""

import itertools
import math

import numpy as np
import pytest

from tc_onnx import InputError
from tests.caffe2.support import op, run
from tests.support.models import normal

X = normal(2, 4, 7, 8)


def windows(x, taps, strides, heads, counts, dilations):
    """Each place with the elements under its window, in float64. Padding is NaN."""
    margin = 12
    padded = np.pad(x.astype(np.float64), [(0, 0)] * 2 + [(margin, margin)] * len(taps), constant_values=np.nan)
    for place in itertools.product(*map(range, counts)):
        starts = [margin + p * stride - head for p, stride, head in zip(place, strides, heads, strict=True)]
        ranges = [slice(s, s + t * d, d) for s, t, d in zip(starts, taps, dilations, strict=True)]
        yield place, padded[:, :, *ranges]


def counted(x, taps, strides, pads, dilations=None):
    sizes = zip(x.shape[2:], taps, strides, pads, pads[len(taps) :], dilations or [1] * len(taps), strict=False)
    return [(n + head + tail - (t - 1) * d - 1) // s + 1 for n, t, s, head, tail, d in sizes]


def convolved(x, w, b, strides, pads, dilations=None, groups=1, counts=None):
    taps = w.shape[2:]
    counts, dilations = counts or counted(x, taps, strides, pads, dilations), dilations or [1] * len(taps)
    y = np.zeros((len(x), len(w), *counts))
    for place, window in windows(x, taps, strides, pads[: len(taps)], counts, dilations):
        data = np.nan_to_num(window).reshape(len(x), groups, -1)
        y[:, :, *place] = (
            np.einsum("ngk,gfk->ngf", data, w.reshape(groups, len(w) // groups, -1)).reshape(len(x), -1) + b
        )
    return y


def pooled(x, kind, taps, strides, pads, counts=None, count_include_pad=0):
    counts = counts or counted(x, taps, strides, pads)
    y = np.zeros((*x.shape[:2], *counts))
    for place, window in windows(x, taps, strides, pads[: len(taps)], counts, [1] * len(taps)):
        flat = window.reshape(*x.shape[:2], -1)
        average = np.nansum(flat, -1) / math.prod(taps) if count_include_pad else np.nanmean(flat, -1)
        y[:, :, *place] = np.nanmax(flat, -1) if kind == "MaxPool" else average
    return y


def caffe_count(size, taps, stride, pad):
    count = math.ceil((size + 2 * pad - taps) / stride) + 1
    return count - 1 if pad and (count - 1) * stride >= size + pad else count


def same(x, taps, strides):
    """The counts of windows, and the pads before them. An odd pad's larger half comes last."""
    counts = [math.ceil(n / s) for n, s in zip(x.shape[2:], strides, strict=True)]
    totals = [(c - 1) * s + t - n for c, s, t, n in zip(counts, strides, taps, x.shape[2:], strict=True)]
    return counts, [max(total, 0) // 2 for total in totals]


def last(x):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1))


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("arguments", "taps", "strides", "pads", "dilations", "groups"),
    [
        ({"kernel": 3}, (3, 3), (1, 1), (0, 0, 0, 0), None, 1),
        ({"kernel": 3, "stride": 2, "pad": 1, "group": 2}, (3, 3), (2, 2), (1, 1, 1, 1), None, 2),
        ({"kernel_h": 3, "kernel_w": 2, "stride_h": 1, "stride_w": 2}, (3, 2), (1, 2), (0, 0, 0, 0), None, 1),
        ({"kernel": 2, "pad_t": 0, "pad_l": 1, "pad_b": 2, "pad_r": 3}, (2, 2), (1, 1), (0, 1, 2, 3), None, 1),
        ({"kernel": 2, "pad_t": 1, "stride_h": 2}, (2, 2), (1, 1), (0, 0, 0, 0), None, 1),
        ({"kernels": [1, 3], "strides": [2, 1], "pads": [1, 0, 0, 2]}, (1, 3), (2, 1), (1, 0, 0, 2), None, 1),
        ({"kernel": 3, "dilation": 2, "pad": 2, "group": 4}, (3, 3), (1, 1), (2, 2, 2, 2), (2, 2), 4),
        ({"kernel": 2, "dilation_h": 3, "dilation_w": 1, "legacy_pad": 1}, (2, 2), (1, 1), (0, 0, 0, 0), (3, 1), 1),
    ],
)
def test_conv(arguments, taps, strides, pads, dilations, groups, order, folder):
    w, b, laid = normal(8, 4 // groups, *taps), normal(8), last if order == "NHWC" else np.asarray
    expected = laid(convolved(X, w, b, strides, pads, dilations, groups))
    folder.check(op("Conv", "x w b", order=order, **arguments), {"x": laid(X)}, expected, {"w": laid(w), "b": b})


@pytest.mark.parametrize("rank", [1, 3])
def test_other_ranks_with_no_bias_and_weights_that_are_fed(rank, folder):
    x, w, ones = normal(2, 3, *[5] * rank), normal(4, 3, *[2] * rank), [1] * rank
    arguments = {"kernels": [2] * rank, "pads": ones * 2, "order": "NHWC"}
    expected = last(convolved(x, w, 0, ones, ones * 2))
    folder.check(op(f"Conv{rank}D", "x w", **arguments), {"x": last(x), "w": last(w)}, expected)
    for kind in ("MaxPool", "AveragePool"):
        folder.check(
            op(f"{kind}{rank}D", **arguments), {"x": last(x)}, last(pooled(x, kind, [2] * rank, ones, ones * 2))
        )


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (2, 1), (3, 2), (4, 3), (1, 2), (2, 3), (3, 5)])
def test_same_padding(size, stride, folder):
    taps, strides, w = [size] * 2, [stride] * 2, normal(3, 4, size, size)
    (counts, heads), arguments = same(X, taps, strides), {"kernel": size, "stride": stride, "legacy_pad": 2}
    folder.check(op("Conv", "x w", **arguments), {"x": X}, convolved(X, w, 0, strides, heads, counts=counts), {"w": w})
    for kind, includes in (("MaxPool", 0), ("AveragePool", 0), ("AveragePool", 1)):
        expected = pooled(X, kind, taps, strides, heads, counts, includes)
        folder.check(op(kind, count_include_pad=includes, **arguments), {"x": X}, expected)


@pytest.mark.parametrize(("size", "stride", "pad"), [(3, 2, 0), (3, 2, 1), (2, 2, 0), (2, 2, 1), (3, 3, 2), (2, 4, 1)])
def test_caffes_rounding_holds_at_every_size(size, stride, pad, folder):
    taps, strides, w = [size] * 2, [stride] * 2, normal(2, 4, size, size)
    arguments = {"kernel": size, "stride": stride, "pad": pad, "legacy_pad": 3}
    kinds = [("MaxPool", 0), ("AveragePool", 0), ("AveragePool", 1)]
    net = "".join(op(kind, "x", f"y{n}", count_include_pad=c, **arguments) for n, (kind, c) in enumerate(kinds))
    model = folder.convert(net + op("Conv", "x w", **arguments), {"x": X}, {"w": w})
    for height in (3, 5, 6):
        x = normal(1, 4, height, height + 5)
        counts = [caffe_count(n, size, stride, pad) for n in x.shape[2:]]
        expected = [pooled(x, kind, taps, strides, [pad] * 2, counts, includes) for kind, includes in kinds]
        expected.append(convolved(x, w, 0, strides, [pad] * 2, counts=counts))
        for actual, wanted in zip(run(model, {"x": x}), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-5, strict=False)


def test_caffes_rounding_with_gaps_between_windows(folder):
    x, net = normal(1, 2, 7, 8), op("MaxPool", kernel=2, stride=3, legacy_pad=3)
    folder.check(net, {"x": x}, pooled(x, "MaxPool", [2, 2], [3, 3], [0, 0], [3, 3]))
    with pytest.raises(InputError, match="the last window would hold no data"):
        folder.convert(net, {"x": normal(1, 2, 7, 9)})


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("kind", "includes"), [("MaxPool", None), ("AveragePool", None), ("AveragePool", 1)])
def test_pools(kind, includes, order, folder):
    laid, counting = last if order == "NHWC" else np.asarray, {"count_include_pad": 1} if includes else {}
    net = op(kind, kernel_h=3, kernel_w=2, stride=2, pads=[2, 0, 1, 1], order=order, **counting)
    folder.check(net, {"x": laid(X)}, laid(pooled(X, kind, [3, 2], [2, 2], [2, 0, 1, 1], None, includes)))
    net = op(kind, global_pooling=1, kernel=0, stride=1, pad=0, legacy_pad=3, order=order, **counting)
    folder.check(net, {"x": laid(X)}, laid((np.max if kind == "MaxPool" else np.mean)(X, (2, 3), keepdims=True)))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (op("Conv", "x w", kernel=5), "'kernel' is not the size of its weights"),
        (op("Conv", "x w", kernel=3, group=4), "6 filters do not make 4 groups"),
        (op("Conv", "x w", kernel=3, activation="Relu"), "'activation' is not supported"),
        (op("Conv", "x w", kernel=3, legacy_pad=2, dilation=2), "excludes a dilation"),
        (op("Conv", "x w", kernel=3, legacy_pad=1, pad=1), "excludes explicit pads"),
        (op("Conv", "x w", kernel=3, legacy_pad=4), "'legacy_pad' of 4 is not supported"),
        (op("Conv", "x w", kernel=3, legacy_pad=2, stride=7), "would crop"),
        (op("Conv", "x w", kernel=3, stride=0), "'stride' must be 2 positive numbers"),
        (op("Conv", "x w", kernel=3, pads=[1, 1]), "'pad' must be 4 numbers"),
        (op("MaxPool"), "'kernel' must be 2 positive numbers"),
        (op("MaxPool", kernel=8), "larger than its padded input"),
        (op("MaxPool", kernel=2, pad=2), "smaller than its kernel"),
        (op("MaxPool", kernel=2, dilation=2), "takes no 'dilation'"),
        (op("MaxPool", global_pooling=1, pad=1), "excludes pads"),
    ],
)
def test_refusals(net, message, folder):
    with pytest.raises(InputError, match=message):
        folder.convert(net, {"x": X}, {"w": normal(6, 4, 3, 3)}, pinned=True)
