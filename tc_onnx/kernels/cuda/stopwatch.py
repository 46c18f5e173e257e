"""Timing launches as they would run in a model: back to back, and with weights that have left the cache."""

from collections.abc import Callable, Sequence

from tc_onnx.kernels.cuda.driver import Allocation, Driver
from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tc_onnx.kernels.cuda.target import WARP

_SPIN_SOURCE = """extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""
_LAUNCH_SECONDS = 30e-6  # more than Python takes to queue a launch
_EVENT_SECONDS = 100e-6  # likewise, to create and queue both events
_ALIGNMENT = 512  # as the driver aligns an allocation
_MODEST_BYTE = 0x3C  # repeated, it is a normal number below 2 in every float type


class Stopwatch:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._spin = driver.load(compile_cubin(_SPIN_SOURCE, driver.gpu.architecture).cubin, "spin", WARP, shared=0)
        self._weights = Allocation(0, 0)
        self._cursor = 0

    def seconds(self, launch: Callable[[Sequence[int]], None], calls: Sequence[Sequence[int]]) -> float:
        """The GPU spins until all the calls are queued, or a tiny kernel's time would be that of the host."""
        head_start = _EVENT_SECONDS + _LAUNCH_SECONDS * len(calls)
        self.driver.launch(self._spin, 1, [int(head_start * self.driver.gpu.clock)])
        start = self.driver.record()
        for tensors in calls:
            launch(tensors)
        return self.driver.seconds_between(start, self.driver.record())

    def reserve(self, weights: Sequence[int], model_bytes: int) -> None:
        """Stand-ins for weights of these sizes. Their values do not matter to the time; their being cold does."""
        # Beyond a few times the cache, more memory makes nothing colder.
        size = max(sum(map(_aligned, weights)), min(model_bytes, 4 * self.driver.gpu.l2))
        if weights and self._weights.nbytes < size:
            self._weights = self.driver.allocate(size)
            self.driver.fill(self._weights.address, _MODEST_BYTE, size)

    def cold(self, nbytes: int) -> int:
        """The address of the stand-in that was used longest ago."""
        start = self._cursor if self._cursor + nbytes <= self._weights.nbytes else 0
        self._cursor = start + _aligned(nbytes)
        return self._weights.address + start


def _aligned(nbytes: int) -> int:
    return nbytes + -nbytes % _ALIGNMENT
