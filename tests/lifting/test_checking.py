from dataclasses import replace

import numpy as np
import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Const, Read, const
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.traverse import rewrite
from tc_onnx.lifting import polyhedra
from tc_onnx.lifting.analysis import analysed
from tc_onnx.lifting.checking import Mismatch, by_evaluating, check
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift, lift_with
from tc_onnx.lifting.pinning import pinned
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources import c

TWO_RESULTS = """double f(int n, double A[n][n], double x[n], double y[n]) {
    double s = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) { y[i] += A[i][j] * x[j]; s += x[j] == 32 ? 5 : 7; }
    return s;
}"""
FAULTS = {
    "'y' differs": lambda e: Read(e.tensor, e.subscripts[::-1]) if isinstance(e, Read) else e,
    "result 1 differs": lambda e: const(5 + 1e-6, e.dtype) if isinstance(e, Const) and e.value == 32 else e,
    "it fails": lambda e: e.tensor(e.subscripts[0] + 1) if isinstance(e, Read) and e.tensor.name == "x" else e,
}


def read(text):
    return c.read(text, Hints())


@pytest.mark.parametrize("complaint", FAULTS)
def test_a_wrong_lift_is_withheld(complaint):
    program = read(TWO_RESULTS)
    lifted = analysed(program)
    check(program, lifted, by_evaluating())
    statements = tuple(replace(each, value=rewrite(each.value, FAULTS[complaint])) for each in lifted.statements)
    with pytest.raises(Mismatch, match=complaint):
        check(program, replace(lifted, statements=statements), by_evaluating())


@pytest.mark.parametrize("element", ["C[i][j]", "((double *) C)[i * 300000 + j]"])
def test_arrays_too_large_for_any_memory_are_checked_at_small_sizes(element):
    shapes = []

    def runner(lifted, arguments):
        shapes.extend(np.size(argument) for argument in arguments)
        return by_evaluating()(lifted, arguments)

    text = f"""void f(double A[100000][200000], double B[200000][300000], double C[100000][300000]) {{
        for (int i = 0; i <= 99999; i++) for (int j = 0; j < 300000; j++) for (int k = 0; k < 200000; k++)
            {element} += A[i][k] * B[k][j];
    }}"""
    text = format_comprehension(lift(read(text), runner).comprehension)
    assert "+=! A(i, k) * B(k, j) where i in 0:100000, j in 0:300000, k in 0:200000" in text
    assert 1 < max(shapes) < 1000


def test_loops_that_are_independent_only_at_their_own_sizes_lift():
    lifted = lift(read("void f(double a[100]) { for (int i = 0; i < 30; i++) a[i + 55] = a[i] + 1; }"))
    by_evaluating()(lifted, [a := np.arange(100.0)])
    assert a.tolist() == [*range(55), *range(1, 31), *range(85, 100)]


def test_a_stride_that_defeats_the_analysis_may_be_given():
    program = read(
        "void f(int n, int step, double *a) { for (int i = 0; i < n; i++) a[i * step] = 2 * a[i * step] + 1; }"
    )
    with pytest.raises(Refusal):
        lift(program)
    lifted = lift_with(program, Hints(sizes={"step": 3}))
    by_evaluating()(lifted, [2, 3, a := np.ones(5)])
    assert a.tolist() == [3, 1, 1, 3, 1]
    with pytest.raises(InputError, match="holds where step == 3, but step = 2"):
        pinned(lifted, {"a": (5,)}, {"n": 2, "step": 2})


def test_rows_that_would_overlap_are_outside_the_lift():
    lifted = lift(
        read("void f(int n, int w, float *a) { for (int i=0; i<n; i++) for (int j=0; j<n; j++) a[i*w + j] = i; }")
    )
    assert pinned(lifted, {"a": (12,)}, {"n": 3, "w": 4}).outputs[0].sizes == (12,)
    with pytest.raises(InputError, match="n = 3, w = 2"):
        pinned(lifted, {"a": (12,)}, {"n": 3, "w": 2})


def test_a_narrow_counter_counts_and_a_narrow_value_wraps():
    lifted = lift(read("void f(short n, int *a) { for (short i = 0; i < n; i++) { unsigned char c = i; a[i] = c; } }"))
    by_evaluating()(lifted, [300, a := np.zeros(300, np.int32)])
    assert a.tolist() == [i % 256 for i in range(300)]


@pytest.mark.parametrize("limit", [("_MOST_OPERATIONS", 10), ("_MOST_SECONDS", 0)])
def test_the_analysis_gives_up_in_time(monkeypatch, limit):
    with monkeypatch.context() as patch:
        patch.setattr(polyhedra, *limit)
        with pytest.raises(Refusal, match=r"line 1: .* in the time allowed"):
            lift(read(TWO_RESULTS))
    assert len(lift(read(TWO_RESULTS)).outputs) == 2
