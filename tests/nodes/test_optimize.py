"""Models with bare layers through the whole product."""

import numpy as np
import onnxruntime
import pytest

from tc_onnx import InputError
from tc_onnx.accuracy import relative_error
from tc_onnx.nodes.bodies import with_bodies
from tc_onnx.trial import Conditions, Trial
from tests.nodes.layers import DENSE, network, network_of, with_layers
from tests.support.bundles import assert_same_results, manifest, optimised, snapshot, stock_session
from tests.support.models import normal, saved


def test_a_layer_fuses_with_its_neighbours_and_finds_external_weights(tmp_path):
    (folder := tmp_path / "own").mkdir()
    path = saved(network(), folder, save_as_external_data=True, location="weights")
    before = snapshot(folder)
    bundle = optimised(path, tmp_path)
    assert snapshot(folder) == before
    *_, layer, neighbour = manifest(bundle)["kernels"][-1]["calls"][0]
    assert (layer.partition("_")[0], neighbour, manifest(bundle)["nodes"]["after"]) == ("Comprehension", "Tanh #2", 1)
    assert "dense" not in "".join(each.read_text() for each in (bundle / "kernels").iterdir())
    for with_library in (True, False):
        session = stock_session(bundle, with_library=with_library)
        for x in (normal(0, 64), normal(1, 64), normal(37, 64)):
            assert relative_error(session.run(None, {"x": x})[0], network_of(x)) < 1e-5
    assert Trial(bundle, Conditions()).check().error < 1e-5


def test_gathers_scatters_and_several_outputs_at_pinned_sizes(tmp_path):
    source = """def pool(float(V, D) Table, int64(N) Ids, int32(N) Bins, float gain) -> (float(6, D) Sums, Best) {
        Sums(Bins(n), d) +=! gain * Table(Ids(n), d)
        Best(b) argmax=! Sums(b, d)
    }"""
    text = "g (int64[n] ids, int32[n] bins) => (y, best) { sums, best = pool(t, ids, bins, gain)  y = Relu(sums) }"
    model = with_layers(text, pool=source, t=normal(50, 16), gain=np.float32(0.5))
    bundle = optimised(model, tmp_path, dims={"n": 40}, keep_all=False)
    feed = {"ids": np.arange(40), "bins": np.arange(40, dtype=np.int32) % 5}
    assert_same_results(with_bodies(model), bundle, feed)


def test_a_bundle_with_no_kernel_holds_the_completed_model(tmp_path):
    text = """g (float[n, 3] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = dense(x, w, b) }, else_branch = e () => (z) { z = Neg(x) }>
    }"""
    bundle = optimised(with_layers(text, dense=DENSE, w=normal(3, 3), b=normal(3)), tmp_path)
    assert manifest(bundle)["library"] is None
    session = onnxruntime.InferenceSession(bundle / "model.onnx", providers=["CPUExecutionProvider"])
    [y] = session.run(None, {"x": normal(5, 3), "c": np.array(True)})
    assert relative_error(y, np.maximum(normal(5, 3) @ normal(3, 3).T + normal(3), 0)) < 1e-5


def test_pinned_sizes_that_disagree(tmp_path):
    with pytest.raises(InputError, match="dimension 1 of 'W' is 64, but must be K = 60"):
        optimised(network("float[batch, depth] x"), tmp_path, dims={"depth": 60})


def test_a_precondition_on_open_sizes_outlasts_the_read_that_needs_it(tmp_path):
    source = "def f(float(N) X, float(M) Z) -> (Y, Unused) { Y(i) = 2 * X(i)  Unused(i) = Z(i) where i in 0:N }"
    text = "g (float[n] x, float[m] z) => (y) { a, unused = f(x, z)  y = Neg(a) }"
    bundle = optimised(with_layers(text, f=source), tmp_path)
    for with_library in (True, False):
        session = stock_session(bundle, with_library=with_library)
        assert (session.run(None, {"x": normal(3), "z": normal(4)})[0] == -2 * normal(3)).all()
        assert session.run(None, {"x": normal(0), "z": normal(0)})[0].size == 0
        with pytest.raises(Exception, match=r"do not fit|disagree|out of range"):
            session.run(None, {"x": normal(4), "z": normal(3)})


def test_a_precondition_on_pinned_sizes_is_checked_beside_open_ones():
    source = "def f(float(B, N) X, float(M) Z) -> (Y) { Y(b, i) = X(b, i) + Z(i) where i in 0:N }"
    with pytest.raises(InputError, match=r"'Z\(i\)' reads outside 'Z', whose shape is \(3\), for b in 0:B, i in 0:4"):
        with_bodies(with_layers("g (float[n, 4] x) => (y) { y = f(x, z) }", f=source, z=normal(3)))


def test_an_init_net_needs_a_caffe2_net(tmp_path):
    with pytest.raises(InputError, match="is not a Caffe2 net"):
        optimised(network(), tmp_path, init_net=tmp_path / "model.onnx")
