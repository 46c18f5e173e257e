import numpy as np
import pytest

from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.cuda.runner import Runner
from tests.support.handwritten import THREADS, adding, handwritten
from tests.support.kernels import workload_of
from tests.support.models import normal

A, B = normal(100), normal(100, seed=1)


@pytest.mark.parametrize("size", [0, 1, 100])
def test_one_kernel_serves_any_size(each_gpu_runner, size):
    [result] = each_gpu_runner.run(adding(each_gpu_runner.driver.gpu), [A[:size], B[::-1][:size]])
    assert np.array_equal(result, A[:size] + B[::-1][:size])


def test_inputs_that_do_not_fit_are_refused(gpu_runner, gpu):
    with pytest.raises(InputError, match="dimension 0 of 'B' is 3, but must be 100"):
        gpu_runner.run(adding(gpu), [A, B[:3]])


def test_a_scalar_is_reduced_from_an_empty_tensor(gpu_runner, gpu):
    workload = workload_of("def total(float(N) A) -> (Y) { Y +=! A(k) }", typical_sizes=(1,))
    kernel = handwritten(workload, gpu, "if (i == 0) Y[0] = N;", blocks=1)
    [result] = gpu_runner.run(kernel, [A[:0]])
    assert (result.shape, result) == ((), 0)


@pytest.mark.parametrize(("number", "cause"), [(1, "index out of range"), (2, "division by zero")])
def test_a_fault_is_raised_as_on_the_cpu(gpu_runner, gpu, number, cause):
    kernel = adding(gpu, f"if (i < N) Y[i] = A[i]; if (i == 0 && B[0] < 0) state[0] = {number};")
    with pytest.raises(RunError, match=f"the kernel stopped: {cause}"):
        gpu_runner.run(kernel, [A, -abs(B)])
    assert np.array_equal(*gpu_runner.run(kernel, [A, abs(B)]), A)


def test_a_kernel_gets_its_scratch_and_cleared_counters(gpu_runner, gpu):
    body = "if (i < N) { scratch[i] = A[i]; Y[i] = ((volatile float *)scratch)[i] + state[1 + i]; }"
    assert np.array_equal(*gpu_runner.run(adding(gpu, body, scratch=400, counters=100), [A, B]), A)


def test_a_kernel_gets_all_the_shared_memory_and_no_more(each_gpu_runner):
    gpu = each_gpu_runner.driver.gpu
    place = f"((volatile float *)tile)[{gpu.shared // 4 - THREADS} + threadIdx.x]"
    body = f"if (i < N) {{ {place} = A[i]; Y[i] = {place}; }}"
    assert np.array_equal(*each_gpu_runner.run(adding(gpu, body, shared=gpu.shared), [A, B]), A)
    with pytest.raises(RunError, match="cuFuncSetAttribute failed"):
        each_gpu_runner.run(adding(gpu, body, shared=gpu.shared + 16), [A, B])


def test_an_element_that_is_skipped_is_poison(driver, gpu):
    runner = Runner(driver)
    runner.run(adding(gpu), [A, B])
    [result] = runner.run(adding(gpu, "if (i < N && i != 7) Y[i] = A[i] + B[i];"), [A, B])
    assert np.flatnonzero(np.isnan(result)).tolist() == [7]


def test_a_timer_gives_the_time_of_one_call(gpu_runner, gpu):
    timer = gpu_runner.timer(adding(gpu), [A, B])
    few, many = (min(timer(calls) for _ in range(3)) for calls in (4, 16))
    assert 0 < few / 2 < many < 2 * few


@pytest.mark.parametrize(("weight_bytes", "places"), [(0, [0, 0, 0, 0]), (1536, [0, 1, 2, 0])])
def test_a_timer_spins_first_and_rotates_only_the_weights(standin, driver, gpu, weight_bytes, places):
    Runner(driver).timer(adding(gpu, constants="B"), [A, B], weight_bytes)(4)
    spin, *launches = standin.launches
    fed, weights = ([launch.arguments[position] for launch in launches] for position in (0, 1))
    assert spin.name == "spin"
    assert len(set(fed)) == 1
    assert [(address - weights[0]) // 512 for address in weights] == places
