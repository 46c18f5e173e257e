from contextlib import contextmanager
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from cuda.bindings import driver as cuda

from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.cuda.device_arrays import DeviceArray
from tc_onnx.kernels.cuda.driver import open_driver
from tc_onnx.kernels.cuda.runner import Runner
from tests.support.handwritten import THREADS, adding, handwritten
from tests.support.kernels import workload_of
from tests.support.models import normal

A, B = normal(100), normal(100, seed=1)
NON_BLOCKING = 1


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


def on_device(driver, array, **changes):
    memory = driver.allocate(array.nbytes)
    driver.upload(memory.address, array)
    interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (memory.address, False), "version": 3}
    return SimpleNamespace(memory=memory, __cuda_array_interface__=interface | changes)


def on_host(driver, array):
    driver.download(result := np.empty_like(A), array.memory.address)
    return result


@contextmanager
def primary_context(name):
    """As a user of either package would have it. Gives a stream that does not wait for the default one."""
    if name == "pycuda":
        from pycuda.driver import Context, Device, Stream

        (context := Device(0).retain_primary_context()).push()
        primary_context.kept = context  # PyCUDA would leave it current when letting go of it
        yield Stream(NON_BLOCKING)
        Context.pop()
    else:
        cuda.cuCtxPushCurrent(cuda.cuDevicePrimaryCtxRetain(cuda.cuDeviceGet(0)[1])[1])
        yield (stream := cuda.cuStreamCreate(NON_BLOCKING)[1])
        cuda.cuStreamDestroy(stream)
        cuda.cuCtxPopCurrent()


def test_device_arrays_run_in_place_after_the_stream_that_they_name(gpu_runner, driver, gpu, pytestconfig):
    default_stream = 1
    a, b, y = on_device(driver, A, stream=default_stream), on_device(driver, B, strides=(4,)), on_device(driver, 0 * A)
    kernel = adding(gpu, "if (i < N) Y[i] = A[i] + B[i] + state[1];", counters=1)
    with primary_context(pytestconfig.option.driver) as stream:
        gpu_runner.run_on_device(kernel, [a, b], [y], stream)
    assert np.array_equal(on_host(driver, y), A + B)


@pytest.mark.parametrize(
    ("position", "changes", "message"),
    [
        (0, {"typestr": "<f2"}, "'A' must be float32"),
        (0, {"strides": (8,)}, "'A' must be contiguous"),
        (0, {"mask": object()}, "'A' must not be masked"),
        (1, {"data": (4100, False)}, "'B' must start at a multiple of 16"),
        (2, {"shape": (99,)}, r"'Y' must be float32 of shape \(100,\), not float32 of shape \(99,\)"),
        (2, {"data": (4096, True)}, "'Y' is an output, and must be writable"),
    ],
)
def test_device_arrays_that_do_not_fit_are_refused(gpu_runner, driver, gpu, position, changes, message):
    a, b, y = (on_device(driver, A, **changes if n == position else {}) for n in range(3))
    with pytest.raises(InputError, match=message):
        gpu_runner.run_on_device(adding(gpu), [a, b], [y])


def test_host_arrays_missing_arrays_and_shared_outputs_are_refused(gpu_runner, driver, gpu):
    a = on_device(driver, A)
    for outputs, message in ([A], "must be on the GPU"), ([], "2 inputs and 1 outputs"), ([a], "must not share"):
        with pytest.raises(InputError, match=message):
            gpu_runner.run_on_device(adding(gpu), [a, a], outputs)


def test_a_device_array_may_be_bfloat16_with_any_stride_along_one_element():
    interface = {"shape": (1, 8), "strides": (2, 2), "typestr": "<V2", "data": (4096, False)}
    array = DeviceArray.of(SimpleNamespace(__cuda_array_interface__=interface), "A")
    assert array.outline.dtype == ml_dtypes.bfloat16


def test_a_pycuda_user_keeps_their_context_and_arrays(gpu, pytestconfig):
    if pytestconfig.option.driver != "pycuda":
        pytest.skip("this needs --driver pycuda")
    from pycuda.driver import Context, Device
    from pycuda.gpuarray import empty, to_gpu

    context = Device(0).make_context()
    try:
        y = empty(A.shape, A.dtype)
        Runner(open_driver()).run_on_device(adding(gpu), [to_gpu(A), to_gpu(B)], [y])
        assert np.array_equal(y.get(), A + B)
        assert Context.get_current() == context
    finally:
        Context.pop()
