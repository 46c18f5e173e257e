"""The one way in which every side is timed: runs queued back to back behind a spinning kernel, between two events."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any

from tc_onnx.kernels.cuda.driver import Driver
from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tc_onnx.kernels.cuda.target import WARP, WIDEST_ACCESS
from tc_onnx.lang.evaluate import Array

Queue = Callable[[], object]  # puts one run on the default stream, and does not wait for it

_SOURCE = """
extern "C" __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}
extern "C" __global__ void copy(const float4 *from, float4 *to) {
    unsigned n = blockIdx.x * blockDim.x + threadIdx.x;
    to[n] = from[n];
}"""
_COPY_THREADS, _COPY_ROUNDS = 256, 11
_SAMPLE_SECONDS = 0.002
_MOST_RUNS = 20  # in a sample; the driver's queue must have room for all their launches
_LEAST_HEAD_START, _MOST_HEAD_START = 0.001, 0.02  # seconds


@dataclass(frozen=True)
class Side:
    output: Array
    queue: Queue
    memory: object = None  # what the runs use, and would otherwise be freed


@dataclass(frozen=True)
class _Sample:
    seconds: float  # for each run
    queueing: float  # the host's seconds, for all runs
    is_late: bool  # whether the spin may have ended first, so that the GPU waited for the host


class Timer:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.cubin = compile_cubin(_SOURCE, driver.gpu.architecture).cubin
        self._spin = driver.load(self.cubin, "spin", WARP, shared=0)

    def race(self, queues: Mapping[str, Queue], rounds: int) -> dict[str, dict[str, Any]]:
        """The sides alternate, and another one goes first in each round."""
        paces = {name: self._pace(queue) for name, queue in queues.items()}
        samples: dict[str, list[_Sample]] = {name: [] for name in queues}
        for name in _rotations(list(queues), rounds):
            samples[name].append(self._sample(queues[name], *paces[name]))
        return {name: _summary(own) for name, own in samples.items()}

    def _pace(self, queue: Queue) -> tuple[int, float]:
        """The runs in a sample, and a head start that is ample for queueing them."""
        single = self._sample(queue, 1, _LEAST_HEAD_START)
        runs = min(_MOST_RUNS, math.ceil(_SAMPLE_SECONDS / single.seconds))
        return runs, min(_MOST_HEAD_START, _LEAST_HEAD_START + 2 * runs * single.queueing)

    def _sample(self, queue: Queue, runs: int, head_start: float) -> _Sample:
        started = time.perf_counter()
        self.driver.launch(self._spin, 1, [int(head_start * self.driver.gpu.clock)])
        queue()  # so that the cache holds this side's tensors, and not those of the side before
        start = self.driver.record()
        for _ in range(runs):
            queue()
        end, queueing = self.driver.record(), time.perf_counter() - started
        return _Sample(self.driver.seconds_between(start, end) / runs, queueing, queueing > head_start)


def copy_bandwidth(driver: Driver, nbytes: int) -> float:
    """The bytes that a copy reads and writes in a second."""
    timer, source, target = Timer(driver), driver.allocate(nbytes), driver.allocate(nbytes)
    driver.fill(source.address, 0x3C, nbytes)
    copy, blocks = driver.load(timer.cubin, "copy", _COPY_THREADS, shared=0), nbytes // WIDEST_ACCESS // _COPY_THREADS
    times = timer.race({"copy": lambda: driver.launch(copy, blocks, [source.address, target.address])}, _COPY_ROUNDS)
    return 2 * nbytes / float(times["copy"]["seconds"])


def _summary(samples: list[_Sample]) -> dict[str, Any]:
    """Late samples count only where there is no other."""
    times = [sample.seconds for sample in samples if not sample.is_late] or [sample.seconds for sample in samples]
    includes_host = all(sample.is_late for sample in samples)
    return {"seconds": median(times), "range_seconds": [min(times), max(times)], "includes_host": includes_host}


def _rotations(names: list[str], rounds: int) -> Iterator[str]:
    for first in range(rounds):
        yield from (names[(first + n) % len(names)] for n in range(len(names)))
