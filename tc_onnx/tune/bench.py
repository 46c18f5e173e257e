"""What a worker process does: build candidates, check them, and time them as they would run in a model."""

import math
import mmap
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.kernel import Kernel, generate
from tc_onnx.kernels.cpu.runner import Runner, arguments
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.workload import Schedule, Workload
from tc_onnx.lang.evaluate import Array
from tc_onnx.tune.samples import Sample, sample

_SAMPLE_SECONDS = 0.003
_KEPT_BYTES = 256 << 20
_MOST_CALLS = 200  # in one sample


@dataclass(frozen=True)
class Setting:
    toolchain: Toolchain
    folder: Path  # for objects and libraries, shared by all workers
    threads: int


class Bench:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self._samples: dict[Workload, Sample] = {}
        self._weights = np.empty(0, np.float32)
        self._cursor = 0

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.setting.toolchain, self.setting.folder, self.setting.threads)

    def build(self, workload: Workload, schedule: Schedule) -> Kernel:
        toolchain, folder = self.setting.toolchain, self.setting.folder
        kernel = generate(workload, toolchain.host, schedule)
        kernel.link(toolchain, folder)
        return kernel

    def warm_up(self) -> Runner:
        """Builds the thread pool while the parent is still reading its model."""
        return self._runner

    def prepare(self, workload: Workload) -> None:
        """Does the slow part of a first check, so that checks can have a short time limit."""
        self._sample(workload)

    def check(self, kernel: Kernel) -> None:
        inputs, expected = self._sample(kernel.workload)
        error = relative_error(self._runner.run(kernel, inputs), expected)
        if error > tolerance(kernel.workload.comprehension.significant_bits):
            raise RunError(f"its output differs from the reference by {error:.1e} of the largest value")

    def race(self, kernels: Sequence[Kernel], rounds: int, weight_bytes: int) -> list[list[float]]:
        """Each kernel's seconds per call in each round. `weight_bytes` pass between two uses of the same weights."""
        timers = [self._timer(kernel, weight_bytes) for kernel in kernels]
        warm = min(min(timer(1), timer(1)) for timer in timers)
        calls = min(_MOST_CALLS, math.ceil(_SAMPLE_SECONDS / max(warm, 1e-9)))
        times: list[list[float]] = [[] for _ in kernels]
        for seed in range(rounds):
            for position in random.Random(seed).sample(range(len(kernels)), len(kernels)):
                times[position].append(timers[position](calls))
        return times

    def _sample(self, workload: Workload) -> Sample:
        """The reference is slow, so the samples that were used last are kept."""
        found = self._samples.pop(workload, None) or sample(workload)
        while sum(x.nbytes for inputs, outputs in self._samples.values() for x in inputs + outputs) > _KEPT_BYTES:
            del self._samples[next(iter(self._samples))]
        return self._samples.setdefault(workload, found)

    def _timer(self, kernel: Kernel, weight_bytes: int) -> Callable[[int], float]:
        function = self._runner.load(kernel)
        inputs, outputs, sizes = arguments(kernel, self._sample(kernel.workload)[0])
        tensors = kernel.workload.comprehension.inputs
        weights = {position: inputs[position] for position, tensor in enumerate(tensors) if tensor in kernel.packed}
        arrays = [*inputs, *outputs]
        self._reserve(max(weight_bytes, sum(array.nbytes for array in weights.values())))

        def timer(calls: int) -> float:
            places = list(enumerate(array.ctypes.data for array in arrays))
            table = [[self._cold(weights[n]) if n in weights else at for n, at in places] for _ in range(calls)]
            return self._runner.time(function, table, sizes) / calls

        return timer

    def _reserve(self, size: int) -> None:
        """Stand-ins for a model's weights. Their values do not matter to the time; their being cold does."""
        if self._weights.nbytes < size:
            # NumPy would ask for huge pages, which a model's weights do not get.
            self._weights = np.frombuffer(mmap.mmap(-1, size + -size % mmap.PAGESIZE, mmap.MAP_PRIVATE), np.float32)
            self._weights[:] = 0.01

    def _cold(self, array: Array) -> int:
        """The address of the stand-in for `array` that was used longest ago."""
        start = self._cursor if self._cursor + array.nbytes <= self._weights.nbytes else 0
        self._cursor = start + array.nbytes + -array.nbytes % mmap.PAGESIZE
        return self._weights.ctypes.data + start
