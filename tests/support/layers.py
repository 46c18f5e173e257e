"""Small inputs for each ready layer, and a check of derived gradients by finite differences."""

import numpy as np
from numpy.testing import assert_allclose

from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.gradients import backward
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension

_STEP = 1e-6


def _floats(*shapes):
    random = np.random.default_rng([size for shape in shapes for size in shape])
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


_WINDOWS = {"kH": 3, "kW": 2, "sH": 2, "sW": 2}
_STRIDES = {"sh": 2, "sw": 3}

# The constants and the inputs of each layer.
EXAMPLES = {
    "abs": ({}, _floats((3, 4))),
    "add": ({}, _floats((5,), (5,))),
    "avgpool": (_WINDOWS, _floats((1, 2, 6, 5))),
    "batch_matmul": ({}, _floats((2, 3, 4), (2, 4, 2))),
    "batchnorm": ({"momentum": 0.25, "eps": 1e-5}, _floats((2, 3, 2, 2), (3,), (3,))),
    "cast": ({"constant": 0.5}, _floats((3, 4))),
    "concat": ({}, _floats((3, 4), (3, 4))),
    "convolution": ({}, _floats((2, 2, 4, 4), (3, 2, 3, 2), (3,))),
    "convolution_strided": (_STRIDES, _floats((1, 2, 6, 6), (3, 2, 3, 2), (3,))),
    "copy": ({"dimParams": "A, B, C", "dimIndices": "a, b, c"}, _floats((2, 3, 4))),
    "copy2D": ({}, _floats((3, 4))),
    "cosine": ({}, _floats((5,))),
    "cosine_similarity": ({"eps": 1e-8}, _floats((3, 4), (3, 4))),
    "fcrelu": ({}, _floats((3, 4), (5, 4), (5,))),
    "fully_connected": ({}, _floats((3, 4), (5, 4), (5,))),
    "group_convolution": ({}, _floats((1, 2, 2, 4, 3), (2, 3, 2, 2, 2), (2, 3))),
    "group_convolution_strided": (_STRIDES, _floats((1, 2, 2, 4, 5), (2, 2, 2, 2, 2), (2, 2))),
    "indexing": ({"L": 3}, [*_floats((4, 3)), np.int32([2, 0, 2, 1])]),
    "layernorm": ({"eps": 1e-5}, _floats((2, 2, 5))),
    "lookup_table": ({}, [*_floats((4, 3)), np.int32([[3, 0, 3], [1, 3, 0]])]),
    "matmul": ({}, _floats((3, 4), (4, 5))),
    "maxpool": (_WINDOWS, _floats((1, 2, 6, 5))),
    "relu": ({}, _floats((3, 4))),
    "scale": ({"s": -2.5}, _floats((3, 4))),
    "sigmoid": ({}, _floats((2, 2, 2, 3))),
    "small_mobilenet": ({}, _floats((2, 4, 4), (2, 2, 3), (2,), (3, 2), (3,))),
    "softmax": ({}, _floats((3, 4))),
    "Tanh": ({}, _floats((5,))),
    "tensordot": ({}, _floats((1, 2, 3, 2, 2), (1, 3, 2, 2, 2))),
    "transpose": ({}, _floats((2, 3, 2, 4))),
}
DIFFERENTIABLE = [name for name in EXAMPLES if name != "cast"]


def _weighted_change(ahead, behind, weights):
    moved = ahead != behind  # a mask's -inf does not
    return np.dot(ahead[moved] - behind[moved], weights[moved])


def check_gradients(forward, arrays, sizes=None):
    """Holds the gradient of each input, in double, against central differences along random directions."""
    random = np.random.default_rng(0)
    wanted = [position for position, tensor in enumerate(forward.inputs) if tensor.dtype.is_float]
    derived = backward(forward, wanted)
    source = format_comprehension(derived)
    assert parse(source) == {derived.name: derived}, source

    def outputs(inputs):
        return [output for output in evaluate(forward, inputs, sizes) if output.dtype.kind == "f"]

    weights = [np.asarray(random.standard_normal(output.shape)) for output in outputs(arrays)]
    for position, gradient in zip(wanted, evaluate(derived, [*arrays, *weights], sizes), strict=True):
        assert (gradient.shape, gradient.dtype) == (arrays[position].shape, np.float64)
        direction = random.standard_normal(gradient.shape)
        ahead, behind = (
            outputs([*arrays[:position], np.asarray(arrays[position] + step * direction), *arrays[position + 1 :]])
            for step in (_STEP, -_STEP)
        )
        slope = sum(map(_weighted_change, ahead, behind, weights)) / (2 * _STEP)
        assert_allclose(np.sum(gradient * direction), slope, rtol=1e-6, atol=1e-6, equal_nan=False, err_msg=source)
    return derived
