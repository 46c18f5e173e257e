"""Open sizes fuse as numbers do."""

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.fuse.program import divisions
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.transform import bind_sizes, value_of
from tests.support.plans import fused, run_plan

ROWS = "where b in 0:B, s in 0:S"
HEADS = f"{ROWS}, h in 0:12, d in 0:32, p = ((b * S + s) * 12 + h) * 32 + d"
# Reshapes are spelled as patterns spell them, and the last layer runs on flattened rows.
[ENCODER] = parse(f"""def encoder(float(B, S, 384) X, float(B, S) Mask, float(384, 384) Wq, float(384, 384) Wk,
        float(384, 384) Wv, float(384, 384) Wo, float(384, 1536) Up, float(384) Bias) -> (Y) {{
    Q0(b, s, n) +=! X(b, s, k) * Wq(k, n)
    K0(b, s, n) +=! X(b, s, k) * Wk(k, n)
    V0(b, s, n) +=! X(b, s, k) * Wv(k, n)
    Q(b, h, s, d) = Q0(p / 384 / S, p / 384 % S, p % 384) {HEADS}
    K(b, h, d, s) = K0(p / 384 / S, p / 384 % S, p % 384) {HEADS}
    V(b, h, s, d) = V0(p / 384 / S, p / 384 % S, p % 384) {HEADS}
    Scores(b, h, s, t) +=! Q(b, h, s, d) * K(b, h, d, t)
    Logits(b, h, s, t) = Scores(b, h, s, t) / 5.656854 + Mask(b, t)
    Largest(b, h, s) max=! Logits(b, h, s, t)
    Powers(b, h, s, t) = exp(Logits(b, h, s, t) - Largest(b, h, s))
    Total(b, h, s) +=! Powers(b, h, s, t)
    Weights(b, h, s, t) = Powers(b, h, s, t) / Total(b, h, s)
    Mixed(b, h, s, d) +=! Weights(b, h, s, t) * V(b, h, t, d)
    Turned(b, s, h, d) = Mixed(b, h, s, d)
    Joined(b, s, n) = Turned(p / 32 / 12 / S, p / 32 / 12 % S, p / 32 % 12, p % 32)
        {ROWS}, n in 0:384, p = (b * S + s) * 384 + n
    Projected(b, s, n) +=! Joined(b, s, k) * Wo(k, n)
    Sum(b, s, n) = Projected(b, s, n) + Bias(n) + X(b, s, n)
    Squares(b, s) +=! Sum(b, s, n) * Sum(b, s, n)
    Normal(b, s, n) = Sum(b, s, n) / sqrt(Squares(b, s) / 384.0)
    Flat(m, n) = Normal((m * 384 + n) / 384 / S, (m * 384 + n) / 384 % S, n) where m in 0:S * B, n in 0:384
    Wide(m, n) +=! Flat(m, k) * Up(k, n)
    Y(b, s, n) = erf(Wide(b * S + s, n)) {ROWS}
}}""").values()
WEIGHTS = {"Wq", "Wk", "Wv", "Wo", "Up", "Bias"}
POINTS = [{"B": 1, "S": 128}, {"B": 4, "S": 32}, {"B": 1, "S": 16}]


@pytest.fixture(scope="module")
def fusion():
    return fused(ENCODER, WEIGHTS, points=POINTS)


def test_an_encoder_gets_the_kernels_that_it_gets_when_pinned(fusion):
    sizes = {"B": 3, "S": 100}
    pinned = fused(bind_sizes(ENCODER, sizes), WEIGHTS)
    for call, expected in zip(fusion.calls, pinned.calls, strict=True):
        kernel = call.workload.comprehension
        own = {v.name: value_of(size, sizes) for v, size in zip(kernel.size_variables, call.sizes, strict=True)}
        bound = bind_sizes(kernel, own)
        assert [s.extents for s in bound.statements] == [s.extents for s in expected.workload.comprehension.statements]
        assert not any(map(divisions, kernel.statements))


def test_rows_become_one_size_and_equal_kernels_stay_equal(fusion):
    queries, keys, values, attention, *others = fusion.calls
    assert queries.workload == keys.workload == values.workload
    assert (queries.workload.typical_sizes, queries.workload.other_sizes) == ((128,), ((16,),))
    assert {tuple(map(format_expression, call.sizes)) for call in (queries, *others)} == {("B * S",)}
    assert list(map(format_expression, attention.sizes)) == ["B", "S"]


@pytest.mark.parametrize(("batch", "length"), [(2, 5), (1, 1), (0, 3), (3, 0)])
def test_the_plan_is_right_at_any_size(fusion, batch, length):
    shapes = [tensor.sizes for tensor in bind_sizes(ENCODER, {"B": batch, "S": length}).inputs]
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) / 16 for shape in shapes]
    assert relative_error(run_plan(fusion, ENCODER, inputs), evaluate(ENCODER, inputs)) < 1e-5


def test_a_softmax_over_no_keys_mixes_nothing():
    [attention] = parse("""def f(float(Q, K) X, float(K, 8) V) -> (Y) {
        M(i) max=! X(i, k)
        E(i, k) = exp(X(i, k) - M(i))
        Z(i) +=! E(i, k)
        P(i, k) = E(i, k) / Z(i)
        Y(i, j) +=! P(i, k) * V(k, j)
    }""").values()
    [y] = run_plan(fused(attention), attention, [np.empty((3, 0), np.float32), np.empty((0, 8), np.float32)])
    np.testing.assert_array_equal(y, np.zeros((3, 8)))


def test_a_kernel_that_is_small_at_its_typical_sizes_still_has_tiles_when_they_grow():
    [scaled] = parse("def f(float(N) X) -> (Y) { M max=! X(i)  Y(i) = X(i) / M }").values()
    assert len(fused(bind_sizes(scaled, {"N": 5000})).calls) == 1
    assert len(fused(scaled, points=[{"N": 5000}]).calls) == 2
