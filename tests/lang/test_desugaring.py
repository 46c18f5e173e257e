"""Scatters and searches, which the parser writes as plain reductions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import RunError
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import definitions, parse
from tests.support.models import normal

BINS = np.int32([3, 0, 3, 1, 3, 0])


def test_a_scatter_is_a_reduction_of_choices():
    header = "def f(int32(N) Bin, float(N) X, int64 B) -> (float(B, N) H)"
    spelled = "H(b0, b1) max=! checked(Bin(i), B) == b0 && checked(N - 1 - i, N) == b1 ? X(i) : -inf"
    expected = parse(f"{header} {{ {spelled} where b0 in 0:B, b1 in 0:N, i in 0:N }}")
    assert parse(f"{header} {{ H(Bin(i), N - 1 - i) max=! X(i) }}") == expected


@pytest.mark.parametrize(
    "rest",
    [
        "(int32(B) H) { H(Bin(i)) +=! 1 }",
        "(H) { H(checked(Bin(i), B)) +=! 1 }",
        "(H) { H(b) = 7 where b in 0:B  H(Bin(i)) +=! 1 }",
        "(H) { H(b) = -1 where b in 0:B  H(at) += 1 where at = Bin(i)  H(b) += 1 }",
    ],
)
def test_ways_to_give_the_extent(rest):
    histogram = definitions(f"def f(int32(N) Bin, int32 B) -> {rest}")["f"].comprehension({"B": 5})
    assert_array_equal(evaluate(histogram, [BINS])[0], np.bincount(BINS, minlength=5))


def test_a_histogram_checks_its_bins(execute):
    source = "def f(int32(N) Bin, int64 B) -> (float(B) H) { H(Bin(i)) +=! 1 }"
    assert_array_equal(execute(source, BINS, B=4)[0], [2, 1, 0, 3])
    for stray in (4, -1):
        with pytest.raises(RunError, match="out of range"):
            execute(source, np.int32([0, 1, 2, 3, stray, 0]), B=4)
    with pytest.raises(RunError, match="out of range"):
        execute(source, BINS, B=1)


def test_rows_are_scattered_by_each_reduction(execute):
    source = """def f(int32(N) Bin, float(N, D) X) -> (float(4, D) S, float(4, D) P, float(4, D) L) {
        S(Bin(i), d) +=! X(i, d) where i in 1:N
        P(Bin(i), d) *=! X(i, d)
        L(Bin(i), d) min=! X(i, d)
    }"""
    x, expected = normal(6, 3), [np.full((4, 3), start) for start in (0.0, 1.0, np.inf)]
    np.add.at(expected[0], BINS[1:], x[1:])
    np.multiply.at(expected[1], BINS, x)
    np.minimum.at(expected[2], BINS, x)
    assert_allclose(execute(source, BINS, x), expected, atol=1e-6)


def test_a_scatter_by_arithmetic_reaches_as_far_as_its_subscript(execute):
    source = "def f(float(N) X, float(K) W, int32 stride) -> (Y) { Y(stride * i + k) +=! X(i) * W(k) }"
    x, w, spaced = normal(4), normal(3, seed=1), np.zeros(7)
    spaced[::2] = x
    assert_allclose(execute(source, x, w, stride=2)[0], np.convolve(spaced, w), atol=1e-6)


def test_a_scatter_folds_into_a_buffer():
    counting = definitions("def f(int32(N) Bin) -> (int32(4) H) { H(Bin(i)) += 1 }")["f"]
    [counts] = evaluate(counting.comprehension(accumulates=True), [BINS, np.int32([10, 20, 30, 40])])
    assert counts.tolist() == [12, 21, 30, 43]


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
def test_a_search_finds_the_first_extreme(execute, dtype):
    source = f"""def f({dtype}(N, K) X) -> (High, int32(K) Low, Later) {{
        High(i) argmax=! X(i, k)
        Low(k) argmin=! X(i, k)
        Later(i) argmax=! -X(i, k) where k in 2:K
    }}"""
    x = np.random.default_rng(0).integers(-2, 3, (5, 9)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, [4, 6]], x[2] = np.nan, -np.inf
    high, low, later = execute(source, x)
    assert (high.dtype, low.dtype) == (np.int64, np.int32)
    assert_array_equal(high, x.argmax(1))
    assert_array_equal(low, x.argmin(0))
    assert_array_equal(later, 2 + (-x[:, 2:]).argmax(1))


def test_a_search_finds_a_value_that_each_target_rounds_in_its_own_way(execute):
    x = normal(20, 37)
    assert_array_equal(execute("def f(float(N, K) X) -> (I) { I(i) argmax=! exp(X(i, k)) / 3 }", x)[0], x.argmax(1))
