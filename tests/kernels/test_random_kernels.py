"""Random comprehensions under random schedules, held against the reference evaluator."""

import random
from dataclasses import replace

import pytest

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.space import Schedules
from tc_onnx.kernels.cpu.target import AVX2, PORTABLE
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.dtypes import BFLOAT16, DOUBLE, FLOAT, HALF
from tc_onnx.lang.evaluate import evaluate
from tests.support.comprehensions import could_be_constants, open_cases, random_case
from tests.support.plans import fused, run_plan
from tests.support.seeds import seeds

SEEDS = seeds(20, 40)
ERROR, DOUBLE_ERROR = 2e-5, 1e-12
MOST_REGISTERS = 24  # larger tiles are legal too, but slow to compile


def random_kernel(workload, target, seed):
    chance, schedules = random.Random(seed), Schedules(workload, target)
    while True:
        schedule = {knob: chance.choice(choices) for knob, choices in schedules.space.items()}
        if all(nest.rows * nest.vectors <= MOST_REGISTERS for nest in schedules.tiling(schedule).nests):
            return generate(workload, target, schedule)


def some_target(runner, seed):
    """Each of those that can run here, in turn."""
    host = runner.toolchain.host
    choices = [host.instructions, *[AVX2] * host.instructions.includes(AVX2), PORTABLE]
    return replace(host, instructions=choices[seed % len(choices)])


@pytest.mark.parametrize("seed", SEEDS)
def test_any_statements_run_as_one_kernel(runner, seed):
    comprehension, inputs = random_case(seed, most_statements=5)
    host = runner.toolchain.host
    target = replace(host, instructions=PORTABLE) if seed % 5 == 0 else host
    kernel = random_kernel(Workload(comprehension, could_be_constants(comprehension, seed)), target, seed)
    assert relative_error(runner.run(kernel, inputs), evaluate(comprehension, inputs)) < ERROR, kernel.workload.source


@pytest.mark.parametrize("seed", SEEDS)
def test_open_sizes_may_differ_from_the_typical_ones(runner, seed):
    comprehension, cases = open_cases(seed, most_statements=4)
    chance = random.Random(seed)
    typical = tuple(chance.choice([3, 20, 100]) for _ in comprehension.size_variables)
    workload = Workload(comprehension, could_be_constants(comprehension, seed), typical)
    kernel = random_kernel(workload, runner.toolchain.host, seed)
    for inputs, expected in cases:
        assert relative_error(runner.run(kernel, inputs), expected) < ERROR, workload.source


@pytest.mark.parametrize("seed", seeds(10, 20))
def test_fused_kernels_with_open_sizes(runner, seed):
    comprehension, cases = open_cases(20_000 + seed, most_statements=8)
    fusion = fused(comprehension, {tensor.name for tensor in could_be_constants(comprehension, seed)})
    kernels = {call.workload: random_kernel(call.workload, runner.toolchain.host, seed) for call in fusion.calls}
    for inputs, expected in cases:
        actual = run_plan(fusion, comprehension, inputs, lambda workload, *rest: runner.run(kernels[workload], *rest))
        assert relative_error(actual, expected) < ERROR


@pytest.mark.parametrize("seed", SEEDS)
def test_fused_kernels(runner, seed):
    comprehension, inputs = random_case(10_000 + seed, most_statements=10)
    fusion = fused(comprehension, {tensor.name for tensor in could_be_constants(comprehension, seed)})

    def run(workload, arrays):
        return runner.run(random_kernel(workload, runner.toolchain.host, seed), arrays)

    assert relative_error(run_plan(fusion, comprehension, inputs, run), evaluate(comprehension, inputs)) < ERROR


@pytest.mark.parametrize("is_mixed", [False, True], ids=["doubles", "mixed"])
@pytest.mark.parametrize("seed", seeds(6, 9))
def test_doubles_alone_and_among_floats(runner, seed, is_mixed):
    start = "convolution" if seed % 7 == 6 else None
    comprehension, inputs = random_case(30_000 + seed, most_statements=5, dtype=DOUBLE, start=start, is_mixed=is_mixed)
    workload = Workload(comprehension, could_be_constants(comprehension, seed))
    actual = runner.run(random_kernel(workload, some_target(runner, seed), seed), inputs)
    error = relative_error(actual, evaluate(comprehension, inputs))
    assert error < (ERROR if is_mixed else DOUBLE_ERROR), workload.source


@pytest.mark.parametrize("seed", seeds(3, 3))
def test_doubles_with_open_sizes(runner, seed):
    comprehension, cases = open_cases(40_000 + seed, most_statements=4, dtype=DOUBLE)
    workload = Workload(comprehension, frozenset(), (20,) * len(comprehension.size_variables))
    kernel = random_kernel(workload, some_target(runner, seed), seed)
    for inputs, expected in cases:
        assert relative_error(runner.run(kernel, inputs), expected) < DOUBLE_ERROR, workload.source


@pytest.mark.parametrize("seed", seeds(8, 12))
def test_products_that_indices_cut_off(runner, seed):
    comprehension, inputs = random_case(seed, most_statements=4, dtype=(FLOAT, DOUBLE)[seed % 2], start="band")
    fusion = fused(comprehension, {tensor.name for tensor in could_be_constants(comprehension, seed) if seed % 5 == 0})

    def run(workload, arrays):
        return runner.run(random_kernel(workload, some_target(runner, seed), seed), arrays)

    assert relative_error(run_plan(fusion, comprehension, inputs, run), evaluate(comprehension, inputs)) < ERROR


@pytest.mark.parametrize("start", [None, "convolution", "attention"])
@pytest.mark.parametrize("seed", seeds(5, 5))
def test_narrow_types_convolutions_and_attention(runner, seed, start):
    dtype = (HALF, BFLOAT16, FLOAT)[seed % 3]
    comprehension, inputs = random_case(seed, most_statements=4, dtype=dtype, start=start)
    allowed = tolerance(dtype.significant_bits) if dtype.is_narrow else ERROR

    def run(workload, arrays):
        """Each kernel is held against its own statements, which round where it does."""
        actual = runner.run(random_kernel(workload, runner.toolchain.host, seed), arrays)
        assert relative_error(actual, evaluate(workload.comprehension, arrays)) < allowed, workload.source
        return actual

    run_plan(fused(comprehension), comprehension, inputs, run)
