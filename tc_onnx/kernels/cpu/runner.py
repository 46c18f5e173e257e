"""Running compiled kernels in this process, on NumPy arrays."""

import ctypes
import weakref
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_double, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.cold import ColdWeights
from tc_onnx.kernels.cpu.kernel import Kernel
from tc_onnx.kernels.cpu.render import c_file
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.loops import Fault
from tc_onnx.lang.evaluate import Array, sizes_of
from tc_onnx.lang.transform import bind_sizes

_ALIGNMENT = 64  # as ONNX Runtime aligns its tensors


def aligned_empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def arguments(
    kernel: Kernel, inputs: Sequence[Array], sizes: Mapping[str, int] | None = None
) -> tuple[list[Array], list[Array], list[int]]:
    """The inputs as the kernel expects them, room for its outputs, and the values of its size variables."""
    comprehension = kernel.workload.comprehension
    sizes = sizes_of(comprehension, inputs, sizes)
    prepared = []
    for tensor, array in zip(comprehension.inputs, inputs, strict=True):
        if panels := kernel.packed.get(tensor):
            prepared.append(panels.pack(array, aligned_empty(panels.packed_shape(array.shape), array.dtype)))
        else:
            prepared.append(aligned_empty(array.shape, array.dtype))
            prepared[-1][...] = array
    outputs = [aligned_empty(tensor.sizes, tensor.dtype.numpy) for tensor in bind_sizes(comprehension, sizes).outputs]
    for output in outputs:
        # An element that the kernel skips must not look right because an earlier kernel wrote it.
        output.reshape(-1).view(np.uint8).fill(0xFF)
    return prepared, outputs, [sizes[variable.name] for variable in comprehension.size_variables]


class Runner:
    """Builds kernels in `folder` and runs them on a thread pool of its own."""

    is_broken = False  # a kernel that goes astray here ends the process

    def __init__(self, toolchain: Toolchain, folder: Path, threads: int) -> None:
        self.toolchain, self.folder = toolchain, folder
        unit = toolchain.compile(c_file("runtime.h") + c_file("pool.c"), folder)
        library = ctypes.CDLL(str(toolchain.link([unit], folder, ["-pthread"])))
        library.tc_pool_create.restype = c_void_p
        library.tc_pool_run.restype = c_double
        self._pool = c_void_p(library.tc_pool_create(c_size_t(threads)))
        if not self._pool:
            raise RunError("there is no memory for a thread pool")
        self._run = library.tc_pool_run
        self._cold = ColdWeights()
        weakref.finalize(self, library.tc_pool_destroy, self._pool)

    def load(self, kernel: Kernel) -> Any:
        return ctypes.CDLL(str(kernel.link(self.toolchain, self.folder)))[kernel.workload.name]

    def run(self, kernel: Kernel, inputs: Sequence[Array], sizes: Mapping[str, int] | None = None) -> list[Array]:
        prepared, outputs, values = arguments(kernel, inputs, sizes)
        self.time(self.load(kernel), [[array.ctypes.data for array in (*prepared, *outputs)]], values)
        return outputs

    def timer(
        self, kernel: Kernel, inputs: Sequence[Array], weight_bytes: int, sizes: Mapping[str, int] | None = None
    ) -> Callable[[int], float]:
        """Gives the seconds per call over so many calls. `weight_bytes` pass between two uses of the same weights."""
        function, (prepared, outputs, values) = self.load(kernel), arguments(kernel, inputs, sizes)
        tensors = kernel.workload.comprehension.inputs
        # Of a weight only the size is kept, since several timers live at once.
        weights = {n: prepared[n].nbytes for n, tensor in enumerate(tensors) if tensor in kernel.packed}
        arrays = [None if n in weights else array for n, array in enumerate([*prepared, *outputs])]
        del prepared
        flushing = 3 * self.toolchain.host.caches[-1]
        self._cold.reserve(max(min(weight_bytes, flushing), sum(weights.values())))

        def timer(calls: int) -> float:
            places = [None if array is None else array.ctypes.data for array in arrays]
            table = [[at or self._cold.take(weights[n]) for n, at in enumerate(places)] for _ in range(calls)]
            return self.time(function, table, values) / calls

        return timer

    def time(self, function: Any, calls: Sequence[Sequence[int]], sizes: Sequence[int]) -> float:
        """The seconds that a loaded kernel takes for several calls, each given as its tensors' addresses."""
        table, bound = np.array(calls, np.uintp), np.array(sizes, np.int64)
        seconds: float = self._run(self._pool, function, table.ctypes, *map(c_size_t, table.shape), bound.ctypes)
        if seconds < 0:
            raise RunError(Fault(int(-seconds)).message)
        return seconds
