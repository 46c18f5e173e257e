import os

import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.lang.evaluate import evaluate
from tests.support.comprehensions import random_case
from tests.support.plans import fused, run_plan


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("TC_TEST_SEEDS", "0:200").split(":"))))
def test_fusion_keeps_the_meaning(seed):
    comprehension, inputs = random_case(seed, most_statements=14)
    actual = run_plan(fused(comprehension), comprehension, inputs)
    assert relative_error(actual, evaluate(comprehension, inputs)) < 1e-5
