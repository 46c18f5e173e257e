"""The little that we ask of NVIDIA's driver, whichever Python package speaks to it."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tc_onnx.errors import Error, InputError, RunError
from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.kernels.cuda.target import Gpu
from tc_onnx.lang.evaluate import Array

DRIVERS = ("cuda-bindings", "pycuda")

Stream = Any  # a `Stream` for PyCUDA and a handle for cuda-bindings, or None for the default stream
Event = Any


@dataclass(frozen=True, eq=False)
class Allocation:
    """Device memory, which is freed with this object."""

    address: int
    nbytes: int
    owner: Any = None


@dataclass(frozen=True, eq=False)
class Function:
    """A loaded kernel, which is unloaded with this object."""

    handle: Any
    threads: int
    shared: int


class Driver(ABC):
    """One GPU. Any thread may call, and keeps its current context. Each failure is a `RunError`.

    Sizes and numbers of blocks must be positive. After a kernel's illegal access, every call in the process fails.
    """

    gpu: Gpu

    @abstractmethod
    def allocate(self, nbytes: int) -> Allocation: ...

    @abstractmethod
    def upload(self, address: int, data: Array) -> None:
        """Copies contiguous bytes on the default stream."""

    @abstractmethod
    def download(self, data: Array, address: int) -> None:
        """Copies contiguous bytes on the default stream, and waits for them."""

    @abstractmethod
    def fill(self, address: int, byte: int, nbytes: int, stream: Stream = None) -> None: ...

    @abstractmethod
    def load(self, cubin: bytes, name: str, threads: int, shared: int) -> Function:
        """Also asks for `shared` bytes for each block, since a kernel gets no more than 48 KiB unasked."""

    @abstractmethod
    def launch(self, function: Function, blocks: int, arguments: Sequence[int], stream: Stream = None) -> None:
        """Each argument has 64 bits."""

    @abstractmethod
    def synchronize(self, stream: Stream = None) -> None:
        """Waits for one stream, or for all."""

    @abstractmethod
    def record(self) -> Event:
        """Marks the moment at which the default stream gets this far."""

    @abstractmethod
    def seconds_between(self, start: Event, end: Event) -> float:
        """Waits for `end`."""


def open_driver(name: str | None = None, device: int = 0) -> Driver:
    """With no name, this is PyCUDA for a caller who has a PyCUDA context, and otherwise cuda-bindings."""
    if name is None:
        pycuda = sys.modules.get("pycuda.driver")
        name = "pycuda" if pycuda and pycuda.Context.get_current() else "cuda-bindings"
    if name not in DRIVERS:
        raise InputError(f"there is no driver '{name}'; choose {' or '.join(DRIVERS)}")
    try:
        if name == "pycuda":
            from tc_onnx.kernels.cuda.pycuda_driver import PyCudaDriver

            return PyCudaDriver(device)
        from tc_onnx.kernels.cuda.bindings_driver import BindingsDriver

        return BindingsDriver(device)
    except ImportError as error:
        extra = "pycuda" if name == "pycuda" else "cuda"
        raise RunError(f"{name} needs NVIDIA's driver and the extra '{extra}' of tc-onnx: {error}") from None


def find_gpu() -> Gpu | None:
    """The first GPU, if kernels can be built for it and run on it. Asking takes none of its memory."""
    try:
        gpu = open_driver().gpu
        nvrtc.require_architecture(gpu.capability)
    except Error:
        return None
    return gpu


def oldest_driver() -> int:
    """The first version, as drivers number theirs, that loads what NVRTC builds."""
    return 1000 * nvrtc.version()[0]


def require_version(version: int) -> None:
    if version < oldest_driver():
        raise RunError(f"NVIDIA's driver is for CUDA {version // 1000}, and kernels need {oldest_driver() // 1000}")


def describe(name: str, attribute: Callable[[str], int]) -> Gpu:
    """A device, from the attributes that the driver gives for it. Its clocks are in kHz."""
    transfers = 2 * 1e3 * attribute("MEMORY_CLOCK_RATE")  # one on each edge of the clock
    return Gpu(
        name,
        capability=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        clock=1e3 * attribute("CLOCK_RATE"),
        bandwidth=transfers * attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8,
        l2=attribute("L2_CACHE_SIZE"),
        shared=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        threads=attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
    )
