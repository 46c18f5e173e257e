import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.gradients import backward
from tc_onnx.lang.parser import parse
from tc_onnx.layers.database import database
from tests.support.layers import DIFFERENTIABLE, EXAMPLES, check_gradients


def windows(x, shape, strides=(1, 1)):
    return sliding_window_view(x, shape, axis=(-2, -1))[..., :: strides[0], :: strides[1], :, :]


def convolution(x, weights, bias, sh=1, sw=1):
    """With groups or without."""
    patches = windows(x, weights.shape[-2:], (sh, sw))
    return np.einsum("b...cyxuv,...fcuv->b...fyx", patches, weights) + bias[..., None, None]


def small_mobilenet(x, taps, tap_bias, mix, mix_bias):
    first = np.maximum(np.einsum("cyxuv,cuv->cyx", windows(x, taps.shape[1:]), taps) + tap_bias[:, None, None], 0)
    return first, np.maximum(np.tensordot(mix, first, 1) + mix_bias[:, None, None], 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True), np.exp(x).sum(1) / np.exp(x.max(1)), x.max(1)


def cosine_similarity(a, b, eps):
    lengths = np.linalg.norm([a, b], axis=2)
    return np.vecdot(a, b) / np.maximum(lengths.prod(0), eps), *lengths**2


def layernorm(x, eps):
    centred = x - x.mean(2, keepdims=True)
    return centred / np.sqrt(x.var(2, keepdims=True) + eps), x.mean(2), centred, x.var(2)


def batchnorm(x, old_mean, old_variance, momentum, eps):
    mean, variance = x.mean((0, 2, 3)), x.var((0, 2, 3))
    centred = x - mean[:, None, None]
    y = centred / np.sqrt(variance + eps)[:, None, None]
    running = ((1 - momentum) * old + momentum * new for old, new in ((old_mean, mean), (old_variance, variance)))
    return y, *running, mean, centred, centred**2, variance, y


REFERENCES = {
    "abs": np.abs,
    "add": np.add,
    "avgpool": lambda x, kH, kW, sH, sW: windows(x, (kH, kW), (sH, sW)).mean((-2, -1)),
    "batch_matmul": np.matmul,
    "batchnorm": batchnorm,
    "cast": lambda x, constant: (x + constant).astype(np.int32),
    "concat": lambda a, b: np.stack([a.T, b.T], 1),
    "convolution": convolution,
    "convolution_strided": convolution,
    "copy": lambda x, **_: x,
    "copy2D": np.copy,
    "cosine": np.cos,
    "cosine_similarity": cosine_similarity,
    "fcrelu": lambda x, weights, bias: np.maximum(x @ weights.T + bias, 0),
    "fully_connected": lambda x, weights, bias: x @ weights.T + bias,
    "group_convolution": convolution,
    "group_convolution_strided": convolution,
    "indexing": lambda table, chosen, L: table[chosen[:L]],
    "layernorm": layernorm,
    "lookup_table": lambda table, chosen: table[chosen].sum(-1),
    "matmul": np.matmul,
    "maxpool": lambda x, kH, kW, sH, sW: windows(x, (kH, kW), (sH, sW)).max((-2, -1)),
    "relu": lambda x: np.maximum(x, 0),
    "scale": lambda x, s: x * s,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "small_mobilenet": small_mobilenet,
    "softmax": softmax,
    "Tanh": np.tanh,
    "tensordot": lambda a, b: np.einsum("brdyx,bdcyx->brcyx", a, b),
    "transpose": lambda x: x.transpose(1, 0, 3, 2),
}


def layer(name, key="lang", dtype="float"):
    constants, source = EXAMPLES[name][0], database[name][key].replace("float", dtype)
    return parse(source.format(**constants) if constants else source)[name if key == "lang" else f"{name}_grad"]


def in_double(arrays):
    return [array.astype(np.float64) if array.dtype.kind == "f" else array for array in arrays]


def test_every_layer_has_an_example_and_a_reference():
    assert database.keys() == EXAMPLES.keys() == REFERENCES.keys()
    assert len(database) == 30


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_layer_agrees_with_numpy(name):
    constants, inputs = EXAMPLES[name]
    expected = REFERENCES[name](*in_double(inputs), **constants)
    expected = expected if isinstance(expected, tuple) else [expected]
    for actual, reference in zip(evaluate(layer(name), inputs), expected, strict=True):
        assert (actual.shape, actual.dtype.kind) == (reference.shape, reference.dtype.kind)
        assert_allclose(actual, reference, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_derived_gradient_agrees_with_finite_differences(name):
    check_gradients(layer(name, dtype="double"), in_double(EXAMPLES[name][1]))


def test_the_written_gradient_agrees_with_the_derived_one():
    forward, inputs = layer("convolution_strided"), EXAMPLES["convolution_strided"][1]
    inputs = [*inputs, np.sin(*evaluate(forward, inputs))]
    written = evaluate(layer("convolution_strided", "grad"), inputs)
    for actual, expected in zip(written, evaluate(backward(forward, [0, 1, 2]), inputs), strict=True):
        assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_a_saturated_sigmoid_has_a_slope_of_zero():
    x = np.float32([-200, 0, 200]).reshape(1, 1, 1, 3)
    [slopes] = evaluate(backward(layer("sigmoid"), [0]), [x, np.ones_like(x)])
    assert slopes.ravel().tolist() == [0, 0.25, 0]
