"""Triangular and symmetric products, and products with vectors that share a matrix."""

from dataclasses import replace

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.fuse.policy import Appetite
from tc_onnx.kernels.cpu.band_loops import Band
from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.space import Schedules
from tc_onnx.kernels.cpu.target import typical_target
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.traverse import reads
from tests.support.kernels import first_choice, workload_of
from tests.support.plans import fused, run_plan

SMALL_CACHE = Appetite.of_cache(16 << 10)
SQUARES = "double(70, 70) A, double(70, 70) B"
BOTH_SIDES = "double({0}, 90) A, double(90) P, double({0}) R"


def planned(parameters, outputs, body, appetite=SMALL_CACHE):
    comprehension = workload_of(f"def f({parameters}) -> ({outputs}) {{ {body} }}").comprehension
    return comprehension, fused(comprehension, appetite=appetite)


def bands(fusion):
    return [band for call in fusion.calls for band in Schedules(call.workload, typical_target("neon")).bands]


def spelled(band):
    return ["; ".join(map(format_expression, limits)) for limits in (band.left, band.right, band.result)]


def assert_gives(runner, comprehension, fusion, function):
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(tensor.sizes) for tensor in comprehension.inputs]

    def run(workload, arrays):
        return runner.run(first_choice(workload, runner.toolchain.host), arrays)

    assert relative_error(run_plan(fusion, comprehension, inputs, run), function(*inputs)) < 1e-13


@pytest.mark.parametrize(
    ("body", "limits"),
    [
        ("L(i, k) = k <= i ? A(i, k) : 0  Y(i, j) +=! L(i, k) * B(k, j)", ["i - k", "", ""]),
        ("U(k, j) = k > j ? 0 : B(k, j)  Y(i, j) +=! A(i, k) * U(k, j)", ["", "j - k", ""]),
        ("S(i, j) +=! A(i, k) * B(j, k)  Y(i, j) = j < i ? S(i, j) : A(i, j)", ["", "", "i - j - 1"]),
        ("L(i, k) = k <= i ? A(i, k) : 1  Y(i, j) +=! L(i, k) * B(k, j)", None),
        ("L(i, k) = k <= i || k > 60 ? A(i, k) : 0  Y(i, j) +=! L(i, k) * B(k, j)", None),
        ("S(i, j) +=! A(i, k) * B(j, k)  Y(i, j) = j < i ? S(i, j) : 2 * S(i, j)", None),
        ("S(i, j) +=! A(i, k) * B(j, k)  Y(i, j) = j < i ? S(i, j) : S(j, i)", None),
    ],
)
def test_a_product_is_limited_only_where_the_rest_cannot_count(body, limits):
    _, fusion = planned(SQUARES, "Y", body)
    assert [spelled(band) for band in bands(fusion) if band != Band()] == ([limits] if limits else [])


def test_two_products_under_one_condition(runner):
    body = "S(i, j) +=! A(i, k) * B(j, k)  T(i, j) +=! B(i, k) * A(j, k)  Y(i, j) = j <= i ? S(i, j) + T(i, j) : 0"
    comprehension, fusion = planned(SQUARES, "Y", body)
    assert [spelled(band)[2] for band in bands(fusion)] == ["i - j"] * 2
    assert_gives(runner, comprehension, fusion, lambda a, b: [np.tril(a @ b.T + b @ a.T)])


def test_half_of_a_symmetric_product_is_computed(runner):
    comprehension, fusion = planned("double(256, 259) D", "Y", "Y(i, j) +=! D(k, i) * D(k, j)")
    assert [spelled(band)[2] for band in bands(fusion) if band.result] == ["i - j"]
    assert_gives(runner, comprehension, fusion, lambda d: [d.T @ d])


def test_a_product_that_only_looks_symmetric_is_whole():
    _, fusion = planned("double(260, 259) D", "Y", "Y(i, j) +=! D(k, i) * D(k + 1, j) where k in 0:259")
    assert set(bands(fusion)) == {Band()}


@pytest.mark.parametrize(
    ("height", "body", "function", "sweeps"),
    [
        (100, "S(j) +=! R(i) * A(i, j)  Q(i) +=! A(i, j) * P(j)", lambda a, p, r: [a @ p, r @ a], 1),
        (100, "Q(i) +=! A(i, j) * P(j)  S(j) +=! A(i, j) * Q(i)", lambda a, p, r: [a @ p, a @ p @ a], 1),
        (100, "S(j) +=! R(i) * A(i, j)  Q(i) +=! A(i, j) * S(j)", lambda a, p, r: [a @ (r @ a), r @ a], 2),
        (101, "S(j) +=! R(i) * A(i, j)  Q(i) +=! A(i, j) * P(j)", lambda a, p, r: [a @ p, r @ a], 2),
    ],
    ids=["apart", "chained", "chained through the sum", "prime"],
)
def test_products_on_both_sides_of_a_matrix(runner, height, body, function, sweeps):
    comprehension, fusion = planned(BOTH_SIDES.format(height), "Q, S", body)
    assert sum("A" in call.inputs for call in fusion.calls) == sweeps
    assert_gives(runner, comprehension, fusion, function)


def test_rows_of_a_matrix_beyond_the_cache(runner):
    host = replace(runner.toolchain.host, caches=(1 << 10, 4 << 10, 1 << 20))
    workload = workload_of("def f(double(103, 77) A, double(77) X) -> (Y) { Y(i) +=! A(i, j) * X(j) }")
    a, x = np.random.default_rng(0).standard_normal((103, 77)), np.arange(77.0)
    for blocks, rows in ((1, 4), (3, 3), (6, 2)):
        schedule = {"tasks": 2, "blocks0": blocks, "0.rows": rows, "0.vectors": 2}
        assert Schedules(workload, host).tiling(schedule).nests[0].spreads_rows
        assert relative_error(runner.run(generate(workload, host, schedule), [a, x]), [a @ x]) < 1e-13


def test_sweeps_that_wait_for_each_other(runner):
    body = "S(j) +=! V(i) * A(i, j)  T(j) +=! V(i) * B(i, j)  Y(i) +=! A(i, j) * T(j)  Z(i) +=! B(i, j) * S(j)"
    comprehension, fusion = planned("double(100, 100) A, double(100, 100) B, double(100) V", "Y, Z", body)
    assert_gives(runner, comprehension, fusion, lambda a, b, v: [a @ (v @ b), b @ (v @ a)])


@pytest.mark.parametrize(("depth", "columns", "is_turned"), [(70, 256, True), (70, 255, False), (20, 256, False)])
def test_a_large_left_operand_is_read_along_its_rows(runner, depth, columns, is_turned):
    parameters = f"double(2, {depth}, 33) A, double(2, {depth}, {columns}) B, double(2, {depth}, {columns}) C"
    body = "Y(b, i, j) +=! A(b, k, i) * B(b, k, j)  Z(b, i, j) +=! (i < k ? A(b, k, i) : 0) * C(b, k, j)"
    comprehension, fusion = planned(parameters, "Y, Z", body)
    statements = [statement for call in fusion.calls for statement in call.workload.comprehension.statements]
    products = [(statement, product) for statement in statements if (product := as_contraction(statement))]
    assert [reads(p.left)[0].subscripts[-1] is s.reduced[0][0] for s, p in products] == [is_turned] * 2
    assert sum(statement.target.sizes == (2, 33, depth) for statement in statements) == is_turned
    assert_gives(runner, comprehension, fusion, lambda a, b, c: [a.mT @ b, np.triu(a.mT, 1) @ c])
