"""Names, writes in place, inputs and outputs, and what is refused."""

import numpy as np
import pytest

from tc_onnx import InputError
from tc_onnx.caffe2 import convert
from tc_onnx.caffe2.operators import CONVERTERS
from tests.caffe2.support import dimensions, fill, op, returns, run
from tests.support.models import normal
from tests.test_docs import DOCS

X = normal(2, 6)


def names(model):
    return [*dimensions(model.graph.input)], [*dimensions(model.graph.output)]


def test_a_reader_sees_the_last_write_before_it(folder):
    net = op("Relu", "x", "x") + op("Scale", "x", "y", scale=2.0) + op("Tanh", "x", "x") + op("Sum", "y x", "y")
    folder.check(net + returns("y"), {"x": X}, 2 * X.clip(0) + np.tanh(X.clip(0)))
    assert names(folder.convert(net + returns("y"), {"x": X})) == (["x"], ["y"])


def test_an_output_that_overwrites_an_input_gets_a_suffix(folder):
    net = op("Negative", "x", "x_out") + op("Relu", "x", "x") + returns("x x_out")
    folder.check(net, {"x": X}, [X.clip(0), -X])
    assert names(folder.convert(net, {"x": X})) == (["x"], ["x_out_out", "x_out"])


def test_outputs_may_be_copies_inputs_and_weights(folder):
    net = op("Relu", "x", "a") + op("Copy", "a", "b") + op("Alias", "x", "c") + returns("b a c x w a")
    folder.check(net, {"x": X}, [X.clip(0), X.clip(0), X, X, X[0]], {"w": X[0]})
    assert names(folder.convert(net, {"x": X}, {"w": X[0]})) == (["x"], ["b", "a", "c", "x", "w"])


def test_new_values_avoid_the_blobs_names(folder):
    net = op("Relu", "y/0", "y") + op("Tanh", "y", "y") + op("Negative", "y", "y/1")
    folder.check(net, {"y/0": X}, -np.tanh(X.clip(0)))


def test_with_no_outputs_declared_they_are_what_nothing_reads(folder):
    net = (
        op("Concat", "x x", "c info")
        + op("Split", "c", "a b")
        + op("Relu", "a", "a")
        + op("Reshape", "x", "r old", shape=[-1])
    )
    assert names(folder.convert(net, {"x": X})) == (["x"], ["b", "a", "r"])


def test_a_blob_that_is_fed_overrules_the_init_nets_dummy(folder):
    init = op("ConstantFill", "", "x", shape=[1]) + fill("w", X)
    folder.check(op("Add", "x w"), {"x": X}, 2 * X, init)
    with pytest.raises(InputError, match=r"fills every blob.*such as 'x', with --input-shapes or --load-inputs"):
        convert(folder.predict, folder.init, {}, None)


def test_a_declared_input_that_nothing_reads_is_optional(folder):
    net = op("Relu") + 'external_input: "label" external_input: "x"'
    assert names(folder.convert(net, {"x": X}))[0] == ["x"]
    assert names(folder.convert(net, {"x": X, "label": np.arange(2)}))[0] == ["label", "x"]


def test_an_init_net_may_compute_and_hold_what_is_not_needed(folder):
    init = op("XavierFill", "", "w", shape=[6]) + op("CreateMutex", "", "lock") + fill("w", X[0])
    folder.check(op("Add", "x w"), {"x": X}, X + 3 * X[0], init + op("Scale", "w", "w", scale=3.0))


def test_a_batch_stays_open_where_features_are_pinned(folder):
    weights = {"w": normal(3, 8), "b": normal(3)}
    net = op("MaxPool", "x", "p", kernel=2, stride=2) + op("FC", "p w b")
    model = folder.convert(net, {"x": normal(5, 2, 4, 4)}, weights)
    assert dimensions(model.graph.input) == {"x": ("x_0", 2, 4, 4)}
    assert run(model, {"x": normal(7, 2, 4, 4)})[0].shape == (7, 3)


def test_hints_for_engines_are_passed_over(folder):
    net = op("Relu", order="NCHW", use_cudnn=True, cudnn_exhaustive_search=False, ws_nbytes_limit=1 << 26)
    folder.check(net, {"x": X}, X.clip(0))


def test_an_unfilled_mask_is_no_output(folder):
    assert names(folder.convert(op("Dropout", "x", "y mask", is_test=1) + returns("mask y"), {"x": X}))[1] == ["y"]


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (op("RoIAlign") + op("Relu") + op("LSTMUnit", "y", "z") + returns("y"), "supported: 'RoIAlign', 'LSTMUnit'$"),
        (op("Relu", slope=0.5), r"Relu \(operator 1 of .*its argument 'slope' is not supported"),
        (op("Relu", "x x"), "it has 2 inputs, but takes 1"),
        (op("Relu", "x", "y z"), "it has 2 outputs, but gives 1"),
        (op("Relu") + returns("z"), "writes its output 'z'"),
        (op("Relu") + op("Sum", "", "z"), "takes at least 1"),
        (op("Softmax", axis=1.0), "'axis' must be an integer"),
        (op("Softmax", axis=2), "'axis' is 2, which is out of range"),
        (op("Scale", scale="two"), "'scale' must be a number"),
        (op("Transpose", axes=1), "'axes' must be a list of integers"),
        (op("Concat", order="CHWN"), "neither NCHW nor NHWC"),
        (op("Softmax", axis=1, again=0).replace("again", "axis"), "two different arguments named 'axis'"),
        (op("Dropout"), "training mode"),
        (
            op("Dropout", "x", "y mask", is_test=1) + op("Copy", "mask", "z"),
            "'mask', which Caffe2 fills only in training",
        ),
        (op("GaussianFill", "x"), "GaussianFill.*draws random numbers"),
    ],
)
def test_refusals(net, message, folder):
    with pytest.raises(InputError, match=message):
        folder.convert(net, {"x": X})


@pytest.mark.parametrize(("written", "read"), ["ab", "ba"])
def test_a_write_through_an_alias_is_refused_if_it_could_show(written, read, folder):
    net = op("Negative", "x", "a") + op("Alias", "a", "b") + op("Relu", written, written)
    folder.check(net + returns(written), {"x": X}, np.maximum(-X, 0))
    with pytest.raises(InputError, match=f"Relu .* may also overwrite '{read}', through Alias"):
        folder.convert(net + returns(read), {"x": X})


def test_a_net_whose_only_output_is_unfilled(folder):
    with pytest.raises(InputError, match="no output that Caffe2 fills"):
        folder.convert(op("Dropout", "x", "y mask", is_test=1) + returns("mask"), {"x": X})


def test_the_docs_list_every_operator():
    page = (DOCS / "caffe2.md").read_text()
    assert [name for name in CONVERTERS if name.rstrip("123D").removesuffix("Fused8BitRowwise") not in page] == []
