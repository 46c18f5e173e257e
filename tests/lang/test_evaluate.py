import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import InputError, RunError
from tc_onnx.lang.dtypes import BFLOAT16, HALF
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tests.support.models import normal


def run(source, *arrays):
    [comprehension] = parse(source).values()
    return evaluate(comprehension, arrays)


def test_slabs_give_what_the_whole_does(monkeypatch):
    monkeypatch.setattr("tc_onnx.lang.evaluate._SLAB", 10)
    x, w = np.arange(6.0).reshape(2, 3), np.arange(21.0).reshape(3, 7)
    [product] = parse("def f(double(M, K) X, double(K, N) W) -> (Y) { Y(i, j) +=! X(i, k) * W(k, j) }").values()
    assert (evaluate(product, [x, w])[0] == x @ w).all()


def test_a_dense_layer_that_rewrites_its_output():
    x, w, b = normal(5, 7), normal(3, 7), normal(3)
    source = """def f(float(R, K) X, float(U, K) W, float(U) B) -> (Y) {
        Y(r, u) +=! X(r, k) * W(u, k)
        Y(r, u) = fmax(Y(r, u) + B(u), 0)
    }"""
    assert_allclose(run(source, x, w, b)[0], np.maximum(x.astype(float) @ w.T + b, 0), atol=1e-6)


@pytest.mark.parametrize("dtype", [HALF, BFLOAT16], ids=str)
def test_narrow_values_are_computed_and_summed_in_float(dtype):
    """Past `big` the type skips every other whole number."""
    big = 1 << dtype.significant_bits
    source = f"""def f({dtype}(N) X) -> (S, Y, C) {{
        S +=! X(i)
        Y(i) = {dtype}(X(i) + X(1) + X(1))
        C(i) = X(i) + {dtype}({big + 1})
    }}"""
    total, stored, with_constant = run(source, np.array([big, 1, 0.5], dtype.numpy))
    assert (total.dtype, total) == (np.float32, big + 1.5)
    assert (stored.dtype, stored.tolist()) == (dtype.numpy, [big + 2, 3, 2.5])
    assert with_constant.tolist() == [2 * big, big + 1, big + 0.5]


def test_a_reduction_folds_into_what_is_there_unless_told_to_start_afresh():
    x = normal(4, 3)
    source = """def f(float(N, M) X) -> (Y, Z) {
        Y(i) = X(i, 0)    Y(i) += X(i, j) where j in 1:M
        Z(i) = X(i, 0)    Z(i) max=! X(i, j) - 100
    }"""
    y, z = run(source, x)
    assert_allclose(y, x.sum(1), atol=1e-6)
    assert_array_equal(z, (x - 100).max(1))


def test_a_guarded_read_is_not_evaluated_outside_its_guard():
    source = "def f(float(N) X) -> (Y) { Y(p) = p >= 1 && p <= N ? X(p - 1) : 0.0 where p in 0:N + 2 }"
    assert_array_equal(run(source, normal(3))[0], np.pad(normal(3), 1))


def test_a_product_counts_an_index_that_neither_factor_uses():
    source = "def f(float(N) X) -> (Y) { Y(i) +=! X(i) * X(i) where k in 0:5 }"
    assert_allclose(run(source, normal(3))[0], 5 * normal(3) ** 2, rtol=1e-6)


def test_both_kinds_of_integer_division():
    source = (
        "def f(int32 a, int32 b) -> (P, Q, R, S) { P = a / b  Q = a % b  R = trunc_div(a, b)  S = trunc_mod(a, b) }"
    )
    assert run(source, np.int32(-7), np.int32(2)) == [-4, 1, -3, -1]
    with pytest.raises(RunError, match="divided by zero"):
        run(source, np.int32(1), np.int32(0))


def test_a_gather_out_of_range_is_an_error():
    with pytest.raises(RunError, match="out of range"):
        run("def f(float(N) X, int64(M) I) -> (Y) { Y(i) = X(I(i)) }", normal(3), np.array([0, 3]))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([normal(3)], "takes 2 inputs"),
        ([normal(3), normal(4)], "dimension 0 of 'Z' is 4, but must be 3"),
        ([normal(3), np.zeros(3)], "must be float32"),
        ([normal(3), normal(3, 1)], "of rank 1"),
    ],
)
def test_arrays_that_do_not_fit(arrays, message):
    with pytest.raises(InputError, match=message):
        run("def f(float(N) X, float(N) Z) -> (Y) { Y(i) = X(i) + Z(i) }", *arrays)


def test_a_power_of_a_half_is_no_square_root():
    comprehension = parse("def f(float(N) X) -> (Y) { Y(i) = pow(X(i), 0.5) }")["f"]
    assert evaluate(comprehension, [np.array([-np.inf, 4], np.float32)])[0].tolist() == [np.inf, 2]
