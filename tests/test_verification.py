from dataclasses import replace

import numpy as np
import pytest

import tc_onnx
from tc_onnx.bundle.weights import Weights
from tc_onnx.graph.model import Model
from tc_onnx.kernels.cpu.kernel import Kernel
from tc_onnx.patterns import elementwise
from tc_onnx.patterns.translate import PATTERNS
from tc_onnx.trial import Conditions, Trial
from tc_onnx.tune.tuner import Tuner
from tc_onnx.verification.reference import Reference
from tests.support.bundles import manifest, optimised, snapshot
from tests.support.models import model_from_text, normal, saved, transformer

# The length of its output is random too.
RANDOM = """g (float[64, 64] x) => (y, steady) {
    n = RandomNormalLike(x)  a = Add(x, n)  p = MatMul(a, w)  e = Erf(p)  c = Cast<to = 9>(r)
    f = Floor(n)  q = Reshape(f, flat)  r = Relu(q)  y = Compress(e, c)  steady = Tanh(x)
}"""
# A step inside a kernel, which a few of its sums cross.
CHAOTIC = """g (float[64, 1024] x) => (y) {
    p = MatMul(x, w)  s = Mul(p, k)  f = Floor(s)  c = Cos(f)  y = Erf(c)
}"""
# ONNX Runtime's own nodes magnify a kernel's rounding.
SENSITIVE = """g (float[64, 1024] x, bool c) => (y) {
    p = MatMul(x, w)  e = Erf(p)
    y = If(c) <then_branch = a () => (float[64, 64] u) { s = Mul(e, k)  u = Sin(s) },
               else_branch = b () => (float[64, 64] v) { v = Neg(e) }>
}"""
UNSTEADY = {
    "random": model_from_text(RANDOM, w=normal(64, 64) / 8, flat=np.array([-1])),
    "chaotic": model_from_text(CHAOTIC, w=normal(1024, 64) / 32, k=np.float32(4096)),
    "sensitive": model_from_text(SENSITIVE, w=normal(1024, 64) / 32, k=np.float32(1024)),
}


def test_a_wrong_pattern_is_named_and_the_earlier_bundle_stays(tmp_path, monkeypatch):
    earlier = optimised(model_from_text("g (float[3, 3] x) => (y) { y = Det(x) }"), tmp_path)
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
        [workload] = (each for each in results if "max=!" in each.source)  # attention
        kernel = results[workload].kernel
        source = kernel.source.replace("return TC_OK;", "Y0_[0] = 9; return TC_OK;")
        wrong = Kernel(workload, kernel.target, kernel.schedule, source, kernel.packed)
        return results | {workload: replace(results[workload], kernel=wrong)}

    tune = Tuner.tune
    monkeypatch.setattr(Tuner, "tune", sabotaged)
    with pytest.raises(tc_onnx.InternalError, match="first kernel that differs is chain_"):
        optimised(transformer(layers=1, width=264), tmp_path, input_shapes={"ids": (1, 9)})
    assert not (tmp_path / "bundle.tc").exists()


def test_an_output_that_cannot_be_checked_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="'y' is all NaN"):
        optimised(model_from_text("g (float[9] x) => (y) { e = Exp(x)  n = Neg(e)  y = Sqrt(n) }"), tmp_path)


def test_a_feed_that_the_model_rejects_is_left_out(tmp_path):
    model = model_from_text("g (int32[2, 9] a, int32[2, 9] b) => (y) { y = Div(a, b) }")
    assert next(optimised(model, tmp_path).glob("*.so"))


@pytest.mark.parametrize("kind", UNSTEADY)
def test_an_unsteady_output_is_reported(tmp_path, capsys, kind):
    found = manifest(optimised(UNSTEADY[kind], tmp_path, verbose=True))
    assert found["library"]
    assert found["unsteady_outputs"] == {"y": kind}
    assert found["error"] < 1e-2
    assert f"{kind.capitalize()} output" in capsys.readouterr().out
    check = Trial(tmp_path / "bundle.tc", Conditions()).check()
    assert (check.failure, check.outputs[0].kind) == (None, "close" if kind == "random" else kind)
    assert check.error > 0 or kind == "chaotic"


@pytest.mark.parametrize("kind", UNSTEADY)
def test_an_unsteady_output_does_not_hide_a_wrong_kernel(tmp_path, monkeypatch, kind):
    monkeypatch.setitem(PATTERNS, "Erf", elementwise.PATTERNS["Tanh"])
    with pytest.raises(tc_onnx.InternalError, match="first kernel that differs"):
        optimised(UNSTEADY[kind], tmp_path)


def test_a_random_output_does_not_hide_wrong_weights(tmp_path, monkeypatch):
    store = Weights._tensor
    monkeypatch.setattr(Weights, "_tensor", lambda *given: store(*given[:-1], np.roll(given[-1], 4)))
    with pytest.raises(tc_onnx.InternalError, match="'y' differs"):
        optimised(UNSTEADY["random"], tmp_path)


def test_the_users_tolerance_overrules_sensitivity(tmp_path):
    with pytest.raises(tc_onnx.RunError, match="more than --atol and --rtol allow"):
        optimised(UNSTEADY["sensitive"], tmp_path, atol=1e-6, rtol=1e-6)
    assert manifest(optimised(UNSTEADY["sensitive"], tmp_path, atol=0.1))["unsteady_outputs"] == {}


def test_the_seed_decides_the_inputs(tmp_path):
    errors = [manifest(optimised(UNSTEADY["sensitive"], tmp_path, seed=seed))["error"] for seed in (1, 2, 1)]
    assert errors[0] == errors[2] != errors[1]


def test_the_seed_decides_what_the_model_draws(tmp_path):
    nodes = "a = RandomNormalLike(x)  b = RandomNormalLike(x)  c = Dropout(x, half, on)  y = Sum(a, b, c)"
    proto = model_from_text(f"g (float[64] x) => (y) {{ {nodes} }}", half=np.float32(0.5), on=True)
    model = Model(saved(proto, tmp_path))
    first, other, again = (Reference(model, None, [{"x": normal(64)}], seed).runs[0].drawn for seed in (1, 2, 1))
    for name in "abc":
        assert first[name].tolist() == again[name].tolist() != other[name].tolist()
    assert first["a"].tolist() != first["b"].tolist()
