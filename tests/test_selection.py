"""What is kept, given how the races end. The races are scripted, so that no test depends on a clock."""

import pytest

from tc_onnx import selection
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.patterns.translate import PATTERNS
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.models import model_from_text, normal

# The Convs are left to ONNX Runtime. It fuses the Relu into the first, so a kernel for it can only cost time.
MODEL = model_from_text(
    """g (float[1, 8, 6, 6] x) => (y) {
        a = Conv(x, w)  r = Relu(a)  b = Conv(r, w)  s = Sin(b)  m = Mul(s, b)  y = Softmax(m)
    }""",
    w=normal(8, 8, 1, 1) / 3,
)


@pytest.fixture
def script(monkeypatch):
    def install(*speedups):
        remaining = list(speedups)

        def race(*_, **__):
            ratio = Spread(*[remaining.pop(0)] * 3)
            return Race(ratio, Spread(1, 1, 1), ratio, 9, ratio.median > 1.01)

        monkeypatch.setattr(selection, "race", race)

    monkeypatch.delitem(PATTERNS, "Conv")
    real_costs = selection.costs
    monkeypatch.setattr(
        selection, "costs", lambda *arguments: [selection.Cost(cost.nodes, 1.0) for cost in real_costs(*arguments)]
    )
    return install


def left_to_ort(bundle):
    return [refusal["operator"] for refusal in manifest(bundle)["refusals"]]


def test_a_suspect_is_dropped_if_the_model_is_faster_without_it(tmp_path, script):
    script(1.2, 1.1)
    bundle = optimised(MODEL, tmp_path, keep_all=False)
    assert sorted(left_to_ort(bundle)) == ["Conv", "Conv", "Relu"]
    assert_same_results(MODEL, bundle, {"x": normal(1, 8, 6, 6)})


def test_a_suspect_stays_if_the_model_is_faster_with_it(tmp_path, script):
    script(0.9, 1.1)
    assert left_to_ort(optimised(MODEL, tmp_path, keep_all=False)) == ["Conv", "Conv"]


def test_a_bundle_that_is_not_surely_faster_is_the_original(tmp_path, script):
    script(1.2, 1.0)
    bundle = optimised(MODEL, tmp_path, keep_all=False)
    assert not [*bundle.glob("*.so"), *bundle.glob("kernels"), *bundle.glob("original.onnx")]
    assert manifest(bundle)["library"] is None
    assert manifest(bundle)["timing"]["after"] == manifest(bundle)["timing"]["before"]
    assert (bundle / "model.onnx").read_bytes() == MODEL.SerializeToString()


def test_keep_all_keeps_slower_kernels(tmp_path, script):
    script(0.5)
    assert left_to_ort(optimised(MODEL, tmp_path)) == ["Conv", "Conv"]
