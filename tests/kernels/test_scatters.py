"""Scatters, in the evaluator, in fusion and in kernels, against Python loops."""

import random
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.families import Family
from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.space import Schedules
from tc_onnx.kernels.cpu.target import AVX2, Target
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.transform import bind_sizes
from tests.support.kernels import first_choice, workload_of
from tests.support.models import normal
from tests.support.plans import fused, run_plan

PARAMETERS = "float(N, D) X, int64(N) I, int32(N, D) J, float(B) Z"
ROWS = "Y(checked(I(i), B), d) +=! X(i, d)"


def folded(shape, start, fold, term):
    """`term` gives a place and a value for a row and a column of the inputs, or else None."""

    def reference(x, rows, each, z):
        y = np.full([{"B": len(z), "D": x.shape[1]}.get(extent, extent) for extent in shape], start)
        for place, value in filter(None, (term(i, d, x[i, d], rows[i], each[i, d]) for i, d in np.ndindex(x.shape))):
            y[place] = fold(y[place], value)
        return y

    return reference


CASES = {
    ROWS: folded("BD", 0.0, np.add, lambda i, d, x, row, _: ((row, d), x)),
    "Y(checked(J(i, d), B)) +=! 1": folded("B", 0, np.add, lambda *at: (at[4], 1)),
    "Y(b, d) max=! J(i, d) == b ? X(i, d) : -inf where b in 0:B": folded(
        "BD", -np.inf, max, lambda i, d, x, _, j: ((j, d), x)
    ),
    "Y(b, d) min=! b == I(i) ? X(i, d) + b : inf where b in 0:3": folded(
        (3, "D"), np.inf, min, lambda i, d, x, row, _: ((row, d), x + row) if row < 3 else None
    ),
    "Y(d, b) *=! I(i) == b ? double(X(i, d)) : 1.0 where b in 0:B": folded(
        "DB", 1.0, np.multiply, lambda i, d, x, row, _: ((d, row), x)
    ),
    "Y(b, c) +=! I(i) == b && X(i, d) > 0 && J(i, d) == c ? X(i, d) : 0.0 where b in 0:B, c in 0:B": folded(
        "BB", 0.0, np.add, lambda i, d, x, row, j: ((row, j), max(x, 0))
    ),
    "Y(b, d) +=! I(i) > 0 ? (checked(I(i) - 1, B) == b ? X(i, d) : 0.0) : 0.0 where b in 0:B": folded(
        "BD", 0.0, np.add, lambda i, d, x, row, _: ((row - 1, d), x) if row else None
    ),
    "Y(g, h, d) +=! I(i) == 2 * g + h ? X(i, d) : 0.0 where g in 0:2, h in 0:2": folded(
        (2, 2, "D"), 0.0, np.add, lambda i, d, x, row, _: ((*divmod(row, 2), d), x) if row < 4 else None
    ),
    "Y(b, d) +=! i % 3 == b ? X(i, d) : 0.0 where b in 0:3": folded(
        (3, "D"), 0.0, np.add, lambda i, d, x, *_: ((i % 3, d), x)
    ),
    "U(i, d) = X(i, d) * 2  S(b, d) +=! I(i) == b ? U(i, d) : 0.0 where b in 0:B  Y(b, d) = S(b, d) + 1": folded(
        "BD", 1.0, np.add, lambda i, d, x, row, _: ((row, d), 2 * x)
    ),
}


def workload(body, **sizes):
    """With the sizes that are given as numbers, and the others open."""
    parsed = workload_of(f"def f({PARAMETERS}) -> (Y) {{ {body} }}")
    comprehension = bind_sizes(parsed.comprehension, sizes)
    return replace(parsed, comprehension=comprehension, typical_sizes=(40,) * len(comprehension.size_variables))


def inputs(N, D, B):
    keys = np.random.default_rng(0).integers(0, max(B, 1), (N, D + 1))
    return [normal(N, D), keys[:, 0].copy(), keys[:, 1:].astype(np.int32), normal(B)]


def families(workload):
    return [roles.family for roles in Schedules(workload, Target(AVX2)).roles]


@pytest.mark.parametrize("body", CASES)
def test_the_evaluator_and_any_schedule_agree_with_loops(runner, body):
    chance, sizes = random.Random(body), {"N": 13, "D": 37, "B": 5}
    for each, feeds in (
        (workload(body, **sizes), [sizes.values()]),
        (workload(body), [(9, 70, 6), (0, 3, 2), (4, 1, 1)]),
    ):
        assert Family.SCATTER in families(each)
        space = Schedules(each, runner.toolchain.host).space
        kernel = generate(each, runner.toolchain.host, {knob: chance.choice(space[knob]) for knob in space})
        for arrays in (inputs(*feed) for feed in feeds):
            expected = CASES[body](*arrays)
            assert_allclose(evaluate(each.comprehension, arrays)[0], expected, atol=1e-5)
            assert_allclose(runner.run(kernel, arrays)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "body",
    [
        "Y(b) +=! I(i) == b ? X(i, 0) : 1.0 where b in 0:B",
        "Y(b) +=! I(b) == i ? X(i, 0) : 0.0",
        "Y(b) +=! I(i) + b == b ? X(i, 0) : 0.0 where b in 0:B",
        "Y(b) +=! I(i) == 2 * b ? X(i, 0) : 0.0 where b in 0:B",
        "Y(b) +=! Z(b) > 0 ? (I(i) == b ? X(i, 0) : 0.0) : 0.0",
        "Y(b) +=! I(i) == b || i == 0 ? X(i, 0) : 0.0 where b in 0:B",
        "Y(b, i) = I(i) == b ? X(i, 0) : 0.0 where b in 0:B",
    ],
)
def test_what_only_looks_like_a_scatter(body):
    assert not any(map(as_scatter, workload(body).comprehension.statements))


@pytest.mark.parametrize("key", [-1, 5])
def test_a_key_out_of_range_stops_the_kernel(runner, key):
    rows, arrays = workload(ROWS), inputs(6, 9, 5)
    arrays[1][3] = key
    with pytest.raises(RunError, match="out of range"):
        evaluate(rows.comprehension, arrays)
    with pytest.raises(RunError, match="out of range"):
        runner.run(first_choice(rows, runner.toolchain.host), arrays)


def test_a_table_of_no_rows_has_no_keys_to_check(runner):
    assert runner.run(first_choice(workload(ROWS), runner.toolchain.host), inputs(3, 2, 0))[0].shape == (0, 2)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize(("bins", "kernels"), [(7, 2), (400_000, 1)])
def test_fusion_keeps_a_long_scatter_linear(runner, bins, kernels, is_open):
    """With many bins the general path would take 10^11 steps. With few, each chunk gets bins of its own."""
    sizes = {"N": 300_001, "D": 2, "B": bins}
    comprehension = workload(ROWS, **({"B": bins} if is_open else sizes)).comprehension
    fusion, arrays = fused(comprehension, points=[sizes]), inputs(**sizes)
    assert (len(fusion.calls), families(fusion.calls[0].workload)) == (kernels, [Family.SCATTER])

    def run(part, *arguments):
        return runner.run(first_choice(part, runner.toolchain.host), *arguments)

    expected = np.stack([np.bincount(arrays[1], column, bins) for column in arrays[0].T], 1)
    assert_allclose(evaluate(comprehension, arrays)[0], expected, atol=1e-4)
    assert_allclose(run_plan(fusion, comprehension, arrays, run)[0], expected, atol=1e-3)


def test_a_scatter_is_a_kernel_of_its_own_between_a_map_and_a_product():
    body = """U(i, d) = exp(X(i, d))
        S(b, d) +=! checked(I(i), B) == b ? U(i, d) : 0.0 where b in 0:B
        Y(b, i) +=! S(b, d) * X(i, d)"""
    calls = fused(workload(body, N=64, D=32, B=100).comprehension).calls
    assert [families(call.workload) for call in calls] == [[Family.MAP], [Family.SCATTER], [Family.CONTRACTION]]


def test_rows_are_cut_among_threads_and_sum_in_one_order(runner):
    rows, arrays = workload(ROWS, N=2000, D=256, B=50), inputs(2000, 256, 50)
    kernel = first_choice(rows, runner.toolchain.host)
    assert Schedules(rows, runner.toolchain.host).tiling(kernel.schedule).tasks > 1
    expected = np.zeros((50, 256), np.float32)
    np.add.at(expected, arrays[1], arrays[0])
    assert_array_equal(runner.run(kernel, arrays)[0], expected)
