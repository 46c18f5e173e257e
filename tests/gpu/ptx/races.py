"""Who has touched each byte of shared memory since the last barrier."""

import numpy as np

from tests.gpu.ptx.lanes import WARP, spread
from tests.gpu.ptx.ledger import Ledger

_THREAD_LIMIT = 1024
_BACKLOG = 512  # accesses kept before they are entered


class Accessors:
    """The lowest and the highest thread to touch each byte, which is enough to tell whether any other has.

    The ledger holds `limit - lowest` and `highest + 1`, so that both only grow and 0 means nobody. Accesses that a
    warp's own barrier has passed are in two more layers, where only other warps count as strangers.
    """

    def __init__(self, shape, nbytes):
        self._blocks, self._nbytes = shape[0], nbytes
        thread = np.arange(shape[1], dtype=np.int16)
        self._thread = _marks(thread, thread)
        self._warp = _marks(thread // WARP * WARP, thread // WARP * WARP + WARP - 1)
        self._ledger = None
        self._backlog = []  # most accesses meet a barrier before anybody asks about them

    def __bool__(self):
        return bool(self._backlog) or self._ledger is not None

    def add(self, offset, size, by_warp=False):
        self._backlog.append((offset, size, self._warp if by_warp else self._thread))
        if len(self._backlog) == _BACKLOG:
            self._enter_backlog()

    def strangers(self, offset, size, by_warp=False):
        """The threads whose bytes another has touched. An access by a whole warp is no one thread's own."""
        self._enter_backlog()
        notes = self._ledger.look(offset, size)
        found = (notes[:2] > (0 if by_warp else self._thread)).any(axis=(0, 1))
        return found | (notes[2:] > self._warp).any(axis=(0, 1)) if len(notes) > 2 else found

    def pass_block_barrier(self, mask):
        if mask.size == 1:
            self._ledger, self._backlog = None, []
        elif self:
            self._enter_backlog()
            self._ledger.separate_blocks()
            self._ledger.table[:, mask[:, 0]] = 0

    def pass_warp_barrier(self, mask):
        if not self:
            return
        self._enter_backlog()
        ledger = self._ledger
        if len(mask) > 1:
            ledger.separate_blocks()
        if len(ledger.table) == 2:
            ledger.table = np.concatenate([ledger.table, np.zeros_like(ledger.table)])
        recent, settled = ledger.table[:2], ledger.table[2:]
        highest = recent[1] - 1
        passed = (_THREAD_LIMIT - recent[0]) // WARP == highest // WARP
        if mask.size > 1:
            passed &= np.take_along_axis(spread(mask, (len(highest), self._thread.shape[-1])), highest, axis=1)
        np.maximum(settled, recent * passed, out=settled)
        recent *= ~passed

    def _enter_backlog(self):
        if self._ledger is None:
            self._ledger = Ledger(self._nbytes, np.int16, layers=2, blocks=self._blocks)
        for offset, size, marks in self._backlog:
            cells = self._ledger.claim(spread(offset, (len(offset), marks.shape[-1])), size)
            for layer, mark in zip(self._ledger.flat(), marks, strict=False):
                np.maximum.at(layer, cells.ravel(), spread(mark, cells.shape).ravel())
        self._backlog.clear()


def _marks(lowest, highest):
    return np.stack([_THREAD_LIMIT - lowest, highest + 1])[:, None, None, :]
