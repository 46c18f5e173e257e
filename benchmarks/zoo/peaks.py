"""The machine's peak rates, and the floor that they put under a model's time."""

import ctypes
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.zoo.work import Work
from tc_onnx.kernels.cpu.toolchain import Toolchain

_STEPS = 10_000_000
_STREAMS = (1, 3, 5, 7)  # odd numbers, so that the streams fall into different cache sets
_TRIES = 15
_LEAST_BYTES, _TIMES_THE_CACHE = 256 << 20, 8


@dataclass(frozen=True)
class Peaks:
    threads: int
    multiply_adds: float  # in a second, by all threads together
    read_bytes: float  # likewise, from memory

    def floor(self, work: Work) -> float:
        """Seconds. An algorithm with fewer multiplies, or weights that stay in a cache, can go below it."""
        return max(work.multiply_adds / self.multiply_adds, work.weight_bytes / self.read_bytes)

    def __str__(self) -> str:
        rates = f"{2 * self.multiply_adds / 1e9:.0f} GFLOP/s and {self.read_bytes / 1e9:.1f} GB/s"
        return f"{rates} on {self.threads} thread{'s' * (self.threads > 1)}"


def measure_peaks(toolchain: Toolchain, threads: int) -> Peaks:
    target = toolchain.host
    sums = target.instructions.registers * 3 // 4
    flags = [*target.instructions.flags, "-ffp-contract=fast", f"-DLANES={target.lanes}", f"-DSUMS={sums}"]
    with tempfile.TemporaryDirectory() as folder:
        compiled = toolchain.compile(Path(__file__).with_suffix(".c").read_text(), Path(folder), flags)
        library = ctypes.CDLL(str(toolchain.link([compiled], Path(folder))))
    library.multiply.argtypes = [ctypes.c_void_p, ctypes.c_long]
    library.stream.argtypes = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long]
    count = max(_LEAST_BYTES, _TIMES_THE_CACHE * target.caches[-1]) // 4 // threads
    shares = np.full((threads, count), 0.5, np.float32)
    cores = sorted(os.sched_getaffinity(0))

    def least_seconds(function: Callable[..., object], *arguments: int) -> float:
        def work(number: int) -> None:
            os.sched_setaffinity(0, [cores[number % len(cores)]])  # or both may stay on the core that woke them
            function(shares[number].ctypes.data, *arguments)

        times = []
        with ThreadPoolExecutor(threads) as pool:  # ctypes lets go of the interpreter's lock
            for _ in range(_TRIES):
                started = time.perf_counter()
                list(pool.map(work, range(threads)))
                times.append(time.perf_counter() - started)
        return min(times)

    multiplying = least_seconds(library.multiply, _STEPS)
    reading = min(least_seconds(library.stream, count, streams) for streams in _STREAMS)
    return Peaks(threads, threads * _STEPS * sums * target.lanes / multiplying, shares.nbytes / reading)
