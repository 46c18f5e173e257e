"""The whole way, on a small encoder at prime sizes."""

import shutil

import numpy as np
import onnx
import pytest

import tc_onnx
from tc_onnx.kernels.cpu import target
from tc_onnx.lang.parser import parse
from tests.support.bundles import assert_same_results, manifest, optimised, standalone
from tests.support.models import saved, transformer

FEED = {
    "ids": np.random.default_rng(0).integers(-101, 101, (3, 37)),
    "mask": (np.arange(37) < np.array([[37], [11], [1]])).astype(np.int64),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return saved(transformer(width=264), tmp_path_factory.mktemp("transformer"))


@pytest.fixture(scope="module")
def bundle(original):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(target, "_cache_bytes", lambda level: None)  # how much fuses depends on the L2 cache
        written = optimised(original, original.parent, input_shapes={"ids": (3, 37)})
    return shutil.move(written, original.parent / "moved elsewhere.tc")


def test_it_runs_in_stock_onnx_runtime_at_any_thread_count_and_from_many_callers(original, bundle):
    findings = standalone(original, bundle, FEED)
    assert max(findings["errors"].values()) < 1e-5
    assert findings["share"] >= 0.95


def test_all_three_graphs_agree(original, bundle):
    assert_same_results(original, bundle, FEED)
    onnx.checker.check_model(bundle / "model.onnx", full_check=True)


def test_a_layer_is_nine_kernels_and_layers_share_them(bundle):
    kernels = manifest(bundle)["kernels"]
    calls = [{label.split("_")[0] for label in call} for kernel in kernels for call in kernel["calls"]]
    assert (manifest(bundle)["nodes"]["after"], len(kernels), len(calls)) == (1, 8, 2 + 2 * 9)
    assert calls.count({"Reshape", "Transpose", "MatMul", "Div", "Add", "Softmax"}) == 2
    assert calls.count({"MatMul", "Add", "Div", "Erf", "Mul"}) == 2
    assert calls.count({"ReduceMean", "Sub", "Pow", "Add", "Sqrt", "Div", "Mul"}) == 4


def test_each_kernel_ships_with_its_comprehension_source_and_record(bundle):
    for kernel in manifest(bundle)["kernels"]:
        stem = bundle / "kernels" / kernel["name"]
        assert len(parse(stem.with_suffix(".tc").read_text())) == 1
        assert f"int {kernel['name']}(" in stem.with_suffix(".c").read_text()
        assert '"schedule"' in stem.with_suffix(".json").read_text()


def test_weights_are_stored_once(original, bundle):
    stored = sum(path.stat().st_size for path in bundle.glob("*.onnx*"))
    assert stored < 1.1 * original.stat().st_size


def test_an_index_out_of_range_is_an_error_and_the_session_lives_on(bundle):
    session = tc_onnx.load(bundle)
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*index is out of range"):
        session.run(None, FEED | {"ids": FEED["ids"] + 101})
    assert np.isfinite(session.run(None, FEED)[0]).all()


def test_another_shape_is_refused(bundle):
    with pytest.raises(Exception, match="invalid dimensions"):
        tc_onnx.load(bundle).run(None, {name: array[:, :20] for name, array in FEED.items()})
