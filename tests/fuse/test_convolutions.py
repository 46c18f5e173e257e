"""Layouts, prepared constants and Winograd's identity."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.errors import RunError
from tc_onnx.fuse.winograd import toom_cook
from tc_onnx.graph.regions import partition
from tc_onnx.kernels.structure import as_contraction, switches
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tests.support.convnets import random_convnet
from tests.support.kernels import first_choice
from tests.support.models import model_from_text, normal, oracle
from tests.support.plans import CPU_APPETITE, fused, run_plan
from tests.support.seeds import seeds
from tests.support.translations import constants_of, run_translation, translate


def plan_of(model, folder, appetite=CPU_APPETITE, judge=None):
    translation = translate(model, folder)
    [region] = partition(translation.graph, translation.statements)
    comprehension = translation.comprehension(region)
    return fused(comprehension, constants_of(translation, comprehension), appetite, judge=judge)


def statements_of(plan):
    return [statement for call in plan.calls for statement in call.workload.comprehension.statements]


def multiply_adds(plan):
    products = filter(as_contraction, statements_of(plan))
    return sum(np.prod([extent.value for extent in product.extents.values()]) for product in products)


@pytest.mark.parametrize("seed", seeds(3, 9))
def test_the_kernels_of_a_random_network(seed, tmp_path, runner, toolchain):
    model, feeds = random_convnet(seed)
    translation, kernels = translate(model, tmp_path), {}

    def run(workload, inputs, sizes=None):
        if workload not in kernels:
            kernels[workload] = first_choice(workload, toolchain.host)
        return runner.run(kernels[workload], inputs, sizes)

    for feed in feeds:
        assert relative_error(run_translation(translation, feed, run=run), oracle(model, feed)) < 2e-5


@pytest.mark.parametrize("seed", seeds(36, 84))
def test_the_plan_of_a_random_network(seed, tmp_path):
    model, [feed, *_] = random_convnet(seed)
    assert relative_error(run_translation(translate(model, tmp_path), feed), oracle(model, feed)) < 2e-5


@pytest.mark.parametrize("last", ["MaxPool<kernel_shape=[2, 2]>(c)", "MatMul(c, m)", "ReduceMax(c, axes)"])
def test_an_output_that_is_a_reduction_reads_the_new_layout(tmp_path, last):
    text = f"g (float[1, 16, 16, 16] x) => (y) {{ c = Conv<pads=[1, 1, 1, 1]>(x, w)  y = {last} }}"
    model = model_from_text(text, w=normal(16, 16, 3, 3), m=normal(16, 5), axes=[2])
    feed = {"x": normal(1, 16, 16, 16)}
    assert relative_error(run_translation(translate(model, tmp_path), feed), oracle(model, feed)) < 1e-5


def test_a_tile_does_not_read_what_a_slice_has_cut_off(tmp_path):
    text = """g (float[1, 200, 32] x) => (y) {
        s = Slice(x, start, end, axis)  t = Transpose<perm=[0, 2, 1]>(s)  y = Conv<pads=[2, 0]>(t, w)
    }"""
    model, x = model_from_text(text, w=normal(32, 32, 3), start=[0], end=[97], axis=[1]), normal(1, 200, 32)
    x[:, 97:] = np.nan
    assert plan_of(model, tmp_path).uses_winograd
    assert relative_error(run_translation(translate(model, tmp_path), {"x": x}), oracle(model, {"x": x})) < 1e-5


@pytest.mark.parametrize(("size", "taps"), [(n, taps) for n in toom_cook.POINTS for taps in range(2, n)])
def test_each_size_of_tile_filters_exactly(size, taps):
    """The data's maps are linear, so evaluating them on unit vectors gives their matrices."""
    count = size - taps + 1
    [units] = parse(f"def f(double({size}, {size}) X) -> (Y) {{ Y(i) = X(0, i) }}").values()
    [x], [statement] = units.inputs, units.statements
    rows = [x(n, *statement.indices) for n in range(size)]

    def matrix(values):
        cases = (replace(units, statements=(replace(statement, value=value),)) for value in values)
        return np.array([list(map(Fraction, evaluate(case, [np.eye(size)])[0])) for case in cases])

    spread, gathered = matrix(toom_cook.spread(rows)), matrix(toom_cook.gathered(rows, count))
    weights = np.array(toom_cook.weight_map(size, taps))
    for tap in range(taps):
        assert np.array_equal(gathered * weights[:, tap] @ spread, np.eye(count, size, tap))


def test_a_wide_convolution_takes_a_quarter_of_the_products(tmp_path):
    text = "g (float[1, 32, 24, 24] x) => (y) { y = Conv<pads=[1, 1, 1, 1]>(x, w) }"
    model = model_from_text(text, w=normal(32, 32, 3, 3))
    direct = plan_of(model, tmp_path, replace(CPU_APPETITE, allows_winograd=False))
    assert multiply_adds(direct) == 24 * 24 * 32 * 32 * 9
    assert multiply_adds(plan_of(model, tmp_path)) == multiply_adds(direct) // 4


def test_weights_that_few_places_use_are_not_spread(tmp_path):
    text = "g (float[1, 64, 2, 2] x) => (y) { y = Conv<pads=[1, 1, 1, 1]>(x, w) }"
    assert not any(map(switches, statements_of(plan_of(model_from_text(text, w=normal(64, 64, 3, 3)), tmp_path))))


def test_a_transposed_convolution_multiplies_no_zeros(tmp_path):
    text = "g (float[1, 8, 99] x) => (y) { y = ConvTranspose<strides=[4]>(x, w) }"
    assert multiply_adds(plan_of(model_from_text(text, w=normal(8, 8, 8)), tmp_path)) == 100 * 8 * 8 * 8


def test_a_network_is_channels_last_between_its_ends(tmp_path):
    text = """g (float[1, 16, 40, 36] x) => (y) {
        e = Conv(x, expand)  r = Relu(e)  d = Conv<group=96, pads=[1, 1, 1, 1]>(r, filter)  y = Conv(d, project)
    }"""
    weights = {"expand": normal(96, 16, 1, 1), "filter": normal(96, 1, 3, 3), "project": normal(24, 96, 1, 1)}
    plan = plan_of(model_from_text(text, **weights), tmp_path)
    assert [s.target.sizes[-1] for s in statements_of(plan) if s.reduction] == [96, 96, 24]
    assert [sum(bool(s.reduction) for s in call.workload.comprehension.statements) for call in plan.calls] == [1, 2]


def test_work_on_constants_is_done_ahead_of_time():
    [norm] = parse("""def norm(float(40, 8) X, float(8) G, float(8) V) -> (Y) {
        S(c) = G(c) / sqrt(V(c) * V(c) + 1.0)
        Y(i, c) = X(i, c) * S(c)
    }""").values()
    plan, arrays = fused(norm, ["G", "V"]), [normal(40, 8), normal(8), normal(8, seed=1)]
    assert [call.inputs for call in plan.calls] == [("X", "S")]
    x, gain, variance = (array.astype(np.float64) for array in arrays)
    assert relative_error(run_plan(plan, norm, arrays), [x * gain / np.sqrt(variance**2 + 1)]) < 1e-6


def test_a_gather_beyond_the_last_place_fails_although_tiles_have_room(tmp_path):
    text = "g (float[1, 32, 99] x, int64[2] i) => (y) { c = Conv<pads=[1, 1]>(x, w)  y = Gather<axis=2>(c, i) }"
    translation = translate(model_from_text(text, w=normal(32, 32, 3)), tmp_path)
    with pytest.raises(RunError, match="out of range"):
        run_translation(translation, {"x": normal(1, 32, 99), "i": np.array([0, 99])})


def test_a_judge_picks_among_close_ways(tmp_path):
    model = model_from_text("g (float[1, 32, 96] x) => (y) { y = Conv<pads=[1, 1]>(x, w) }", w=normal(32, 32, 3))
    first, last = (plan_of(model, tmp_path, judge=lambda rivals, n=n: n % len(rivals)) for n in (0, -1))
    assert multiply_adds(first) == multiply_adds(plan_of(model, tmp_path)) != multiply_adds(last)


def test_a_batch_norm_takes_no_root_at_run_time(tmp_path):
    text = "g (float[1, 8, 9, 9] x) => (y) { c = Conv(x, w)  y = BatchNormalization(c, gain, b, b, variance) }"
    weights = {"w": normal(16, 8, 3, 3), "gain": normal(16), "b": normal(16, seed=1), "variance": normal(16) ** 2}
    model, feed = model_from_text(text, **weights), {"x": normal(1, 8, 9, 9)}
    assert not any("sqrt" in call.workload.source for call in plan_of(model, tmp_path).calls)
    assert relative_error(run_translation(translate(model, tmp_path), feed), oracle(model, feed)) < 1e-6


def test_work_on_constants_stays_under_its_guard():
    [shifted] = parse("""def shifted(float(3, 8) X, float(8) G) -> (Y) {
        Y(i, c) = c >= 1 ? X(i, c) * sqrt(fabs(G(c - 1))) : 0.0 where c in 0:8
    }""").values()
    x, gain = arrays = [normal(3, 8), normal(8)]
    expected = x * np.sqrt(np.abs([0, *gain[:-1]]), dtype=np.float32)
    assert relative_error(run_plan(fused(shifted, ["G"]), shifted, arrays), [expected]) < 1e-6


def test_shuffled_channels_stay_whole_in_a_stencil(tmp_path):
    text = """g (float[1, 40, 9, 9] x) => (y) {
        c = Conv<group=4>(x, w)  r = Reshape(c, apart)  t = Transpose<perm=[0, 2, 1, 3, 4]>(r)  s = Reshape(t, whole)
        d = Conv<group=40, pads=[1, 1, 1, 1]>(s, filter)  y = Conv<group=4>(d, w)
    }"""
    weights = {"w": normal(40, 10, 1, 1), "filter": normal(40, 1, 3, 3)}
    model = model_from_text(text, apart=[1, 4, 10, 9, 9], whole=[1, 40, 9, 9], **weights)
    assert [s.target.sizes[-1] for s in statements_of(plan_of(model, tmp_path)) if s.reduction] == [10, 40, 10]
    feed = {"x": normal(1, 40, 9, 9)}
    assert relative_error(run_translation(translate(model, tmp_path), feed), oracle(model, feed)) < 1e-6
