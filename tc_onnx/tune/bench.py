"""What a worker process does: build candidates, check them, and time them as they would run in a model."""

import math
import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.errors import RunError
from tc_onnx.kernels.workload import Schedule, Variants, Workload
from tc_onnx.tune.backend import Backend, Kernel, Runner
from tc_onnx.tune.samples import Sample, sample

_REFERENCE_SECONDS = 600
_SAMPLE_SECONDS = 0.003
_KEPT_BYTES = 256 << 20
_MOST_CALLS = 200  # in one sample


class Bench:
    """`off_the_clock` allows some seconds for a step that no candidate is to blame for."""

    def __init__(self, backend: Backend, off_the_clock: Callable[[int], AbstractContextManager[None]]) -> None:
        self.backend, self.off_the_clock = backend, off_the_clock
        self._samples: dict[Workload, Sample] = {}

    @cached_property
    def _runner(self) -> Runner:
        return self.backend.runner()

    @property
    def is_broken(self) -> bool:
        return "_runner" in vars(self) and self._runner.is_broken

    def build(self, workload: Workload, schedule: Schedule) -> Kernel:
        return self.backend.build(workload, schedule)

    def combine(self, workload: Workload, schedule: Schedule, variants: Variants) -> Kernel:
        return self.backend.combine(workload, schedule, variants)

    def warm_up(self) -> Runner:
        """Builds the thread pool, or opens the GPU, while the parent is still reading its model."""
        return self._runner

    def release(self) -> None:
        """Frees the samples and the stand-ins for weights, which may be as large as the model."""
        self._samples.clear()
        vars(self).pop("_runner", None)

    def prepare(self, workload: Workload) -> None:
        """Fails if there is nothing to check the workload's kernels against."""
        self._sample(workload)

    def check(self, kernel: Kernel, at: Workload | None = None) -> None:
        """`at` has other typical sizes than the kernel's own workload."""
        workload = at or kernel.workload
        inputs, expected = self._sample(workload)
        error = relative_error(self._runner.run(kernel, inputs, workload.sizes), expected)
        if error > tolerance(kernel.workload.significant_bits(self.backend.product_bits)):
            raise RunError(f"its output differs from the reference by {error:.1e} of the largest value")

    def race(self, kernels: Sequence[Kernel], rounds: int, weight_bytes: int) -> list[list[float]]:
        """Each kernel's seconds per call in each round. Those of one comprehension all run at the last one's sizes.

        `weight_bytes` pass between two uses of the same weights.
        """
        last = {kernel.workload.comprehension: kernel.workload for kernel in kernels}
        workloads = [last[kernel.workload.comprehension] for kernel in kernels]
        timers = [
            self._runner.timer(kernel, self._sample(workload)[0], weight_bytes, workload.sizes)
            for kernel, workload in zip(kernels, workloads, strict=True)
        ]
        warm = [min(timer(1), timer(1)) for timer in timers]
        calls = [min(_MOST_CALLS, math.ceil(_SAMPLE_SECONDS / max(seconds, 1e-9))) for seconds in warm]
        times: list[list[float]] = [[] for _ in kernels]
        for seed in range(rounds):
            for position in random.Random(seed).sample(range(len(kernels)), len(kernels)):
                times[position].append(timers[position](calls[position]))
        return times

    def _sample(self, workload: Workload) -> Sample:
        """The reference is slow, so the samples that were used last are kept."""
        if (found := self._samples.pop(workload, None)) is None:
            with self.off_the_clock(_REFERENCE_SECONDS):
                found = sample(workload)
        while sum(x.nbytes for inputs, outputs in self._samples.values() for x in inputs + outputs) > _KEPT_BYTES:
            del self._samples[next(iter(self._samples))]
        return self._samples.setdefault(workload, found)
