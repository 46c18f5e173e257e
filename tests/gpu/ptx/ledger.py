"""Notes about each byte of a memory, kept no finer than the accesses make necessary."""

import numpy as np

from tests.gpu.ptx.lanes import WIDEST


class Ledger:
    """Numbers that start at 0, in a table indexed by layer, block and cell.

    A cell is as wide as the narrowest access so far, and one row serves all blocks until an access tells them apart.
    """

    def __init__(self, nbytes, dtype, layers=1, blocks=1):
        self._blocks = blocks
        self._grain = WIDEST
        self.table = np.zeros((layers, 1, nbytes // WIDEST), dtype)

    def look(self, offset, size):
        """The notes on each thread's bytes, indexed by layer, cell, block and thread."""
        return self.flat().take(self._cells(offset, size), axis=1)

    def claim(self, offset, size):
        """Positions in `flat()` that stand for these bytes and no others, indexed by cell, block and thread."""
        if size < self._grain:
            layers, rows, cells = self.table.shape
            factor, self._grain = self._grain // size, size
            # Fresh zeros cost nothing until they are touched.
            is_blank = not self.table.any()
            shape = layers, rows, cells * factor
            self.table = np.zeros(shape, self.table.dtype) if is_blank else self.table.repeat(factor, axis=2)
        if len(offset) > 1:
            self.separate_blocks()
        return self._cells(offset, size)

    def flat(self):
        return self.table.reshape(len(self.table), -1)

    def separate_blocks(self):
        if self.table.shape[1] < self._blocks:
            self.table = self.table.repeat(self._blocks, axis=1)

    def _cells(self, offset, size):
        _, rows, cells = self.table.shape
        start = offset >> (self._grain.bit_length() - 1)
        if rows > 1:
            start = start + np.arange(0, rows * cells, cells)[:, None]
        return start[None] if size <= self._grain else start + np.arange(size // self._grain)[:, None, None]
