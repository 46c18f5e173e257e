"""Device memory, as the host sees it."""

from itertools import count

import numpy as np

from tests.gpu.ptx.errors import Violation
from tests.gpu.ptx.lanes import POISON, WIDEST, padded

# Allocations lie so far apart that no stray index reaches another, and so high that the host cannot follow a pointer.
_SPACING = 1 << 36
LOWEST_ADDRESS = 1 << 48


class Allocation:
    def __init__(self, start, size):
        self.start, self.size, self.spare = start, size, padded(size)
        self.data = np.full(self.spare + WIDEST, POISON, np.uint8)
        self.written = np.zeros(self.data.size, np.uint8)


class Memory:
    def __init__(self):
        self._allocations = {}
        self._slots = count(LOWEST_ADDRESS // _SPACING)

    def allocate(self, nbytes):
        slot = next(self._slots)
        # Aligned to 256 bytes and no more, which is all that CUDA promises.
        self._allocations[slot] = Allocation(slot * _SPACING + 256, nbytes)
        return self._allocations[slot].start

    def free(self, address):
        allocation = self.near(address)
        if allocation is None or allocation.start != address:
            raise Violation(f"invalid free: no allocation starts at {address:#x}")
        del self._allocations[address // _SPACING]

    def write(self, address, data):
        raw = np.frombuffer(data.tobytes() if isinstance(data, np.ndarray) else data, np.uint8)
        contents, written = self._span(address, raw.size)
        contents[:], written[:] = raw, 1

    def read(self, address, nbytes):
        return self._span(address, nbytes)[0].tobytes()

    def fill(self, address, byte, nbytes):
        contents, written = self._span(address, nbytes)
        contents[:], written[:] = byte, 1

    def copy(self, destination, source, nbytes):
        """A copy of an unwritten byte is unwritten too."""
        for target, origin in zip(self._span(destination, nbytes), self._span(source, nbytes), strict=True):
            target[:] = origin

    def unwritten(self, address, nbytes):
        return nbytes - int(np.count_nonzero(self._span(address, nbytes)[1]))

    def near(self, address):
        """The only allocation that could hold an address, or None."""
        return self._allocations.get(address // _SPACING)

    def _span(self, address, nbytes):
        if nbytes == 0:
            return np.empty((2, 0), np.uint8)
        allocation = self.near(address)
        if allocation is None or not 0 <= address - allocation.start <= allocation.size - nbytes:
            raise Violation(f"global out-of-bounds access by the host: {nbytes} bytes at {address:#x}")
        span = slice(address - allocation.start, address - allocation.start + nbytes)
        return allocation.data[span], allocation.written[span]
