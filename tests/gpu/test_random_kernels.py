"""Random comprehensions under random schedules, held against the reference evaluator."""

import random

import pytest

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.kernels.cuda.generate import generate
from tc_onnx.kernels.cuda.space import Schedules
from tc_onnx.kernels.cuda.target import Target
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.dtypes import BFLOAT16, FLOAT, HALF
from tc_onnx.lang.evaluate import evaluate
from tests.support.comprehensions import open_cases, random_case
from tests.support.plans import fused, run_plan
from tests.support.seeds import seeds

SEEDS = seeds(10, 26)
ERROR = 2e-5


@pytest.fixture
def check(gpu_runners, seed):
    """Runs a workload under a random schedule on a random architecture."""
    chance = random.Random(seed)

    def run(workload, *feeds, tf32=False):
        runner = chance.choice(list(gpu_runners.values()))
        target = Target(runner.driver.gpu, tf32)
        schedule = {knob: chance.choice(choices) for knob, choices in Schedules(workload, target).space.items()}
        kernel = generate(workload, target, schedule)
        bits = workload.significant_bits(target.product_bits)
        allowed = ERROR if bits == FLOAT.significant_bits else tolerance(bits)
        for inputs in feeds:
            actual, expected = runner.run(kernel, inputs), evaluate(workload.comprehension, inputs)
            assert relative_error(actual, expected) < allowed, (workload.source, schedule)
        return actual

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_any_statements_run_as_one_kernel(check, seed):
    comprehension, inputs = random_case(seed, most_statements=5)
    check(Workload(comprehension), inputs)


@pytest.mark.parametrize("seed", SEEDS)
def test_open_sizes_may_differ_from_the_typical_ones(check, seed):
    comprehension, cases = open_cases(seed, most_statements=4)
    chance = random.Random(seed)
    typical = tuple(chance.choice([3, 20, 100]) for _ in comprehension.size_variables)
    check(Workload(comprehension, typical_sizes=typical), *(inputs for inputs, _ in cases))


@pytest.mark.parametrize("start", [None, "convolution", "attention"])
@pytest.mark.parametrize("seed", SEEDS)
def test_fused_kernels(check, seed, start):
    dtype, tf32 = [(HALF, False), (FLOAT, True), (BFLOAT16, False), (FLOAT, False)][seed % 4]
    comprehension, inputs = random_case(seed, most_statements=4, dtype=dtype, start=start)
    run_plan(
        fused(comprehension, appetite=GPU_APPETITE),
        comprehension,
        inputs,
        lambda workload, arrays: check(workload, arrays, tf32=tf32),
    )
