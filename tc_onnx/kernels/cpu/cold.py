"""Stand-ins for a model's weights. Their values do not matter to a kernel's time; their being cold does."""

import mmap

import numpy as np


class ColdWeights:
    def __init__(self) -> None:
        self._memory = np.empty(0, np.float32)
        self._cursor = 0

    def reserve(self, size: int) -> None:
        if self._memory.nbytes < size:
            # NumPy would ask for huge pages, which a model's weights do not get.
            self._memory = np.frombuffer(mmap.mmap(-1, size + -size % mmap.PAGESIZE, mmap.MAP_PRIVATE), np.float32)
            self._memory[:] = 0.01

    def take(self, nbytes: int) -> int:
        """The address of the stand-in that was used longest ago."""
        start = self._cursor if self._cursor + nbytes <= self._memory.nbytes else 0
        self._cursor = start + nbytes + -nbytes % mmap.PAGESIZE
        return self._memory.ctypes.data + start
