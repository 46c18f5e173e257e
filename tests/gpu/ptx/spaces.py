"""Global, local and generic addresses, as a batch's threads see them. Loads give raw bytes, and stores take them."""

import numpy as np

from tests.gpu.ptx.errors import Fault, forbid
from tests.gpu.ptx.lanes import EVERYONE, POISON, RAW, WIDEST, differ, first, only, padded, simplest, spread

_WINDOW_BITS = 40
WINDOWS = {"global": 0, "const": 0, "shared": 1 << _WINDOW_BITS, "local": 2 << _WINDOW_BITS}  # in generic addresses
_WRITTEN = {size: np.ones(size, np.uint8).view(dtype)[0] for size, dtype in RAW.items()}


def checked_offset(offset, size, mask, nbytes, space):
    """Offsets into a buffer, with idle threads sent to its spare bytes."""
    forbid((offset.view(np.uint64) > nbytes - size) & mask, f"{space} out-of-bounds access")
    return _aligned(only(mask, offset, padded(nbytes)), size, space)


def _aligned(offset, size, space):
    if np.bitwise_or.reduce(offset, axis=None) % size:
        raise Fault(f"misaligned {space} access", offset % size != 0)
    return offset


def _merged(parts):
    """One array from the parts that different threads loaded."""
    (_, raw), *others = parts
    for mask, part in others:
        raw = np.where(mask, part, raw)
    return raw


class GlobalMemory:
    def __init__(self, memory, history, block, shape, tally):
        self._memory, self._history, self._shape, self._tally = memory, history, shape, tally
        self._blocks = block[:, 0]
        self._threads = block.astype(np.int64) * shape[1] + np.arange(shape[1])

    def load(self, address, size, mask, reach=None):
        """Only the first `reach` bytes need exist, and the rest are rubbish."""
        reach = size if reach is None else reach
        parts = []
        for allocation, offset, lanes in self._locate(address, size, mask, reach):
            if self._history.has_stores(allocation):
                early = self._history.is_load_early(allocation, offset, size, self._threads)
                forbid(early & lanes, "global-memory race (read after write)")
            parts.append((lanes, allocation.data.view(RAW[size]).take(offset >> size.bit_length() - 1)))
        if self._tally:
            self._tally.load(address, reach, mask)
        return _merged(parts)

    def store(self, address, raw, mask, may_race=False):
        size = raw.itemsize
        for allocation, offset, lanes in self._locate(address, size, mask, size):
            # Stores are often the work of a few threads, so the idle ones are left out.
            offset, values, threads = (self._active(array, lanes) for array in (offset, raw, self._threads))
            units, index = allocation.data.view(RAW[size]), offset // size
            if not may_race:
                earlier, simultaneous = self._history.note_store(allocation, offset, size, threads)
                self._forbid_change(units, index, values, earlier, threads)
            units[index] = values
            allocation.written.view(RAW[size])[index] = _WRITTEN[size]
            if not may_race:
                self._forbid_change(units, index, values, simultaneous, threads)
        if self._tally:
            self._tally.store(address, size, mask)

    def update(self, address, function, operands, mask):
        """Runs an atomic one thread after another, and returns what each found."""
        dtype = operands[0].dtype
        found = np.zeros(self._shape, dtype)
        operands = [spread(operand, self._shape) for operand in operands]
        for allocation, offset, lanes in self._locate(address, dtype.itemsize, mask, dtype.itemsize):
            units, index = allocation.data.view(dtype), spread(offset // dtype.itemsize, self._shape)
            for thread in zip(*spread(lanes, self._shape).nonzero(), strict=True):
                found[thread] = units[index[thread]]
                units[index[thread]] = function(found[thread], *(operand[thread] for operand in operands))
            allocation.written.view(RAW[dtype.itemsize])[index] = _WRITTEN[dtype.itemsize]
        self._history.note_atomic(self._active_blocks(mask))
        return found

    def pass_fence(self, mask):
        self._history.note_fence(self._active_blocks(mask))

    def pass_block_barrier(self, mask):
        self._history.note_block_barrier(self._active_blocks(mask))

    def pass_warp_barrier(self, mask):
        self._history.note_warp_barrier(self._active(self._threads, mask))

    def _active(self, array, mask):
        array = spread(array, self._shape)
        return array.reshape(1, -1) if mask is EVERYONE else array[spread(mask, self._shape)][None]

    def _active_blocks(self, mask):
        return self._blocks if len(mask) == 1 else self._blocks[mask.any(axis=1)]

    def _forbid_change(self, units, index, values, contested, threads):
        if contested.any() and (changed := contested & differ(units[index], values)).any():
            raise Fault("global-memory race (write after write)", self._threads == threads[first(changed)])

    def _locate(self, address, size, mask, reach):
        """Each allocation that threads access, the offsets into it, and those threads."""
        while True:
            row, column = first(mask)
            leader = int(address[row % address.shape[0], column % address.shape[1]])
            allocation = self._memory.near(leader)
            if allocation is None:
                raise Fault(
                    f"global out-of-bounds access (nothing is at {leader % 2**64:#x})", mask & (address == leader)
                )
            offset = address - allocation.start
            strays = mask & ((offset < 0) | (offset > allocation.size - reach))
            if not np.count_nonzero(strays):
                yield allocation, _aligned(only(mask, offset, allocation.spare), size, "global"), mask
                return
            if (culprits := strays & (address == leader)).any():
                place = f"byte {leader - allocation.start} of an allocation of {allocation.size}"
                raise Fault(f"global out-of-bounds access ({place})", culprits)
            inside = mask & ~strays
            yield allocation, _aligned(only(inside, offset, allocation.spare), size, "global"), inside
            mask = strays


class LocalMemory:
    def __init__(self, shape, nbytes):
        self._nbytes = nbytes
        if nbytes:
            stride = padded(nbytes) + WIDEST
            self._data = np.full(shape[0] * shape[1] * stride, POISON, np.uint8)
            self._starts = np.arange(0, self._data.size, stride).reshape(shape)

    def load(self, address, size, mask):
        index = self._index(address, size, mask)
        return self._data.view(RAW[size]).take(index)

    def store(self, address, raw, mask):
        index = self._index(address, raw.itemsize, mask)
        self._data.view(raw.dtype)[index] = raw

    def _index(self, address, size, mask):
        return (checked_offset(address, size, mask, self._nbytes, "local") + self._starts) // size


class GenericMemory:
    def __init__(self, shared, local, device):
        self._windows = ((WINDOWS["shared"], shared), (WINDOWS["local"], local))
        self._device = device

    def load(self, address, size, mask):
        return _merged([(lanes, space.load(at, size, lanes)) for space, at, lanes in self._route(address, mask)])

    def store(self, address, raw, mask):
        for space, at, lanes in self._route(address, mask):
            space.store(at, raw, lanes)

    def _route(self, address, mask):
        for start, space in self._windows:
            inside = address >> _WINDOW_BITS == start >> _WINDOW_BITS
            if (lanes := mask & inside).any():
                yield space, address - start, simplest(lanes)
                mask = mask & ~inside
        if mask.any():
            yield self._device, address, mask
