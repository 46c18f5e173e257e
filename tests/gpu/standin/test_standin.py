"""The stand-in must refuse what a real driver refuses, or the tests above it would prove little."""

from ctypes import c_int64

import numpy as np
import pytest
from cuda.bindings import driver as cuda

from tc_onnx.errors import RunError
from tc_onnx.kernels.cuda.target import typical_gpu
from tests.gpu.standin.errors import Code
from tests.support.handwritten import THREADS, adding
from tests.support.models import normal

A = normal(100)
NON_BLOCKING = 1


def ok(result):
    assert result[0] == Code.SUCCESS, result[0]
    return result[-1]


def context_of(ordinal):
    return ok(cuda.cuDevicePrimaryCtxRetain(ok(cuda.cuDeviceGet(ordinal))))


@pytest.fixture
def stream(standin):
    ok(cuda.cuCtxPushCurrent(context_of(0)))
    yield (stream := ok(cuda.cuStreamCreate(NON_BLOCKING)))
    ok(cuda.cuStreamDestroy(stream))
    ok(cuda.cuCtxPopCurrent())


@pytest.fixture
def launch(stream, gpu):
    """Launches a kernel that does nothing, and gives the driver's answer."""
    kernel = adding(gpu, "")
    module = ok(cuda.cuModuleLoadData(kernel.binary.cubin))
    function = ok(cuda.cuModuleGetFunction(module, kernel.workload.name.encode()))

    def launch(stream=stream, shared=0):
        return cuda.cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, shared, stream, ((0,) * 6, (c_int64,) * 6), 0)[0]

    return launch


def test_more_than_48_kib_of_shared_memory_must_be_asked_for(launch):
    assert launch(shared=48 << 10) == Code.SUCCESS
    assert launch(shared=49 << 10) == Code.INVALID_VALUE


def test_a_function_belongs_to_its_context(standin, launch):
    standin.install("sm_90", "sm_90")
    ok(cuda.cuCtxPushCurrent(context_of(1)))
    answer = launch(stream=0)
    ok(cuda.cuCtxPopCurrent())
    assert answer == Code.INVALID_HANDLE


@pytest.mark.parametrize(("built", "fits"), [("sm_75", False), ("sm_80", True), ("sm_86", True), ("sm_89", False)])
def test_a_cubin_fits_later_gpus_of_its_major_version(standin, built, fits):
    standin.install("sm_86")
    ok(cuda.cuCtxPushCurrent(context_of(0)))
    answer, _ = cuda.cuModuleLoadData(adding(typical_gpu(built), "").binary.cubin)
    ok(cuda.cuCtxPopCurrent())
    assert answer == (Code.SUCCESS if fits else Code.NO_BINARY_FOR_GPU)


def test_work_runs_only_when_its_own_stream_is_awaited(standin, stream, launch):
    launch()
    ok(cuda.cuStreamSynchronize(0))
    assert not standin.launches
    ok(cuda.cuStreamSynchronize(stream))
    assert len(standin.launches) == 1


def test_captured_work_runs_at_each_replay(standin, stream, launch):
    ok(cuda.cuStreamBeginCapture(stream, cuda.CUstreamCaptureMode(0)))
    launch()
    graph = ok(cuda.cuGraphInstantiate(ok(cuda.cuStreamEndCapture(stream)), 0))
    for replays in range(3):
        ok(cuda.cuStreamSynchronize(stream))
        assert len(standin.launches) == replays
        ok(cuda.cuGraphLaunch(graph, stream))


@pytest.mark.parametrize(
    "forbidden",
    [
        lambda stream, launch: cuda.cuStreamSynchronize(stream)[0],
        lambda stream, launch: cuda.cuCtxSynchronize()[0],
        lambda stream, launch: cuda.cuMemAlloc(16)[0],
        lambda stream, launch: launch(stream=0),
    ],
)
def test_waiting_allocating_and_the_default_stream_spoil_a_capture(stream, launch, forbidden):
    ok(cuda.cuStreamBeginCapture(stream, cuda.CUstreamCaptureMode(0)))
    answer = forbidden(stream, launch)
    assert cuda.cuStreamEndCapture(stream)[0] == Code.STREAM_CAPTURE_INVALIDATED
    assert answer in (Code.STREAM_CAPTURE_UNSUPPORTED, Code.STREAM_CAPTURE_IMPLICIT)


@pytest.mark.filterwarnings("ignore:PyCUDA WARNING")
def test_a_violation_is_explained_and_fails_all_that_follows(standin, gpu_runner, driver, gpu):
    with pytest.raises(RunError, match=r"launch failed: Violation: .*out-of-bounds"):
        gpu_runner.run(adding(gpu, "Y[i] = 0;"), [A, A])
    with pytest.raises(RunError, match=r"cuMemAlloc failed: launch failed: Violation"):
        driver.allocate(16)


def test_a_skipped_output_fails_the_test(standin, gpu_runner, gpu):
    with pytest.raises(AssertionError, match="4 bytes of the outputs were never written"):
        gpu_runner.run(adding(gpu, "if (0 < i && i < N) Y[i] = 0;"), [A, A])


def test_launches_can_be_counted(standin, gpu_runner, gpu):
    assert np.array_equal(*gpu_runner.run(adding(gpu), [A, A]), 2 * A)
    standin.launch_options = {"count": True}
    gpu_runner.run(adding(gpu), [A, A])
    plain, counted = standin.launches
    assert (counted.blocks, counted.threads, counted.arguments[-1]) == (4, THREADS, 100)
    assert counted.counts != plain.counts
