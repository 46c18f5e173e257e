from dataclasses import replace

import numpy as np
import pytest

import tc_onnx
from tc_onnx.patterns import elementwise
from tc_onnx.patterns.translate import PATTERNS
from tc_onnx.tune.tuner import Tuner
from tests.support.bundles import optimised, snapshot
from tests.support.models import model_from_text, transformer


def test_a_wrong_pattern_is_named_and_the_earlier_bundle_stays(tmp_path, monkeypatch):
    earlier = optimised(model_from_text("g (float[3] x) => (y) { y = Hardmax(x) }"), tmp_path)
    before = snapshot(earlier)
    monkeypatch.setitem(PATTERNS, "Erf", elementwise.PATTERNS["Tanh"])
    with pytest.raises(
        tc_onnx.InternalError, match=r"first kernel that differs is product_\w+ \('MatMul_\d+' to 'Mul_"
    ):
        optimised(transformer(layers=1, width=264), tmp_path, input_shapes={"ids": (1, 9)})
    assert snapshot(earlier) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle.tc", "model.onnx"]


def test_a_wrong_kernel_is_named_although_its_output_has_another_layout(tmp_path, monkeypatch):
    def sabotaged(self, uses):
        results = tune(self, uses)
        [workload] = (each for each in results if each.name.startswith("chain"))
        kernel = results[workload].kernel
        wrong = replace(kernel, source=kernel.source.replace("return TC_OK;", "Y0_[0] = 9; return TC_OK;"))
        return results | {workload: replace(results[workload], kernel=wrong)}

    tune = Tuner.tune
    monkeypatch.setattr(Tuner, "tune", sabotaged)
    with pytest.raises(tc_onnx.InternalError, match="first kernel that differs is chain_"):
        optimised(transformer(layers=1, width=264), tmp_path, input_shapes={"ids": (1, 9)})
    assert not (tmp_path / "bundle.tc").exists()


def test_an_output_that_cannot_be_checked_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="'y' is all NaN"):
        optimised(
            model_from_text(
                "g (float[9] x) => (y) { h = Hardmax(x)  n = Sub(h, two)  y = Sqrt(n) }", two=np.float32(2)
            ),
            tmp_path,
        )


def test_a_feed_that_the_model_rejects_is_left_out(tmp_path):
    model = model_from_text("g (int32[2, 9] a, int32[2, 9] b) => (y) { y = Div(a, b) }")
    assert next(optimised(model, tmp_path).glob("*.so"))
