"""Layers on arrays that lie on the GPU."""

import ml_dtypes
import numpy as np
import pytest
from cuda.bindings import driver as cuda

import tc_onnx as tc
from tc_onnx.layers.arrays import Device
from tc_onnx.layers.cuda_program import CudaProgram
from tc_onnx.layers.signature import Form, Specialisation
from tests.support.models import normal

ADD = "def add(float(N) A, float(N) B) -> (Y) { Y(i) = A(i) + B(i) }"
A, B = normal(100), normal(100, seed=1)
NON_BLOCKING = 1


class OnDevice:
    def __init__(self, driver, array, **changes):
        self.driver, self.outline, self.memory = driver, array, driver.allocate(array.nbytes)
        driver.upload(self.memory.address, array.reshape(-1).view(np.uint8))
        place = (self.memory.address, False)
        self.__cuda_array_interface__ = {"shape": array.shape, "typestr": array.dtype.str, "data": place} | changes

    def get(self):
        self.driver.download((result := np.empty_like(self.outline)).reshape(-1).view(np.uint8), self.memory.address)
        return result


def test_kernels_pass_their_temporaries_on_the_device(driver):
    layer = tc.define("""def centred(float(M, N) X) -> (Y) {
        Sum(n) +=! X(m, n)
        Y(m) max=! X(m, n) - Sum(n) / M
    }""")
    x = normal(40, 70)
    y = layer(on_device := OnDevice(driver, x, strides=x.strides), outputs=OnDevice(driver, np.zeros(40, np.float32)))
    np.testing.assert_allclose(y.get(), (x - x.mean(0)).max(1), atol=1e-5)
    assert "__global__" in layer.generated_source(on_device)


def test_a_bad_subscript_is_raised_once(driver):
    layer = tc.define("def pick(float(N) X, int64(M) I) -> (Y) { Y(m) = X(I(m)) }")
    x, y = OnDevice(driver, A), OnDevice(driver, A[:2])
    with pytest.raises(tc.RunError, match="index out of range"):
        layer(x, OnDevice(driver, np.array([5, 100])), outputs=y)
    assert np.array_equal(layer(x, OnDevice(driver, np.array([5, 99])), outputs=y).get(), A[[5, 99]])


def test_a_program_runs_on_the_stream_that_it_is_given(driver):
    call = Specialisation(ADD, "add", (), (Form("float32", A.shape),) * 2)
    program = CudaProgram(call, Device(0, "cuda-bindings"), "", is_synchronous=False)
    arrays = [OnDevice(driver, array) for array in (A, B, 0 * A)]
    driver.synchronize()
    cuda.cuCtxPushCurrent(cuda.cuDevicePrimaryCtxRetain(cuda.cuDeviceGet(0)[1])[1])
    stream = cuda.cuStreamCreate(NON_BLOCKING)[1]
    program.run([array.memory.address for array in arrays], int(stream))
    cuda.cuStreamSynchronize(stream)
    cuda.cuStreamDestroy(stream)
    cuda.cuCtxPopCurrent()
    assert np.array_equal(arrays[-1].get(), A + B)


def test_an_array_may_be_bfloat16_with_any_stride_along_one_element(driver):
    layer, x = tc.define("def wide(bfloat16(1, N) X) -> (Y) { Y(i) = float(X(0, i)) }"), A.astype(ml_dtypes.bfloat16)
    y = layer(OnDevice(driver, x[None], typestr="<V2", strides=(2, 2)), outputs=OnDevice(driver, A))
    assert np.array_equal(y.get(), x.astype(np.float32))


@pytest.mark.parametrize(
    ("position", "changes", "message"),
    [
        (0, {"typestr": "<f2"}, "'A' must be float32"),
        (0, {"strides": (8,)}, "arrays that are contiguous"),
        (0, {"mask": object()}, "masked"),
        (1, {"data": (4100, False)}, "start at a multiple of 16"),
        (2, {"data": (4096, True)}, "'Y' is an output, and must be writable"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(driver, position, changes, message):
    a, b, y = (OnDevice(driver, A, **changes if n == position else {}) for n in range(3))
    with pytest.raises(tc.InputError, match=message):
        tc.define(ADD)(a, b, outputs=y)


def test_a_host_array_among_them_is_refused(driver):
    with pytest.raises(tc.InputError, match="'B' must be a CUDA array as the others are, not a NumPy array"):
        tc.define(ADD)(OnDevice(driver, A), B)


def test_a_pycuda_user_keeps_their_context_and_arrays(gpu, pytestconfig):
    if pytestconfig.option.driver != "pycuda":
        pytest.skip("this needs --driver pycuda")
    from pycuda.driver import Context, Device
    from pycuda.gpuarray import to_gpu

    context = Device(0).make_context()
    try:
        assert np.array_equal(tc.define(ADD)(to_gpu(A), to_gpu(B)).get(), A + B)
        assert Context.get_current() == context
    finally:
        Context.pop()
