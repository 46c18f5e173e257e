import inspect
import keyword
import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tc_onnx.lang.dtypes import DOUBLE, INDEX
from tc_onnx.lang.evaluate import evaluate, sizes_of
from tc_onnx.lang.ir import Tensor, Var
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.sources import c, python
from tc_onnx.lifting.targets.numpy import render
from tests.lifting.random_reads import random_reads
from tests.lifting.rendering import (
    as_lifted,
    assert_equal_outputs,
    case,
    every_operator,
    inputs_for,
    numpy_function,
    run_numpy,
)
from tests.lifting.statements import CASES
from tests.support.comprehensions import open_cases
from tests.support.seeds import seeds

SEEDS = seeds(30)


def assert_right_at(lifted, values):
    function, comprehension = numpy_function(lifted), lifted.comprehension
    names = [size.name for size in comprehension.size_variables]
    for numbers in product(values, repeat=len(names)):
        sizes = dict(zip(names, numbers, strict=True))
        inputs = inputs_for(comprehension, sizes)
        results = run_numpy(function, lifted, inputs, sizes)
        assert_equal_outputs(lifted.outputs, results, evaluate(comprehension, inputs, sizes))


def from_python(text):
    return lift(python.read(text, Hints()))


@pytest.mark.parametrize("name", CASES)
def test_each_kind_of_statement_is_right_at_all_sizes_and_never_warns(name):
    assert_right_at(case(name), (0, 1, 2, 7))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_subscripts_guards_and_updates(seed):
    with np.errstate(invalid="ignore"):  # an empty maximum is infinite
        assert_right_at(as_lifted(random_reads(seed)), (0, 1, 5))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_comprehensions(seed):
    comprehension, runs = open_cases(seed, 4)
    function = numpy_function(lifted := as_lifted(comprehension))
    for inputs, expected in runs:
        with np.errstate(invalid="ignore"):
            results = run_numpy(function, lifted, inputs, sizes_of(comprehension, inputs))
        for result, reference in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, reference, 1e-4, 1e-4, strict=True)


def test_every_operator():
    lifted, inputs = every_operator()
    with np.errstate(all="ignore"):
        results = run_numpy(numpy_function(lifted), lifted, inputs, {})
    assert_equal_outputs(lifted.outputs, results, evaluate(lifted.comprehension, inputs))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("gemm", ["C[:] = b * C + a * (A @ B)"]),
        ("covariance", ["mean[:] = data.sum(axis=0) / (n + 1)", "data -= mean", "cov[:] = data.T @ data / (n + 2)"]),
        ("stencils", ["y[1:-1] = (x[:-2] + x[1:-1] + x[2:]) / 3", "x[2:-3] += y[:-5] * y[5:]"]),
    ],
)
def test_the_body_is_what_one_would_write(name, lines):
    assert [line.strip() for line in render(case(name)).partition('fit")\n')[2].splitlines()] == lines


@pytest.mark.parametrize(
    ("name", "idiom"),
    [
        ("products", "p = x @ A"),
        ("products", "T @ T.mT"),
        ("products", "np.outer(y, x)"),
        ("triangles", "np.tril(A, -1).T @ B"),
        ("views", "x[1::2]"),
        ("views", "f.reshape(n, m).T"),
        ("windows", "sliding_window_view(x, m) @ w"),
        ("windows", "sliding_window_view(A, (2, 3))"),
        ("pieces", "mixed[1::2] = x + 1"),
        ("padding", "t = np.zeros((n + 2, k + m - 1))"),
        ("scatters", "np.add.at(h, at[mask], x[mask])"),
    ],
)
def test_idioms(name, idiom):
    assert idiom in render(case(name))


@pytest.mark.parametrize("name", ["swap", "views", "triangles"])
def test_results_share_memory_with_nothing(name):
    comprehension = (lifted := case(name)).comprehension
    inputs = inputs_for(comprehension, {"n": 4, "m": 4})
    results = numpy_function(lifted)(*[4] * len(comprehension.size_variables), *inputs)
    for number, result in enumerate(results):
        assert not any(np.shares_memory(result, other) for other in (*inputs, *results[:number]))


@pytest.mark.parametrize(
    "statement",
    [
        "y(i, j) +=! A(i, p) * A(p, q) * A(q, j)",
        "y(i) +=! A(i, p) * A(p, q) * A(i, q)",
        "y(b) +=! (i * n + j) % (n * n) == b ? A(i, j) : 0 where b in 0:n * n, i in 0:n, j in 0:n",
    ],
)
def test_no_array_has_all_the_terms(statement):
    function, matrix = numpy_function(as_lifted(f"def f(double(n, n) A) -> (y) {{ {statement} }}")), np.ones((99, 99))
    tracemalloc.start()
    function(len(matrix), matrix)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * matrix.nbytes


def test_only_the_corner_of_a_larger_array_counts():
    a, b, whole = np.arange(20.0).reshape(4, 5), np.ones((6, 6)), np.ones((3, 3))
    numpy_function(case("gemm"))(2, 2, 3, 1.0, 0.0, whole, a, b)
    assert whole.tolist() == [[3, 3, 1], [18, 18, 1], [1, 1, 1]]


@pytest.mark.parametrize("sizes", [(4, 2, 2), (2, 2, 4), (-1, 2, 2), (2, 2, -3), (3, 2, 2)])
def test_sizes_that_do_not_fit_change_nothing(sizes):
    lifted, arrays = replace(case("gemm"), conditions=(Var("n", INDEX) < 3,)), np.ones((3, 3, 3))
    with pytest.raises(ValueError, match="do not fit"):
        numpy_function(lifted)(*sizes, 2.0, 2.0, *arrays)
    assert (arrays == 1).all()


def test_a_negative_size_that_is_no_extent_is_refused():
    function = numpy_function(as_lifted("def f(int64 n) -> (y) { y +=! i where i in 0:n }"))
    assert function(4) == 6
    with pytest.raises(ValueError, match="do not fit"):
        function(-1)


def test_a_flat_array_may_have_any_rank_but_a_copy_is_never_updated():
    text = "void f(int n, int m, double *a, double *b) { for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) "
    function = numpy_function(lift(c.read(text + "b[j * n + i] = a[i * m + j]; }", Hints())))
    a, b, strided = np.arange(6.0).reshape(3, 2).T, np.zeros((2, 2, 2)), np.zeros(12)
    function(2, 3, a, b)
    function(2, 3, a, strided[::2])
    assert b.ravel().tolist() == [0, 1, 2, 3, 4, 5, 0, 0]
    assert strided[::2].tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="copy"):
        function(2, 3, a, np.zeros((2, 3)).T)
    with pytest.raises(ValueError, match="reshape"):
        function(2, 3, a, np.zeros(5))


def test_the_signature_and_the_results_are_those_of_the_source():
    source = """
def f(x, n, gain=0.5):
    total = 0.0
    for i in range(n):
        total += x[i]
        x[i] *= gain
    return x, total
"""
    function, x = numpy_function(from_python(source)), np.array([2.0, 4.0, 8.0])
    same, total = function(x, n=2)
    assert str(inspect.signature(function)) == "(x, n, gain=0.5)"
    assert same is x
    assert x.tolist() == [1, 2, 8]
    assert np.isscalar(total)
    assert total == 6


def test_an_array_of_another_rank_is_refused():
    source = "def f(x):\n    s = 0.0\n    for i in range(len(x)):\n        s += x[i] * x[i]\n    return s"
    with pytest.raises(ValueError, match="unpack"):
        numpy_function(from_python(source))(np.ones((2, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_arrays_of_other_types_keep_them(dtype):
    lifted = as_lifted("def f(double(n) x) -> (x_out, y) { x_out(i) = x(i) + 1\n y(i) = 2 * x(i) }")
    y = numpy_function(lifted)(2, x := np.array([1, 2], dtype))
    assert (x.tolist(), y.tolist(), y.dtype) == ([2, 3], [2, 4], dtype)


@pytest.mark.parametrize("place", [-1, 3])
@pytest.mark.parametrize(
    "statement",
    ["y(i) = x(at(i))", "y(i) = at(i) != 1 ? x(at(i)) : 0", "y(checked(at(i), 3)) +=! 1", "y = x(at(1))"],
)
def test_a_subscript_out_of_range_raises_where_it_is_taken(statement, place):
    function = numpy_function(as_lifted(f"def f(double(3) x, int32(2) at) -> (y) {{ {statement} }}"))
    with pytest.raises(IndexError):
        function(np.ones(3), np.array([1, place], np.int32))


@pytest.mark.parametrize("subscript", ["(n + 1) * i", "3 - (n + 1) * i"])
def test_a_step_that_is_a_size_cannot_leave_the_array_unnoticed(subscript):
    function = numpy_function(
        as_lifted(f"def f(double(m) x, int64 n) -> (y) {{ y +=! x({subscript}) where i in 0:n }}")
    )
    assert function(9, 2, np.arange(9.0)) == 3
    with pytest.raises(IndexError):
        function(8, 3, np.arange(8.0))


def test_a_gather_from_python_counts_from_the_end():
    lifted = from_python("def f(x, at, y):\n    for i in range(len(y)):\n        y[i] = x[at[i]]")
    numpy_function(lifted)(np.arange(3.0), np.array([-1, 1]), y := np.zeros(2))
    assert y.tolist() == [2, 1]
    assert "y[:] = x[at]" in render(lifted)


@pytest.mark.parametrize(
    "names",
    [
        ("np", "numpy", "max", "ValueError"),
        ("max", "np", "lambda", "builtins"),
        ("del", "None", "None_", "s"),
        ("t", "float", "special", "sliding_window_view"),
    ],
)
def test_names_that_python_or_the_module_has_taken(names):
    text = """def F(double(N) X, double(3) W) -> (X_out, y) {
        s(i) +=! X(i + j) * W(j) where i in 0:max(N - 2, 0), j in 0:3
        y(i) = i < 1 ? 0 : X(i) where i in 0:N
        X_out(i) = i < N - 2 ? s(i) * s(i) : X(i) where i in 0:N
    }"""
    lifted, new = as_lifted(text), dict(zip("FNXW", names, strict=True))
    x, expected = np.arange(5.0), evaluate(lifted.comprehension, [np.arange(5.0), np.ones(3)])
    arguments = [
        replace(
            a, parameter=replace(a.parameter, tensor=Tensor(new[a.parameter.name], DOUBLE, a.parameter.tensor.shape))
        )
        for a in lifted.arguments
    ]
    function = numpy_function(replace(lifted, name=new["F"], arguments=tuple(arguments)))
    assert_equal_outputs(lifted.outputs, [x, function(5, x, np.ones(3))], expected)
    for name, wanted in zip(inspect.signature(function).parameters, names[1:], strict=True):
        assert name == wanted or keyword.iskeyword(wanted)
    with pytest.raises(ValueError, match="do not fit"):
        function(6, x, np.ones(3))
