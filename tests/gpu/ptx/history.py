"""Races in global memory: a thread meets another's store, and nothing has ordered the two.

Within a block, a barrier orders them. Between blocks, the writer's block must have run a fence and then an atomic,
and the other block an atomic. That is necessary, though not sufficient. Stores after loads are not checked.
"""

import numpy as np

from tests.gpu.ptx.lanes import WARP, spread
from tests.gpu.ptx.ledger import Ledger

# A store's stamp holds the time, whether several threads stored the same value, and the thread's number in the grid.
_SEVERAL = 1 << 38
_TIME_SHIFT = 39


class History:
    def __init__(self, blocks, threads):
        self._threads = threads
        self._now = 1
        self._stamps = {}  # by allocation
        # When each block last did each thing. `released` is the last fence that an atomic has followed.
        self._barrier, self._fence, self._atomic, self._released = np.zeros((4, blocks), np.int32)
        self._warp_barrier = np.zeros(blocks * threads // WARP, np.int32)

    def has_stores(self, allocation):
        return allocation in self._stamps

    def note_store(self, allocation, offset, size, threads):
        """Returns the threads that another's store, earlier or simultaneous, is not ordered with."""
        if allocation not in self._stamps:
            self._stamps[allocation] = Ledger(allocation.data.size, np.int64)
        ledger, stamp = self._stamps[allocation], self._now << _TIME_SHIFT | threads
        cells, stamps = ledger.claim(offset, size), ledger.flat()[0]
        earlier = self._unordered(stamps.take(cells), threads).any(axis=0)
        stamps[cells] = stamp
        simultaneous = stamps.take(cells[0]) != stamp
        if (contested := earlier | simultaneous).any():
            stamps[cells[:, contested]] |= _SEVERAL
        return earlier, simultaneous

    def is_load_early(self, allocation, offset, size, threads):
        [stamps] = self._stamps[allocation].look(offset, size)
        # The reader may be one of several writers.
        return self._unordered(np.where(stamps & _SEVERAL, 0, stamps), threads).any(axis=0)

    def note_block_barrier(self, blocks):
        self._barrier[blocks] = self._tick()

    def note_warp_barrier(self, threads):
        self._warp_barrier[threads // WARP] = self._tick()

    def note_fence(self, blocks):
        self._fence[blocks] = self._tick()

    def note_atomic(self, blocks):
        self._atomic[blocks], self._released[blocks] = self._tick(), self._fence[blocks]

    def _tick(self):
        self._now += 1
        return self._now

    def _unordered(self, stamps, threads):
        if not stamps.any():
            return np.zeros(stamps.shape, bool)
        writer, time = stamps & (_SEVERAL - 1), stamps >> _TIME_SHIFT
        foreign = (stamps != 0) & ((writer != threads) | (stamps & _SEVERAL != 0))
        if not foreign.any():
            return foreign
        block, writer_block = threads // self._threads, writer // self._threads
        by_warp = (writer // WARP == threads // WARP) & (self._warp_barrier[threads // WARP] > time)
        by_block = (writer_block == block) & (self._barrier[block] > time)
        by_atomic = (writer_block != block) & (self._released[writer_block] > time) & (self._atomic[block] > time)
        return spread(foreign, by_warp.shape) & ~(by_warp | by_block | by_atomic)
