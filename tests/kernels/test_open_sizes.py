"""What open extents add to a CPU kernel: remainders, counts of tasks, and a choice among schedules."""

import ctypes
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import InternalError
from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.runner import Runner, arguments
from tc_onnx.kernels.cpu.space import Schedules
from tc_onnx.kernels.cpu.target import AVX512, PORTABLE
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tests.support.kernels import before_a_forbidden_page, first_choice, workload_of
from tests.support.models import normal
from tests.support.plans import fused, run_plan

SOFTMAX = """def f(float(M, 5) A, float(5, N) B) -> (Y) {
    T(i, j) +=! A(i, k) * B(k, j)
    Top(i) max=! T(i, j) - 100.0
    Y(i, j) = T(i, j) - Top(i) + B(0, j)
}"""
LAYER = "def f(float(N, 64) A, float(64, 64) W) -> (Y) { Y(i, j) +=! A(i, k) * W(k, j) }"
_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)
_PARALLEL_FOR = ctypes.CFUNCTYPE(None, ctypes.c_void_p, _TASK, ctypes.c_size_t, ctypes.c_void_p)


def schedule_of(workload, target, **knobs):
    """Each knob's least choice, except for those whose names end as given."""
    space = Schedules(workload, target).space
    return {knob: knobs.get(knob.split(".")[-1], choices[0]) for knob, choices in space.items()}


def assert_right_for_every_remainder(runner, target):
    workload = workload_of(SOFTMAX, typical_sizes=(20, 64))
    kernel = generate(workload, target, schedule_of(workload, target, rows=3, vectors=3, blocks0=2, tasks=2))
    function = runner.load(kernel)
    for n in range(6 * target.lanes + 2):
        inputs = [normal(1 + 5 * n % 97, 5), normal(5, n)]
        prepared, outputs, sizes = arguments(kernel, inputs)
        fenced = [before_a_forbidden_page(array) for array in (*prepared, *outputs)]
        runner.time(function, [[array.ctypes.data for array in fenced]], sizes)
        assert_allclose(fenced[-1], evaluate(workload.comprehension, inputs)[0], rtol=1e-5)


@pytest.mark.parametrize("is_portable", [False, True])
def test_every_remainder_is_right_and_stays_inside_its_tensor(runner, is_portable):
    host = runner.toolchain.host
    assert_right_for_every_remainder(runner, replace(host, instructions=PORTABLE) if is_portable else host)


@pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")
def test_clang_builds_the_remainders_too(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", "clang")
    runner = Runner(Toolchain.find(), tmp_path, 2)
    assert_right_for_every_remainder(runner, runner.toolchain.host)


def test_partial_vectors_compile_for_avx512(toolchain, tmp_path):
    if "avx2" not in toolchain.host.instructions.features:
        pytest.skip("this needs a compiler for x86")
    workload = workload_of("def f(float(N) X) -> (Y) { Y(i) = X(i) + 1 }", typical_sizes=(40,))
    kernel = first_choice(workload, replace(toolchain.host, instructions=AVX512))
    assert kernel.compile(toolchain, tmp_path).stat().st_size


def tasks_started(runner, kernel, rows):
    """Runs `LAYER`'s kernel on a runtime that counts its tasks and cannot allocate."""
    counts, inputs = [], [np.ones((rows, 64), np.float32), np.ones((64, 64), np.float32)]

    @_PARALLEL_FOR
    def parallel_for(_, task, count, data):
        counts.append(count)
        for number in range(count):
            task(data, number)

    prepared, outputs, sizes = arguments(kernel, inputs)
    tensors = np.array([array.ctypes.data for array in (*prepared, *outputs)], np.uintp)
    runtime = np.array([ctypes.cast(parallel_for, ctypes.c_void_p).value, 0, 0], np.uintp)
    assert runner.load(kernel)(tensors.ctypes, np.array(sizes).ctypes, runtime.ctypes) == 0
    assert_array_equal(outputs[0], np.full((rows, 64), 64))
    return sum(counts) or 1


def test_tasks_follow_the_size_and_small_scratch_is_not_allocated(runner):
    workload, host = workload_of(LAYER, typical_sizes=(32,)), runner.toolchain.host
    kernel = generate(workload, host, schedule_of(workload, host, rows=4, blocks0=4, tasks=4, stage=1))
    assert [tasks_started(runner, kernel, rows) for rows in (0, 2, 32, 4000)] == [1, 1, 4, 16]


def test_a_kernel_runs_the_schedule_of_the_nearest_point(runner):
    workload = replace(workload_of(LAYER, "W", (32,)), other_sizes=((16,), (100,)))
    host = runner.toolchain.host
    usual, large = (schedule_of(workload, host, blocks0=8, tasks=tasks) for tasks in (2, 6))
    kernel = generate(workload, host, usual, {(100,): large})
    assert [tasks_started(runner, kernel, rows) for rows in (16, 50, 64, 150)] == [2, 2, 6, 6]
    with pytest.raises(InternalError, match="pack its constants differently"):
        generate(workload, host, usual, {(100,): large | {"0.vectors": 2}})


def test_windows_over_open_extents_need_no_checks(runner):
    [network] = parse("""def f(float(B, 3, H, W) X, float(8, 3, 3, 3) F, float(8, 8, 3) G) -> (Y) {
        C(b, o, y, x) +=! (v >= 0 && v < H && u >= 0 && u < W ? X(b, c, v, u) : 0.0) * F(o, c, r, s)
            where b in 0:B, y in 0:(H + 1) / 2, x in 0:(W + 1) / 2, v = 2 * y + r - 1, u = 2 * x + s - 1
        D(b, o, y, x) +=! C(b, c, y, x + s) * G(o, c, s) where y in 0:C.2, x in 0:C.3 - 2
        Y(b, n) = max(D(b, n / D.3 / D.2, n / D.3 % D.2, n % D.3), 0) where b in 0:B, n in 0:8 * D.2 * D.3
    }""").values()
    fusion = fused(network, "FG", points=[{"B": 1, "H": 32, "W": 32}])
    kernels = {call.workload: first_choice(call.workload, runner.toolchain.host) for call in fusion.calls}
    assert not any("return TC_INDEX_OUT_OF_RANGE" in kernel.source for kernel in kernels.values())
    for batch, height, width in ((2, 9, 45), (1, 1, 5), (1, 0, 7), (2, 4, 3)):
        inputs = [normal(batch, 3, height, width), normal(8, 3, 3, 3), normal(8, 8, 3)]
        [y] = run_plan(fusion, network, inputs, lambda workload, *rest: runner.run(kernels[workload], *rest))
        assert_allclose(y, evaluate(network, inputs)[0], atol=1e-4)
