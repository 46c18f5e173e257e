"""The shared memory of a batch of blocks, with its races and its asynchronous copies."""

from dataclasses import dataclass

import numpy as np

from tests.gpu.ptx.errors import forbid
from tests.gpu.ptx.lanes import EVERYONE, POISON, RAW, WIDEST, differ, only, padded, simplest, spread, uniform
from tests.gpu.ptx.ledger import Ledger
from tests.gpu.ptx.races import Accessors
from tests.gpu.ptx.spaces import checked_offset

SHARED_START = 1024  # not 0, which catches an address that forgets its base


@dataclass
class _Copy:
    offset: np.ndarray
    size: int
    group: np.ndarray
    unfinished: np.ndarray


class SharedMemory:
    def __init__(self, shape, nbytes, tally):
        self._shape, self._nbytes, self._tally = shape, nbytes, tally
        self._spare = padded(nbytes)
        self._stride = self._spare + WIDEST
        self._data = np.full((shape[0], self._stride), POISON, np.uint8)
        self._readers, self._writers = Accessors(shape, self._stride), Accessors(shape, self._stride)
        self._copies = []
        self._copies_in_flight = Ledger(self._stride, np.int16, blocks=shape[0])
        self._commits = uniform(0, np.int64)

    def load(self, address, size, mask, by_warp=False):
        offset = self._access(address, size, mask)
        if self._copies:
            forbid(self._is_in_flight(offset, size) & mask, "shared-memory race (read before cp.async is waited for)")
        if self._writers:
            forbid(self._writers.strangers(offset, size, by_warp) & mask, "shared-memory race (read after write)")
        self._readers.add(offset, size, by_warp)
        return self._gather(offset, size)

    def store(self, address, raw, mask):
        offset = self._write(address, raw, mask)
        self._writers.add(offset, raw.itemsize)

    def require_valid(self, address, size, mask):
        return checked_offset(address - SHARED_START, size, mask, self._nbytes, "shared")

    def start_copy(self, address, raw, mask):
        """The data lands at once, but nobody may touch it until the copy is waited for."""
        offset = self._write(address, raw, mask)
        self._copies.append(_Copy(offset, raw.itemsize, self._commits, mask))
        self._count_in_flight(offset, raw.itemsize, 1)

    def commit_copies(self, mask):
        self._commits = self._commits + mask

    def wait_for_copies(self, groups_left, mask):
        remaining = []
        for copy in self._copies:
            done = copy.unfinished & mask & (copy.group < self._commits - groups_left)
            if done.any():
                offset = only(simplest(done), copy.offset, self._spare)
                self._count_in_flight(offset, copy.size, -1)
                self._writers.add(offset, copy.size)
                copy.unfinished = copy.unfinished & ~done
            if copy.unfinished.any():
                remaining.append(copy)
        self._copies = remaining

    def pass_block_barrier(self, mask):
        self._readers.pass_block_barrier(mask)
        self._writers.pass_block_barrier(mask)

    def pass_warp_barrier(self, mask):
        self._readers.pass_warp_barrier(mask)
        self._writers.pass_warp_barrier(mask)

    def _access(self, address, size, mask):
        offset = self.require_valid(address, size, mask)
        if self._tally:
            self._tally.shared(offset, size, mask)
        return offset

    def _write(self, address, raw, mask):
        size = raw.itemsize
        offset = self._access(address, size, mask)
        offset = spread(offset, (len(offset), self._shape[1]))
        if self._readers:
            forbid(self._readers.strangers(offset, size) & mask, "shared-memory race (write after read)")
        if self._writers:
            self._forbid_change(offset, raw, self._writers.strangers(offset, size) & mask, "write after write")
        if self._copies:
            contested = self._is_in_flight(offset, size) & mask
            self._forbid_change(offset, raw, contested, "write before cp.async is waited for")
        units = self._data.view(RAW[size])
        if len(offset) == 1:
            units[:, offset[0] // size] = raw
        else:
            units.reshape(-1)[self._flat(offset, size)] = raw
        if len(offset) > 1 or self._has_repeats(offset[0]):
            self._forbid_change(offset, raw, mask, "write after write")
        return offset

    def _has_repeats(self, offsets):
        ordered = np.sort(offsets[offsets != self._spare])
        return (ordered[1:] == ordered[:-1]).any()

    def _forbid_change(self, offset, raw, contested, kind):
        if contested is EVERYONE or contested.any():
            forbid(differ(self._gather(offset, raw.itemsize), raw) & contested, f"shared-memory race ({kind})")

    def _gather(self, offset, size):
        units = self._data.view(RAW[size])
        return units.take(offset[0] // size, axis=1) if len(offset) == 1 else units.take(self._flat(offset, size))

    def _flat(self, offset, size):
        return (offset + np.arange(0, self._data.size, self._stride)[:, None]) // size

    def _is_in_flight(self, offset, size):
        return self._copies_in_flight.look(offset, size).any(axis=(0, 1))

    def _count_in_flight(self, offset, size, change):
        cells = self._copies_in_flight.claim(offset, size)
        np.add.at(self._copies_in_flight.flat()[0], cells.ravel(), np.int16(change))
