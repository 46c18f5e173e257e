"""Seeded random convolutional networks, wide enough for channels-last layouts and Winograd's identity."""

import random

import numpy as np
from onnx import TensorProto, helper

from tests.support.models import Network, normal

_BLOCKS = (
    "dense", "dense", "residual", "inverted", "strided", "grouped", "transposed", "branches", "pool", "causal", "mean",
)  # fmt: skip


def random_convnet(seed):
    """A model and its feeds. A third of the models have open sizes, and a feed at each of three."""
    choose, net = random.Random(seed).choice, Network(np.float32)
    rank, is_open, channels = choose([1, 2, 2]), seed % 3 == 0, choose([3, 16, 20])
    lengths = [choose([40, 61, 150])] if rank == 1 else [choose([7, 12, 14, 19]) for _ in range(2)]
    first, x = channels, "x"

    def conv(x, depth, filters, taps, stride=1, dilation=1, group=1):
        weights = net.random(filters, depth // group, *[taps] * rank, fan_in=depth // group * taps**rank)
        bias = [net.random(filters)] * choose([0, 1, 1])
        window = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": [taps // 2 * dilation] * 2 * rank}
        return net.op("Conv", x, weights, *bias, group=group, **window)

    def activation(x):
        return net.op(choose(["Relu", "LeakyRelu", "Sigmoid"]), x)

    for _ in range(choose([1, 2, 3])):
        width, taps = choose([16, 24, 35]), choose([3, 3, 5, 7][: 5 - rank])
        match choose(_BLOCKS):
            case "dense":
                x, channels = activation(conv(x, channels, width, taps, dilation=choose([1, 1, 2]))), width
            case "residual":
                x = net.op("Add", conv(activation(x), channels, channels, taps, dilation=choose([1, 3])), x)
            case "inverted":
                wide = activation(conv(x, channels, 2 * width, 1))
                wide = activation(conv(wide, 2 * width, 2 * width, taps, stride=choose([1, 2]), group=2 * width))
                x, channels = conv(wide, 2 * width, width, 1), width
            case "strided":
                x, channels = conv(x, channels, width, taps, stride=2), width
            case "grouped":
                x, channels = conv(activation(conv(x, channels, 32, 1)), 32, 32, 3, group=2), 32
            case "transposed":
                weights = net.random(channels, width, *[choose([2, 3, 4])] * rank, fan_in=channels * 2**rank)
                pads = [choose([0, 1]), *[0] * (2 * rank - 1)]
                x, channels = (
                    net.op("ConvTranspose", x, weights, net.random(width), strides=[2] * rank, pads=pads),
                    width,
                )
            case "branches":
                x = net.op("Concat", conv(x, channels, width, 1), activation(conv(x, channels, 16, 3)), axis=1)
                channels = width + 16
                x = net.op("BatchNormalization", x, *(0.5 + np.abs(net.random(channels)) for _ in range(4)))
            case "pool":
                x, channels = conv(x, channels, width, 3), width
                x = net.op(choose(["MaxPool", "AveragePool"]), x, kernel_shape=[3] * rank, pads=[1] * 2 * rank)
            case "causal":
                x = net.op("Slice", conv(x, channels, 32, 1), *(np.array([n]) for n in (0, 11, 2)))
                x = net.op("Conv", x, net.random(width, 32, *[3] * rank), pads=[2] * rank + [0] * rank)
                channels = width
            case "mean":
                x, channels = net.op("ReduceMean", conv(x, channels, width, 3), axes=[choose([2, -1])]), width
    shape = ["n", first, *("hw"[:rank])] if is_open else [choose([1, 2]), first, *lengths]
    model = net.model("convnet", [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)], None, 17, 8)
    shapes = [[1, first, *lengths], [2, first, *[9, 5][:rank]], [1, first, *[1] * rank]] if is_open else [shape]
    return model, [{"x": normal(*each)} for each in shapes]
