"""The driver through PyCUDA, in its user's current context, or else in the device's primary one."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import pycuda.driver as cuda

from tc_onnx.errors import RunError
from tc_onnx.kernels.cuda.driver import Allocation, Driver, Event, Function, Stream, describe, require_version
from tc_onnx.lang.evaluate import Array


class PyCudaDriver(Driver):
    def __init__(self, device: int) -> None:
        """A current context settles the device, whatever `device` says."""
        with _explained():
            cuda.init()
            require_version(cuda.get_driver_version())
            self._users_context = cuda.Context.get_current()
            self._device = cuda.Context.get_device() if self._users_context else cuda.Device(device)
            self.gpu = describe(self._device.name(), self._attribute)

    def allocate(self, nbytes: int) -> Allocation:
        with self._current():
            memory = cuda.mem_alloc(nbytes)
        return Allocation(int(memory), nbytes, memory)

    def upload(self, address: int, data: Array) -> None:
        with self._current():
            cuda.memcpy_htod(address, data)

    def download(self, data: Array, address: int) -> None:
        with self._current():
            cuda.memcpy_dtoh(data, address)

    def fill(self, address: int, byte: int, nbytes: int, stream: Stream = None) -> None:
        with self._current():
            cuda.memset_d8_async(address, byte, nbytes, stream)

    def load(self, cubin: bytes, name: str, threads: int, shared: int) -> Function:
        with self._current():
            handle = cuda.module_from_buffer(cubin).get_function(name)  # which keeps its module alive
            handle.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        return Function(handle, threads, shared)

    def launch(self, function: Function, blocks: int, arguments: Sequence[int], stream: Stream = None) -> None:
        with self._current():
            function.handle.prepare("q" * len(arguments)).prepared_async_call(
                (blocks, 1, 1), (function.threads, 1, 1), stream, *arguments, shared_size=function.shared
            )

    def synchronize(self, stream: Stream = None) -> None:
        with self._current():
            (stream or cuda.Context).synchronize()

    def record(self) -> Event:
        with self._current():
            return cuda.Event().record()

    def seconds_between(self, start: Event, end: Event) -> float:
        with self._current():
            return float(end.synchronize().time_since(start)) / 1e3

    def _attribute(self, name: str) -> int:
        return int(self._device.get_attribute(getattr(cuda.device_attribute, name)))

    @contextmanager
    def _current(self) -> Iterator[None]:
        with _explained():
            (self._users_context or _primary_context(self._device, threading.get_ident())).push()
            try:
                yield
            finally:
                cuda.Context.pop()


@cache
def _primary_context(device: Any, thread: int) -> Any:
    """PyCUDA frees memory only on the thread that retained its context, and leaves a context current as it drops it."""
    return device.retain_primary_context()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except cuda.Error as error:
        raise RunError(str(error)) from None
