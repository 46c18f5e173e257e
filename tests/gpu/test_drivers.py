import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from cuda.bindings import driver as cuda

from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.cuda.driver import find_gpu, open_driver
from tc_onnx.kernels.cuda.runner import Runner
from tc_onnx.kernels.cuda.target import typical_gpu
from tests.gpu.standin.errors import Code
from tests.support.handwritten import adding
from tests.support.models import normal

A, B = normal(100), normal(100, seed=1)


@pytest.fixture
def reopen(driver, pytestconfig):
    return lambda device=0: open_driver(pytestconfig.option.driver, device)


def in_child(code, **environment):
    code = f"from tc_onnx.kernels.cuda.driver import *\n{code}"
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True).strip()


def test_a_gpu_is_described_in_our_units(gpu):
    assert find_gpu() == gpu
    assert 1e8 < gpu.clock < 1e10
    assert 1e10 < gpu.bandwidth < 1e14
    assert gpu.shared >= 64 << 10


def test_each_device_is_described_as_it_is(standin, reopen):
    standin.install("sm_75", "sm_89")
    for device, typical in enumerate(map(typical_gpu, standin.architectures)):
        gpu = reopen(device).gpu
        assert gpu.bandwidth == pytest.approx(typical.bandwidth, rel=1e-5)
        assert gpu == replace(typical, name=f"stand-in for {typical.name}", bandwidth=gpu.bandwidth)
    with pytest.raises(RunError, match="cuDeviceGet failed: invalid device"):
        reopen(2)


def test_finding_a_gpu_creates_no_context(standin):
    assert find_gpu()
    assert not [call for call in standin.calls if "Ctx" in call and call != "cuCtxGetCurrent"]


def test_a_test_that_asks_for_no_gpu_sees_none(pytestconfig):
    if pytestconfig.option.real_gpu:
        pytest.skip("a real GPU cannot be hidden")
    assert find_gpu() is None
    assert in_child("print(find_gpu())") == "None"


def test_no_gpu_is_found_without_cuda_bindings(gpu):
    assert in_child("import sys; sys.modules['cuda.bindings'] = None; print(find_gpu())") == "None"


def test_a_child_process_runs_kernels(gpu, pytestconfig):
    code = f"""
import numpy as np
from tc_onnx.kernels.cuda.runner import Runner
from tests.support.handwritten import adding
driver = open_driver({pytestconfig.option.driver!r})
print(driver.gpu.name, *Runner(driver).run(adding(driver.gpu), [np.ones(2, np.float32)] * 2))"""
    assert in_child(code, PYTHONPATH=os.pathsep.join(sys.path)) == f"{gpu.name} [2. 2.]"


def test_no_device_and_an_old_driver_are_named(standin, reopen):
    standin.version = 12080
    assert find_gpu() is None
    with pytest.raises(RunError, match="driver is for CUDA 12, and kernels need 13"):
        reopen()
    standin.install()
    assert find_gpu() is None
    with pytest.raises(RunError, match="cuInit failed: no device"):
        reopen()


def test_an_unknown_driver_is_refused():
    with pytest.raises(InputError, match="choose cuda-bindings or pycuda"):
        open_driver("opencl")


def test_memory_is_written_filled_and_read(driver):
    memory = driver.allocate(8)
    driver.upload(memory.address, np.arange(8, dtype=np.uint8))
    driver.fill(memory.address + 2, 9, 3)
    driver.download(result := np.empty(8, np.uint8), memory.address)
    assert result.tolist() == [0, 1, 9, 9, 9, 5, 6, 7]


def test_any_thread_may_call_and_keeps_its_context(gpu_runner, gpu):
    def work():
        [result] = gpu_runner.run(adding(gpu), [A, B])
        return result, int(cuda.cuCtxGetCurrent()[1])

    gpu_runner.run(adding(gpu), [A, B])
    with ThreadPoolExecutor(1) as threads:
        result, context = threads.submit(work).result()
    assert np.array_equal(result, A + B)
    assert context == 0


def test_each_device_runs_its_own_kernels(standin, reopen):
    standin.install("sm_80", "sm_90")
    runners = [Runner(reopen(device)) for device in (0, 1)]
    for runner in runners * 2:
        assert np.array_equal(*runner.run(adding(runner.driver.gpu), [A, B]), A + B)
    assert [launch.device for launch in standin.launches] == [0, 1, 0, 1]


def test_a_cubin_of_another_architecture_is_refused(gpu_runner, gpu):
    other = typical_gpu("sm_90" if gpu.capability < 90 else "sm_80")
    with pytest.raises(RunError, match="cuModuleLoadData"):
        gpu_runner.run(adding(other), [A, B])


@pytest.mark.parametrize("call", ["cuMemAlloc", "cuMemcpyHtoD", "cuFuncSetAttribute", "cuLaunchKernel", "cuMemcpyDtoH"])
def test_each_error_is_named_and_passes(standin, driver, gpu, call):
    runner = Runner(driver)
    with standin.failing(call, Code.OUT_OF_MEMORY), pytest.raises(RunError, match=f"{call} failed: out of memory"):
        runner.run(adding(gpu), [A, B])
    assert np.array_equal(*runner.run(adding(gpu), [A, B]), A + B)


def test_all_that_is_taken_is_given_back(standin, driver, gpu):
    Runner(driver).timer(adding(gpu, constants="B"), [A, B])(2)
    count = standin.calls.count
    assert count("cuMemAlloc") == count("cuMemFree") > 0
    assert count("cuModuleLoadData") + count("cuModuleLoadDataEx") == count("cuModuleUnload") > 0
    assert count("cuEventCreate") == count("cuEventDestroy") > 0
