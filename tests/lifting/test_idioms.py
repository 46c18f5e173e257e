import inspect
import re
from functools import cache

import numpy as np
import pytest

from tc_onnx.lang.dtypes import INT64
from tc_onnx.lang.printer import format_statement
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lifter import run_numpy
from tc_onnx.lifting.checking import by_evaluating
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources import python
from tests.lifting import idioms
from tests.lifting.calls import SIZES, arguments_for, assert_agree

TEXT = inspect.getsource(idioms)
FUNCTIONS = dict(inspect.getmembers(idioms, inspect.isfunction))


@cache
def lifted(name):
    types = dict.fromkeys({"p", "q"} & inspect.signature(FUNCTIONS[name]).parameters.keys(), INT64)
    return lift(python.read(TEXT, Hints(name, types=types)))


def statements(name):
    return [re.sub(" where .*", "", format_statement(each)) for each in lifted(name).statements]


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if not name.startswith("refused_")])
def test_a_lift_does_what_python_does(name):
    names = inspect.signature(FUNCTIONS[name]).parameters
    for n, m in SIZES:
        assert_agree(FUNCTIONS[name], lifted(name), arguments_for(names, n, m))


def test_a_branch_that_small_sizes_never_take_is_kept():
    assert_agree(idioms.far_along, lifted("far_along"), [600, np.zeros(600)])


def test_tiles_of_a_large_literal_size_are_checked_at_a_small_one():
    text = """def f(A):
    for t in range(63):
        for i in range(min(32, 2000 - 32 * t)):
            for j in range(3000):
                A[32 * t + i, j] += 1
"""
    (statement,) = lift(python.read(text, Hints())).statements
    assert statement.target.sizes == (2000, 3000)


def test_a_large_literal_size_that_also_divides_is_checked_at_a_small_one():
    text = "def f(x, y):\n for i in range(900):\n  for k in range(900):\n   y[i] += x[(i + k) % 900]"
    x, y = np.arange(900.0), np.zeros(900)
    run_numpy(lift(python.read(text, Hints())), [x, y])
    assert (y == x.sum()).all()


def test_an_operand_of_an_empty_product_is_not_read():
    text = """def f(n, m, A, B, C):
    for i in range(n):
        for j in range(m):
            for k in range(A.shape[0]):
                C[i, j] += (A[k, i] + A[k, -1]) * B[k, j]
"""
    arguments = [3, 0, np.ones((2, 1)), np.ones((2, 0)), np.ones((3, 0))]
    assert by_evaluating()(lift(python.read(text, Hints())), arguments) == []


def test_a_comparison_passes_nan_by():
    x = np.array([3.0, np.nan, -1.0, 0.25])
    assert_agree(idioms.statistics, lifted("statistics"), [4, x])


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name.startswith("refused_")])
def test_a_refusal_has_its_line_and_reason(name):
    with pytest.raises(Refusal) as raised:
        lifted(name)
    assert raised.value.reason.count(TEXT.splitlines()[raised.value.line - 1].split("# refused: ")[1]) == 1


def test_covariance_is_a_sum_a_subtraction_and_one_product():
    assert statements("centred_inside_the_product") == [
        "mean(i) +=! A(k, i)",
        "mean_tmp(i) = mean(i) / double(n)",
        "A_tmp(i, j) = A(i, j) - mean_tmp(j)",
        "total(i, j) +=! A_tmp(k, i) * A_tmp(k, j)",
        "C_out(i, j) = total(i, j) / double(n - 1)",
    ]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("tiled_product", "C_tmp(i, j) +=! A(i, k) * B(k, j)"),
        ("product_by_numbered_tiles", "y_tmp(i) +=! A(i, k) * x(k)"),
        ("skewed_triangle", "total(i, j) +=! A(k, i) * A(k, j)"),
        ("peeled_product", "y_out(i) +=! A(i, k) * x(k)"),
        ("window_by_its_ends", "y_out(i) +=! x(i + k)"),
        ("transposition", "A_out(i, j) = A(j, i)"),
        ("reversal", "x_out(i) = x(n - i - 1)"),
        ("running_offset", "x_out(i, j) = A(i, j)"),
    ],
)
def test_how_the_loops_were_written_leaves_no_trace(name, first):
    assert statements(name)[0] == first


@pytest.mark.parametrize("name", ["histogram", "partly_cleared_histogram", "permutation", "rotation"])
def test_a_scatter_keeps_the_form_that_runs_in_linear_time(name):
    folds = [statement for statement in lifted(name).statements if statement.reduction]
    assert folds
    assert all(map(as_scatter, folds))
