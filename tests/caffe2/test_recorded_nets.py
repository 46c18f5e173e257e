"""Three nets, against the outputs that Caffe2 itself gave (the build in torch 1.10.2)."""

from pathlib import Path

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.caffe2 import convert
from tests.caffe2.support import dimensions, run
from tests.support.bundles import manifest, optimised, stock_session

DATA = Path(__file__).with_name("data")
NETS = ("recommender", "residual", "tc_op")


def arrays(net, name):
    with np.load(DATA / net / f"{name}.npz") as archive:
        return dict(archive)


def converted(net, predict="predict_net.pb", shapes=None):
    return convert(DATA / net / predict, DATA / net / "init_net.pb", shapes or {}, DATA / net / "inputs.npz")


@pytest.mark.parametrize("pinned", [False, True])
@pytest.mark.parametrize("net", NETS)
def test_a_conversion_gives_the_recorded_outputs(net, pinned):
    feed = arrays(net, "inputs")
    model = converted(net, shapes={name: array.shape for name, array in feed.items() if pinned})
    assert {value.name for value in model.graph.input} == feed.keys()
    outputs = dict(zip(dimensions(model.graph.output), run(model, feed), strict=True))
    assert relative_error(outputs, arrays(net, "outputs")) < 1e-6


@pytest.mark.parametrize("net", NETS)
def test_binary_and_text_give_the_same_model(net):
    assert converted(net) == converted(net, "predict_net.pbtxt")


def test_examples_pin_only_what_operators_need():
    assert dimensions(converted("residual").graph.input) == {"data": ("data_0", 3, "data_2", "data_3")}
    inputs = dimensions(converted("recommender").graph.input)
    assert inputs["dense"] == ("dense_0", arrays("recommender", "inputs")["dense"].shape[1])
    assert (inputs["ids_a"], inputs["lengths_b"]) == (("ids_a_0",), ("lengths_b_0",))


def test_shapes_alone_do_for_floats():
    feed = arrays("residual", "inputs")
    model = convert(DATA / "residual/predict_net.pb", DATA / "residual/init_net.pb", {"data": feed["data"].shape}, None)
    assert model == converted("residual", shapes={"data": feed["data"].shape})


@pytest.mark.parametrize("net", NETS)
def test_a_bundle_gives_the_recorded_outputs(net, tmp_path):
    files = {"init_net": DATA / net / "init_net.pb", "load_inputs": DATA / net / "inputs.npz"}
    images = {name: array.shape for name, array in arrays(net, "inputs").items() if array.ndim == 4}  # to build sooner
    bundle = optimised(DATA / net / "predict_net.pb", tmp_path, input_shapes=images, **files)
    assert manifest(bundle)["library"]
    for with_library in (True, False):
        session = stock_session(bundle, with_library=with_library)
        names = [value.name for value in session.get_outputs()]
        outputs = dict(zip(names, session.run(None, arrays(net, "inputs")), strict=True))
        assert relative_error(outputs, arrays(net, "outputs")) < 1e-5
