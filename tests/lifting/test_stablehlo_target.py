import re

import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.transform import bind_sizes
from tc_onnx.lifting.targets.stablehlo import render
from tests.lifting.random_reads import random_reads
from tests.lifting.rendering import as_lifted, assert_equal_outputs, case, every_operator, inputs_for, run_stablehlo
from tests.lifting.statements import CASES
from tests.support.seeds import seeds

SEEDS = seeds(15)


def at(comprehension, *sizes):
    return as_lifted(bind_sizes(comprehension, dict(zip("nmk", sizes, strict=False))))


def assert_right(lifted, inputs=None):
    inputs = inputs or inputs_for(lifted.comprehension, {})
    assert_equal_outputs(lifted.outputs, run_stablehlo(render(lifted), inputs), evaluate(lifted.comprehension, inputs))


@pytest.mark.parametrize("sizes", [(7, 3, 2), (1, 0, 2), (0, 2, 0)])
@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_statement_runs_on_xla(name, sizes):
    assert_right(at(case(name).comprehension, *sizes))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_subscripts_and_guards(seed):
    assert_right(at(random_reads(seed), 5, 3 - seed % 4))


def test_every_operator():
    assert_right(*every_operator(but=("tgamma", "j0", "j1", "y0", "y1")))


def test_covariance_is_a_sum_a_subtraction_and_one_product():
    text = render(at(case("covariance").comprehension, 7, 3))
    ops = [op for op in re.findall(r"= stablehlo\.(\w+)", text) if op not in ("constant", "broadcast_in_dim")]
    assert ops == ["reduce", "divide", "subtract", "dot_general", "divide"]
    assert text.startswith("// covariance(data, cov, mean) -> (data_out, cov_out, mean_out)\n")


def test_open_sizes_are_refused():
    with pytest.raises(InputError, match=r"'n', 'm', 'k'; use --input-shapes"):
        render(case("gemm"))


def test_a_function_that_stablehlo_lacks_is_named():
    with pytest.raises(InputError, match="StableHLO has no 'j0'"):
        render(as_lifted("def f(double(2) x) -> (y) { y(i) = j0(x(i)) }"))
