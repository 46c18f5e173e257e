"""How much a launch asks of the memory system, beside the least that the same accesses could."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.gpu.ptx.lanes import WARP, spread

_SECTOR = 32  # bytes
_BANKS, _BANK_WIDTH = 32, 4
_IDLE = -1
_BACKLOG = 128  # requests kept before they are merged


@dataclass
class Counts:
    load_sectors: int = 0  # summed over each warp's requests
    ideal_load_sectors: int = 0
    store_sectors: int = 0
    ideal_store_sectors: int = 0
    block_sectors: int = 0  # loaded by each block, counting each once, as if its cache were perfect
    ideal_block_sectors: int = 0
    shared_passes: int = 0
    ideal_shared_passes: int = 0
    instructions: Counter = field(default_factory=Counter)  # by full opcode, once for each warp


class Tally:
    """Adds one batch's work to the counts."""

    def __init__(self, counts, shape):
        self._counts, self._shape = counts, shape
        self._requests = []
        # For each block: the sectors loaded, and a bit for each byte of them.
        self._footprints = [(np.empty(0, np.int64), np.empty(0, np.int64))] * shape[0]

    def instructions(self, opcodes, mask):
        warps = int(spread(mask, self._shape).reshape(-1, WARP).any(axis=1).sum())
        for opcode in opcodes:
            self._counts.instructions[opcode] += warps

    def load(self, address, size, mask):
        """`size` may differ between threads."""
        address = spread(np.where(mask, address, _IDLE), self._shape)
        sectors, ideal = _sectors(address, size)
        self._counts.load_sectors += sectors
        self._counts.ideal_load_sectors += ideal
        self._requests.append((address // _SECTOR, ((1 << size) - 1) << address % _SECTOR))
        if len(self._requests) == _BACKLOG:
            self._merge_requests()

    def store(self, address, size, mask):
        sectors, ideal = _sectors(spread(np.where(mask, address, _IDLE), self._shape), size)
        self._counts.store_sectors += sectors
        self._counts.ideal_store_sectors += ideal

    def shared(self, offset, size, mask):
        """A warp's access goes in phases of 128 bytes. Each takes as many passes as its busiest bank has words."""
        width = max(size, _BANK_WIDTH)
        lanes = _BANKS * _BANK_WIDTH // width
        words = np.where(mask, offset // width, _IDLE)
        repeats = self._shape[0] // len(words)
        phases = np.sort(spread(words, (len(words), self._shape[1])).reshape(-1, lanes))
        banks = np.arange(len(phases))[:, None] * lanes + phases % lanes
        passes = np.bincount(banks[_is_new(phases)], minlength=phases.size).reshape(-1, lanes).max(axis=1)
        self._counts.shared_passes += repeats * int(passes.sum())
        self._counts.ideal_shared_passes += repeats * int(np.count_nonzero(passes))

    def finish(self):
        self._merge_requests()
        for sectors, used in self._footprints:
            self._counts.block_sectors += len(sectors)
            self._counts.ideal_block_sectors += -(-int(np.bitwise_count(used).sum()) // _SECTOR)

    def _merge_requests(self):
        if not self._requests:
            return
        new_sectors, new_bytes = (np.concatenate(part, axis=1) for part in zip(*self._requests, strict=True))
        self._requests.clear()
        for row, (sectors, used) in enumerate(self._footprints):
            active = new_sectors[row] != _IDLE
            sectors, place = np.unique(np.append(sectors, new_sectors[row, active]), return_inverse=True)
            merged = np.zeros(len(sectors), np.int64)
            np.bitwise_or.at(merged, place, np.append(used, new_bytes[row, active]))
            self._footprints[row] = sectors, merged


def _sectors(address, size):
    """Aligned accesses by one instruction never straddle sectors, and overlap only if they start together."""
    requests = address.reshape(-1, WARP)
    order = np.argsort(requests)
    requests = np.take_along_axis(requests, order, axis=1)
    sizes = np.take_along_axis(np.broadcast_to(size, address.shape).reshape(-1, WARP), order, axis=1)
    distinct_bytes = (sizes * _is_new(requests)).sum(axis=1)
    return int(_is_new(requests // _SECTOR).sum()), int((-(-distinct_bytes // _SECTOR)).sum())


def _is_new(sorted_rows):
    return np.diff(sorted_rows, prepend=_IDLE) != 0
