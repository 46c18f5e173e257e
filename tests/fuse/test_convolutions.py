"""Layouts, prepared constants and Winograd's identity."""

import os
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
from tests.support.translations import constants_of, run_translation, translate

SEEDS = range(*map(int, os.environ.get("TC_TEST_SEEDS", "0:12").split(":")))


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


@pytest.mark.parametrize("seed", SEEDS)
def test_the_kernels_of_a_random_network(seed, tmp_path, runner, toolchain):
    model, feeds = random_convnet(seed)
    translation, kernels = translate(model, tmp_path), {}

    def run(workload, inputs, sizes=None):
        if workload not in kernels:
            kernels[workload] = first_choice(workload, toolchain.host)
        return runner.run(kernels[workload], inputs, sizes)

    for feed in feeds:
        assert relative_error(run_translation(translation, feed, run=run), oracle(model, feed)) < 2e-5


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
    direct = plan_of(model, tmp_path, replace(CPU_APPETITE, saves_products=False))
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
