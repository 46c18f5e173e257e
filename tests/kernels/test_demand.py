"""Counts of work, held against counts by hand."""

import pytest

from tc_onnx.kernels.demand import compulsory_bytes, flops
from tests.support.kernels import workload_of

CASES = {
    "a product multiplies and adds for each term": (
        "def f(float(5, 7) A, float(7, 3) B) -> (C) { C(i, j) +=! A(i, k) * B(k, j) }",
        2 * 5 * 7 * 3,
        4 * (35 + 21 + 15),
    ),
    "what an operand needs is done once for that operand": (
        "def f(float(5, 7) A, float(7, 3) B) -> (C) { C(i, j) +=! exp(A(i, k)) * B(k, j) }",
        35 + 2 * 5 * 7 * 3,
        4 * (35 + 21 + 15),
    ),
    "a temporary moves nothing, and an input read twice moves once": (
        "def f(float(5, 7) X) -> (Y) { M(i) max=! X(i, j)\n Y(i, j) = X(i, j) - M(i) }",
        35 + 35,
        4 * (35 + 35),
    ),
    "a lookup reads only its rows, and computes nothing": (
        "def f(half(1000, 8) T, int64(3) I) -> (Y) { Y(i, j) = T(I(i), j) }",
        0,
        2 * 24 + 8 * 3 + 2 * 24,
    ),
    "a window reads its data once": (
        "def f(float(10) X, float(3) W) -> (Y) { Y(i) +=! X(i + k) * W(k) }",
        2 * 8 * 3,
        4 * (10 + 3 + 8),
    ),
    "a scatter adds each term once": (
        "def f(int64(50) B, float(50) X) -> (H) { H(b) +=! B(i) == b ? X(i) : 0.0 where b in 0:9 }",
        50,
        8 * 50 + 4 * (50 + 9),
    ),
    "integers are not floats": ("def f(int32(6) X) -> (S) { S +=! X(i) * 2 }", 0, 4 * (6 + 1)),
}


@pytest.mark.parametrize(("source", "operations", "nbytes"), CASES.values(), ids=CASES)
def test_counts(source, operations, nbytes):
    workload = workload_of(source)
    assert (flops(workload), compulsory_bytes(workload)) == (operations, nbytes)


def test_open_sizes_count_at_their_typical_values():
    workload = workload_of("def f(float(N, 4) X) -> (Y) { Y(i) +=! X(i, j) }", typical_sizes=(11,))
    assert (flops(workload), compulsory_bytes(workload)) == (44, 4 * (44 + 11))
