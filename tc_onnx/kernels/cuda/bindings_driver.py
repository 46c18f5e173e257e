"""The driver through NVIDIA's `cuda-bindings`, in the primary context that ONNX Runtime and PyTorch use too."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from ctypes import c_int64
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cuda.bindings import driver as cuda

from tc_onnx.errors import RunError
from tc_onnx.kernels.cuda.driver import Allocation, Driver, Event, Function, Stream, describe, require_version
from tc_onnx.lang.evaluate import Array

_LONGEST_NAME = 256


@dataclass(frozen=True, eq=False)
class _Event:
    handle: Any


class BindingsDriver(Driver):
    def __init__(self, device: int) -> None:
        _call("cuInit", 0)
        require_version(_call("cuDriverGetVersion"))
        self._device = _call("cuDeviceGet", device)
        name = _call("cuDeviceGetName", _LONGEST_NAME, self._device).partition(b"\0")[0].decode()
        self.gpu = describe(name, self._attribute)

    def allocate(self, nbytes: int) -> Allocation:
        address = self._call("cuMemAlloc", nbytes)
        self._release_with(allocation := Allocation(int(address), nbytes), "cuMemFree", address)
        return allocation

    def upload(self, address: int, data: Array) -> None:
        self._call("cuMemcpyHtoD", address, data.ctypes.data, data.nbytes)

    def download(self, data: Array, address: int) -> None:
        self._call("cuMemcpyDtoH", data.ctypes.data, address, data.nbytes)

    def fill(self, address: int, byte: int, nbytes: int, stream: Stream = None) -> None:
        self._call("cuMemsetD8Async", address, byte, nbytes, stream or 0)

    def load(self, cubin: bytes, name: str, threads: int, shared: int) -> Function:
        module = self._call("cuModuleLoadData", cubin)
        try:
            handle = self._call("cuModuleGetFunction", module, name.encode())
            limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", handle, limit, shared)
        except RunError:
            self._release("cuModuleUnload", module)
            raise
        self._release_with(function := Function(handle, threads, shared), "cuModuleUnload", module)
        return function

    def launch(self, function: Function, blocks: int, arguments: Sequence[int], stream: Stream = None) -> None:
        shape = (blocks, 1, 1, function.threads, 1, 1)
        parameters = (tuple(arguments), (c_int64,) * len(arguments))
        self._call("cuLaunchKernel", function.handle, *shape, function.shared, stream or 0, parameters, 0)

    def synchronize(self, stream: Stream = None) -> None:
        if stream is None:
            self._call("cuCtxSynchronize")
        else:
            self._call("cuStreamSynchronize", stream)

    def record(self) -> Event:
        event = _Event(self._call("cuEventCreate", 0))
        self._release_with(event, "cuEventDestroy", event.handle)
        self._call("cuEventRecord", event.handle, 0)
        return event

    def seconds_between(self, start: Event, end: Event) -> float:
        self._call("cuEventSynchronize", end.handle)
        return float(self._call("cuEventElapsedTime", start.handle, end.handle)) / 1e3

    def _attribute(self, name: str) -> int:
        attribute = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self._device))

    @cached_property
    def _context(self) -> Any:
        """It takes much time and memory to create, so it is made when first needed and then kept."""
        return _call("cuDevicePrimaryCtxRetain", self._device)

    def _call(self, name: str, *arguments: Any) -> Any:
        _call("cuCtxPushCurrent", self._context)
        try:
            return _call(name, *arguments)
        finally:
            cuda.cuCtxPopCurrent()

    def _release_with(self, owner: object, name: str, handle: Any) -> None:
        weakref.finalize(owner, self._release, name, handle)

    def _release(self, name: str, handle: Any) -> None:
        with suppress(RunError):  # this fails only after an error that has been reported
            self._call(name, handle)


def _call(name: str, *arguments: Any) -> Any:
    try:
        failure, *results = getattr(cuda, name)(*arguments)
    except RuntimeError as error:  # the driver is missing, or lacks this function
        raise RunError(f"{name} failed: {error}") from None
    if failure:
        _, text = cuda.cuGetErrorString(failure)
        raise RunError(f"{name} failed: {(text or b'').decode()} ({failure.name})")
    return results[0] if results else None
