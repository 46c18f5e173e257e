import platform
import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.families import Family
from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.runner import Runner, arguments
from tc_onnx.kernels.cpu.space import Schedules, schedules_of
from tc_onnx.kernels.cpu.target import AVX2, AVX512, PORTABLE, Target
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.evaluate import evaluate
from tests.support.comprehensions import could_be_constants, random_case
from tests.support.kernels import MATMUL, before_a_forbidden_page, first_choice, workload_of
from tests.support.models import normal

MATMUL_INPUTS = [normal(37, 53), normal(53, 101), normal(101)]


def run(runner, source, *arrays):
    workload = workload_of(source)
    workload = replace(workload, typical_sizes=(16,) * len(workload.comprehension.size_variables))
    return runner.run(first_choice(workload, runner.toolchain.host), arrays)


@pytest.mark.parametrize(
    ("statement", "family"),
    [
        ("Y(i, j) = A(i, j) + B(j, i)", Family.MAP),
        ("Y(i) +=! A(i, j)", Family.REDUCTION),
        ("Y(j) max=! A(i, j)", Family.MAP),
        ("Y(i, j) +=! A(i, k) * B(j, k)", Family.CONTRACTION),
        ("Y(j) +=! A(0, k) * B(j, k)", Family.REDUCTION),
        ("Y(i) +=! double(A(i, j))", Family.REDUCTION),
        ("Y(i) +=! int32(A(i, j))", Family.PLAIN),
    ],
)
def test_structure_picks_the_family(statement, family):
    workload = workload_of(f"def f(float(64, 64) A, float(64, 64) B) -> (Y) {{ {statement} }}")
    assert [roles.family for roles in Schedules(workload, Target(AVX2)).roles] == [family]


def test_the_first_choice_for_a_large_product_fills_the_registers_and_streams_packed_weights():
    source = MATMUL.replace("37", "128").replace("53", "384").replace("101", "1536")
    kernel = first_choice(workload_of(source, "WB"), Target(AVX2))
    assert 8 <= kernel.schedule["0.rows"] * kernel.schedule["0.vectors"] <= 14
    assert [tensor.name for tensor in kernel.packed] == ["W"]
    assert "tc_prefetch(W_" in kernel.source


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_prime_extents_at_any_thread_count(toolchain, tmp_path, threads):
    workload = workload_of(MATMUL, "WB")
    schedule = first_choice(workload, toolchain.host).schedule | {"tasks": 12, "blocks0": 3, "blocks1": 4}
    a, w, b = MATMUL_INPUTS
    [y] = Runner(toolchain, tmp_path, threads).run(generate(workload, toolchain.host, schedule), MATMUL_INPUTS)
    assert_allclose(y, a.astype(float) @ w + b, atol=2e-5)


@pytest.mark.parametrize("bags", ["7", "N"])
def test_rows_of_a_table_beyond_the_cache_are_fetched_ahead_with_no_read_past_the_subscripts(runner, bags):
    source = f"def f(float(300, 37) T, int64({bags}, 40) I) -> (Y) {{ Y(b, d) +=! T(I(b, l), d) }}"
    workload, host = workload_of(source, typical_sizes=(16,) * (bags == "N")), runner.toolchain.host
    assert "tc_prefetch_urgent(T_" not in first_choice(workload, host).source
    kernel = first_choice(workload, replace(host, caches=(1 << 10, 1 << 12, 1 << 14)))
    assert "tc_prefetch_urgent(T_" in kernel.source
    table, places, sums = normal(300, 37), np.arange(280).reshape(7, 40), np.empty((7, 37), np.float32)
    arrays = [table, before_a_forbidden_page(places), sums]
    runner.time(runner.load(kernel), [[array.ctypes.data for array in arrays]], [7])
    assert_allclose(sums, table[places].sum(1, np.float64), atol=1e-5)
    places[3, 2] = 300
    with pytest.raises(RunError, match="index out of range"):
        runner.run(kernel, [table, places])


@pytest.mark.parametrize("bad", [3, -1, 1 << 40])
def test_a_gather_out_of_range_stops_the_kernel(runner, bad):
    with pytest.raises(RunError, match="index out of range"):
        run(
            runner, "def f(float(3, 9) X, int64(2) I) -> (Y) { Y(i, j) = X(I(i), j) }", normal(3, 9), np.array([0, bad])
        )


def test_integer_division_never_traps(runner):
    source = "def f(int32(N) A, int32(N) B) -> (Q, R) { Q(i) = A(i) / B(i)  R(i) = A(i) % B(i) }"
    quotient, remainder = run(runner, source, np.int32([-(2**31), -7, 7, 6]), np.int32([-1, 2, -2, -2]))
    assert_array_equal(quotient, [-(2**31), -4, -4, -3])
    assert_array_equal(remainder, [0, 1, -1, 0])
    with pytest.raises(RunError, match="division by zero"):
        run(runner, source, np.int32([1]), np.int32([0]))


def test_names_that_c_reserves(runner):
    source = "def main(float(int) for, float(int) task) -> (return) { return(if) = for(if) + task(if) }"
    assert_array_equal(run(runner, source, normal(5), normal(5))[0], normal(5) * 2)


def test_empty_extents(runner):
    source = "def f(float(N, K) A, float(K, M) B) -> (Y) { Y(i, j) +=! A(i, k) * B(k, j) }"
    assert_array_equal(run(runner, source, normal(3, 0), normal(0, 20))[0], np.zeros((3, 20)))
    assert run(runner, source, normal(0, 2), normal(2, 20))[0].shape == (0, 20)


@pytest.mark.parametrize("seed", range(500, 515))
def test_no_access_passes_the_end_of_a_tensor(runner, seed):
    comprehension, inputs = random_case(seed, most_statements=3)
    kernel = first_choice(Workload(comprehension, could_be_constants(comprehension, seed)), runner.toolchain.host)
    prepared, outputs, sizes = arguments(kernel, inputs)
    fenced = [before_a_forbidden_page(array) for array in (*prepared, *outputs)]
    runner.time(runner.load(kernel), [[array.ctypes.data for array in fenced]], sizes)
    assert_allclose(fenced[-1], evaluate(comprehension, inputs)[-1], rtol=1e-4, atol=1e-4)


def test_sixteen_lanes_compute_the_same(runner):
    """Without its flags, the widest target's code is built from the portable helpers, and runs anywhere."""
    wide = replace(runner.toolchain.host, instructions=replace(AVX512, features=()))
    workload = workload_of(MATMUL.replace("T(i, j) + B(j)", "erf(T(i, j) / 8) + B(j)"), "WB")
    small_tiles = first_choice(workload, wide).schedule | {"0.rows": 2, "0.vectors": 1}  # large ones compile slowly
    [y] = runner.run(generate(workload, wide, small_tiles), MATMUL_INPUTS)
    assert_allclose(y, evaluate(workload.comprehension, MATMUL_INPUTS)[0], atol=1e-5)


def test_a_plain_loop_chooses_between_two_reads(runner):
    workload = workload_of("""def twice(float(3, 6, 27) X) -> (Y) {
        T(i, j) +=! X(i, j, k)
        M(i, j) = T(i, j) / 27.0
        Y(i, j) = i < 3 ? M(i, j) : M(i - 3, j) where i in 0:6, j in 0:6
    }""")
    schedule, x = {"tasks": 8, "blocks0": 2, "0.rows": 3, "0.vectors": 2, "1.rows": 1, "1.vectors": 1}, normal(3, 6, 27)
    [y] = runner.run(generate(workload, runner.toolchain.host, schedule), [x])
    assert_allclose(y, np.tile(x.mean(-1), (2, 1)), atol=1e-6)


@pytest.mark.parametrize("instructions", [PORTABLE, AVX2, AVX512], ids=lambda each: each.name)
def test_a_transposition_goes_through_shuffles(runner, instructions):
    if not runner.toolchain.host.instructions.includes(instructions):
        instructions = replace(instructions, features=())
    workload = workload_of("def turn(float(37, 22) X) -> (Y) { Y(i, j) = X(j, i) }")
    schedule = {"tasks": 1, "order": 0, "blocks0": 1, "blocks1": 1, "0.rows": 4, "0.vectors": 1}
    kernel, x = generate(workload, Target(instructions), schedule), normal(37, 22)
    assert "= tc_shuffle(" in kernel.source
    assert_array_equal(runner.run(kernel, [x])[0], x.T)


@pytest.mark.parametrize("constants", ["", "K"])
def test_vectors_run_along_the_filters_where_places_are_few(runner, constants):
    source = """def grouped(float(3, 2, 4, 6, 5) X, float(2, 19, 4, 2, 3) K) -> (Y) {
        Y(n, g, f, h, w) +=! X(n, g, c, h + r, w + s) * K(g, f, c, r, s)
    }"""
    kernel, x, k = (
        first_choice(workload_of(source, constants), runner.toolchain.host),
        normal(3, 2, 4, 6, 5),
        normal(2, 19, 4, 2, 3),
    )
    assert [roles.lane.name for roles in schedules_of(kernel.workload, kernel.target).roles] == ["f"]
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), (2, 3), (3, 4))
    assert_allclose(runner.run(kernel, [x, k])[0], np.einsum("ngchwrs,gfcrs->ngfhw", windows, k), atol=1e-5)


def test_rows_a_page_apart_do_not_outnumber_the_ways_of_the_cache():
    source = "def f(float(196, 1024) A, float(1024, 256) W) -> (Y) { Y(i, j) +=! A(i, k) * W(k, j) }"
    assert first_choice(workload_of(source, "W"), Target(AVX512)).schedule["0.rows"] <= 8


@pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")
def test_clang_builds_the_same_kernels(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "clang")
    runner = Runner(Toolchain.find(), tmp_path, 2)
    for seed in random.Random(0).sample(range(1000), 6):
        comprehension, inputs = random_case(seed, most_statements=4)
        actual = runner.run(first_choice(Workload(comprehension), runner.toolchain.host), inputs)
        assert_allclose(actual[-1], evaluate(comprehension, inputs)[-1], rtol=1e-4, atol=1e-4)


def test_a_kernel_is_one_self_contained_file_without_warnings(toolchain, tmp_path):
    kernel = first_choice(workload_of(MATMUL, "WB"), toolchain.host)
    (tmp_path / "kernel.c").write_text(kernel.source)
    command = [*toolchain.command, *toolchain.host.instructions.flags, "-Wall", "-Werror", "-c", "kernel.c"]
    assert subprocess.run(command, cwd=tmp_path, check=False).returncode == 0


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(RunError, match="'no-such-compiler' cannot be run"):
        Toolchain.find()


def test_a_range_that_would_be_negative_is_empty(runner):
    assert run(runner, "def f(float(N) X) -> (S) { S +=! X(k) where k in 2:N }", normal(1)) == [0]


def test_an_index_that_overflows_wraps_and_stays_inside(runner):
    source = "def f(double(997) X) -> (Y) { Y(i) = X(i * 6364136223846793005 % 997) where i in 0:200 }"
    assert_array_equal(run(runner, source, np.arange(997.0))[0], np.arange(200) * 6364136223846793005 % 997)


def test_nested_comparisons(runner):
    source = "def f(int32(task_0) X) -> (Y) { Y(i) = (i == 2) < (i == 1) where exists X(i) }"
    assert run(runner, source, np.int32([0, 0, 0]))[0].tolist() == [False, True, False]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86-64")
def test_avx512_code_compiles(toolchain, tmp_path):
    workload = workload_of(MATMUL.replace("T(i, j) + B(j)", "sqrt(exp(T(i, j)) + erf(B(j)))"), "WB")
    assert first_choice(workload, Target(AVX512)).compile(toolchain, tmp_path).stat().st_size
