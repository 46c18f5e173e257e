"""Comprehensions in a net."""

import numpy as np
import pytest

from tc_onnx import InputError
from tests.caffe2.support import dimensions, op
from tests.support.models import normal

SOURCE = """
def scaled(float(R, C) X, float(C) W, float gain) -> (Y, Total) {
    Y(r, c) = gain * X(r, c) * W(c)
    Total(r) +=! Y(r, c)
}
def strided(float(R, C) X, int32 step) -> (Y) {
    Y(r, c) = X(r, step * c)
}
"""
X, WEIGHTS = normal(3, 5), {"w": normal(5), "gain": np.float32([2]), "step": np.array(2, np.int32)}
SCALED = 2 * np.float64(X) * WEIGHTS["w"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"tc_def": SOURCE, "tc_name": "scaled", "mapping_options": b"\x80\x01", "inputs_used_by_gradient": [0]},
        {"tcDef": SOURCE, "tcName": "scaled", "tcGradDef": "", "tcGradName": "", "profile": 1},
        {"tc_def": "", "tc_name": "", "tc_grad_def": SOURCE, "tc_grad_name": "scaled", "is_backward": 1},
    ],
    ids=["last", "0.1.1", "backward"],
)
def test_spellings(arguments, folder):
    folder.check(op("TcOp", "x w gain", "x total", **arguments), {"x": X}, [SCALED, SCALED.sum(1)], WEIGHTS)


def test_its_shapes_reach_the_next_operator(folder):
    net = op("TcOp", "x w gain", "y total", tc_def=SOURCE, tc_name="scaled") + op("Transpose", "y", "y")
    model = folder.convert(net, {"x": X}, WEIGHTS)
    assert dimensions(model.graph.output) == {"total": ("x_0",), "y": (5, "x_0")}


def test_a_stride_comes_from_the_init_net(folder):
    net = op("TcOp", "x step", tc_def=SOURCE, tc_name="strided") + op("Split", "y", "a b c")
    folder.check(net, {"x": X}, [X[:, [0]], X[:, [2]], X[:, [4]]], WEIGHTS)
    with pytest.raises(InputError, match="'step' decides shapes"):
        folder.convert(net, {"x": X, "step": WEIGHTS["step"]})


def test_a_sum_into_a_blob_that_holds_a_value_is_refused(folder):
    source = "def f(float(R, C) X) -> (Y) { Y(c) += X(r, c) }"
    folder.check(op("TcOp", tc_def=source, tc_name="f"), {"x": X}, X.sum(0))
    for earlier, weights in ((op("Relu", "x", "w"), None), ("", WEIGHTS)):
        with pytest.raises(InputError, match="'Y' would fold into what its blob holds"):
            folder.convert(earlier + op("TcOp", "x", "w", tc_def=source, tc_name="f"), {"x": X}, weights)


@pytest.mark.parametrize(
    ("inputs", "arguments", "message"),
    [
        ("x w gain", {"tc_name": "scaled"}, "lacks the argument 'tc_def'"),
        ("x w gain", {"tc_def": SOURCE, "tc_name": "other"}, "no def named 'other'"),
        ("x w gain", {"tc_def": SOURCE.replace("W(c)", "V(c)"), "tc_name": "scaled"}, "TcOp .*line 3"),
        ("x w", {"tc_def": SOURCE, "tc_name": "scaled"}, "has 2 inputs, but takes 3"),
        ("x x gain", {"tc_def": SOURCE, "tc_name": "scaled"}, "'W' must be float32 of rank 1"),
        ("x gain gain", {"tc_def": SOURCE, "tc_name": "scaled"}, "elements along the size 'C'"),
    ],
)
def test_refusals(inputs, arguments, message, folder):
    with pytest.raises(InputError, match=message):
        folder.convert(op("TcOp", inputs, "y total", **arguments), {"x": X}, WEIGHTS)
