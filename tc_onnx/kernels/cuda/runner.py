"""Running and timing compiled kernels on a GPU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.cuda.driver import Allocation, Driver, Function, Stream
from tc_onnx.kernels.cuda.intervals import LARGEST_SIZE
from tc_onnx.kernels.cuda.kernel import STATE_WORD, Kernel
from tc_onnx.kernels.cuda.stopwatch import Stopwatch
from tc_onnx.kernels.loops import Fault
from tc_onnx.lang.evaluate import Array, sizes_of
from tc_onnx.lang.ir import Expr
from tc_onnx.lang.transform import bind_sizes, value_of

_KEPT_FUNCTIONS = 64


@dataclass(frozen=True)
class Call:
    """A loaded kernel with all that it takes but its tensors."""

    driver: Driver
    stream: Stream
    function: Function
    blocks: int
    scratch: Allocation
    state: Allocation
    sizes: Sequence[int]

    def launch(self, tensors: Sequence[int]) -> None:
        if self.blocks:
            arguments = [*tensors, self.scratch.address, self.state.address, *self.sizes]
            self.driver.launch(self.function, self.blocks, arguments, self.stream)

    def finish(self) -> None:
        self.driver.synchronize(self.stream)
        self.driver.download(fault := np.empty(1, np.int32), self.state.address)
        if fault[0]:
            raise RunError(Fault(fault[0]).message)


class Runner:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._load = lru_cache(_KEPT_FUNCTIONS)(driver.load)

    def run(self, kernel: Kernel, inputs: Sequence[Array], sizes: Mapping[str, int] | None = None) -> list[Array]:
        comprehension = kernel.workload.comprehension
        sizes = sizes_of(comprehension, inputs, sizes)
        call, tensors = self.prepare(kernel, sizes), self._place(kernel, inputs, sizes)
        call.launch([tensor.address for tensor in tensors])
        call.finish()
        outputs = [np.empty(tensor.sizes, tensor.dtype.numpy) for tensor in bind_sizes(comprehension, sizes).outputs]
        for output, tensor in zip(outputs, tensors[len(inputs) :], strict=True):
            if output.size:
                self.driver.download(_bytes_of(output), tensor.address)
        return outputs

    def timer(
        self, kernel: Kernel, inputs: Sequence[Array], weight_bytes: int = 0, sizes: Mapping[str, int] | None = None
    ) -> Callable[[int], float]:
        """Gives the seconds per call over so many calls. `weight_bytes` pass between two uses of the same weights."""
        comprehension, constants = kernel.workload.comprehension, kernel.workload.constants
        sizes = sizes_of(comprehension, inputs, sizes)
        call, tensors = self.prepare(kernel, sizes), self._place(kernel, inputs, sizes)
        # Other constants may be subscripts, whose values matter.
        weights = {tensors[n] for n, x in enumerate(comprehension.inputs) if x in constants and x.dtype.is_float}
        stopwatch = self._stopwatch
        stopwatch.reserve([weight.nbytes for weight in weights], weight_bytes)

        def timer(calls: int) -> float:
            table = [[stopwatch.cold(x.nbytes) if x in weights else x.address for x in tensors] for _ in range(calls)]
            seconds = stopwatch.seconds(call.launch, table)
            call.finish()
            return seconds / calls

        return timer

    @property
    def is_broken(self) -> bool:
        """Whether a kernel's illegal access has left the driver failing every call."""
        try:
            self.driver.synchronize()
        except RunError:
            return True
        return False

    @cached_property
    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self.driver)

    def prepare(self, kernel: Kernel, sizes: Mapping[str, int], stream: Stream = None) -> Call:
        launch, variables = kernel.launch, kernel.workload.comprehension.size_variables

        if any(size > LARGEST_SIZE for size in sizes.values()):
            raise InputError(f"on a GPU an open size is at most {LARGEST_SIZE}")

        def value(expr: Expr) -> int:
            return value_of(expr, sizes)

        function = self._load(kernel.binary.cubin, kernel.workload.name, launch.threads, launch.shared)
        scratch, state = (
            self._allocate(value(launch.scratch)),
            self._allocate(STATE_WORD * (1 + value(launch.counters))),
        )
        self.driver.fill(state.address, 0, state.nbytes, stream)
        bound = [sizes[variable.name] for variable in variables]
        return Call(self.driver, stream, function, value(launch.blocks), scratch, state, bound)

    def _place(self, kernel: Kernel, inputs: Sequence[Array], sizes: Mapping[str, int]) -> list[Allocation]:
        """The inputs as the kernel expects them, and then room for its outputs."""
        comprehension, placed = kernel.workload.comprehension, []
        for data in map(_bytes_of, inputs):
            placed.append(memory := self._allocate(data.nbytes))
            if memory.nbytes:
                self.driver.upload(memory.address, data)
        for tensor in bind_sizes(comprehension, sizes).outputs:
            placed.append(memory := self._allocate(tensor.nbytes))
            if memory.nbytes:
                # An element that the kernel skips must not look right because an earlier kernel wrote it.
                self.driver.fill(memory.address, 0xFF, memory.nbytes)
        return placed

    def _allocate(self, nbytes: int) -> Allocation:
        return self.driver.allocate(nbytes) if nbytes else Allocation(0, 0)


def _bytes_of(array: Array) -> Array:
    """In row-major order. This is a view where the array is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
