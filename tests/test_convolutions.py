"""Convolutional networks through the whole product."""

import numpy as np
import onnx
import pytest

import tc_onnx
from tc_onnx.tune import tuner
from tc_onnx.tune.contest import team_seconds
from tc_onnx.tune.workers import Failure
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.models import model_from_text, normal, oracle

TEXT = "g (float[1, 32, 40] x) => (y) { c = Conv<pads=[1, 1]>(x, w, b)  r = Relu(c)  y = Conv<strides=[2]>(r, v) }"


def network():
    return model_from_text(TEXT, w=normal(32, 32, 3) / 10, b=normal(32), v=normal(20, 32, 5) / 10)


def uses_winograd(bundle):
    return any("== 0 ?" in source.read_text() for source in bundle.glob("kernels/*.tc"))


def test_a_packed_weight_is_stored_once_and_a_transformed_one_beside_its_source(tmp_path):
    bundle = optimised(network(), tmp_path)
    assert uses_winograd(bundle)
    assert_same_results(network(), bundle, {"x": normal(1, 32, 40)})
    names = {tensor.name for tensor in onnx.load(bundle / "model.onnx").graph.initializer}
    assert (names & {"w", "b", "v"}, len(names)) == ({"w", "b"}, 4)


def test_winograd_can_be_turned_off(tmp_path):
    assert not uses_winograd(optimised(network(), tmp_path, winograd=False))


def test_winograd_is_left_out_where_it_fails_the_check(tmp_path):
    """It would spread the NaN over a whole tile, and the original spreads it over one window."""
    model = model_from_text("g (float[1, 32, 40] x) => (y) { y = Conv<pads=[1, 1]>(x, w) }", w=normal(32, 32, 3))
    x = normal(1, 32, 40)
    x[0, 0, 21] = np.nan
    np.savez(tmp_path / "inputs.npz", x=x)
    with pytest.warns(UserWarning, match="Winograd's identity is left out"):
        bundle = optimised(model, tmp_path, load_inputs=tmp_path / "inputs.npz")
    assert manifest(bundle)["library"]
    [actual], [expected] = tc_onnx.load(bundle).run(None, {"x": x}), oracle(model, {"x": x})
    assert np.array_equal(np.isnan(actual), np.isnan(expected))


def test_the_tuner_races_close_ways_to_compute_a_convolution_once(tmp_path, monkeypatch):
    races = []
    monkeypatch.setattr(tuner, "team_seconds", lambda *arguments: races.append(team_seconds(*arguments)) or races[-1])
    for _ in range(2):
        bundle = optimised(network(), tmp_path, budget=0.1, cache_dir=tmp_path / "cache")
    assert_same_results(network(), bundle, {"x": normal(1, 32, 40)})
    [seconds] = races
    assert len(seconds) > 1
    assert np.isfinite(seconds).all()


def test_a_convolution_is_computed_directly_if_a_transform_fails(tmp_path, monkeypatch):
    def tune(self, uses, original=tuner.Tuner.tune):
        results = original(self, uses)
        return results | {workload: Failure("planted") for workload in uses if "== 0 ?" in workload.source}

    monkeypatch.setattr(tuner.Tuner, "tune", tune)
    bundle = optimised(network(), tmp_path)
    assert not uses_winograd(bundle)
    assert not manifest(bundle)["refusals"]
