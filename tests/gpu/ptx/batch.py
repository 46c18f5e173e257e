"""Runs many blocks at once. Threads at the same place in the program step together, and the earliest go first."""

import numpy as np

from tests.gpu.ptx.counts import Tally
from tests.gpu.ptx.errors import Fault, Violation
from tests.gpu.ptx.lanes import EVERYONE, RAW, WARP, first, simplest, spread, uniform
from tests.gpu.ptx.shared import SharedMemory
from tests.gpu.ptx.spaces import GenericMemory, GlobalMemory, LocalMemory

_UNDEFINED = {size: uniform(256**size - 1, RAW[size]) for size in (2, 4, 8)} | {1: uniform(1, np.uint8)}
_DIVERGENCE = {"block": "divergent barrier", "warp": "partial warp"}


class Batch:
    def __init__(self, grid, block_ids):
        self.grid = grid
        self.shape = len(block_ids), grid.threads
        self.block = np.array(block_ids, np.uint32)[:, None]
        self.thread = np.arange(grid.threads, dtype=np.uint32)[None, :]
        self.mask = EVERYONE  # the threads now running
        self.needed_elsewhere = 0  # the registers that other threads have yet to read; in the rest they hold rubbish
        self._undefined = [_UNDEFINED[size] for size in grid.function.program.register_sizes]
        self.registers = list(self._undefined)
        self.tally = Tally(grid.counts, self.shape) if grid.is_counted else None
        self.shared = SharedMemory(self.shape, grid.shared_bytes, self.tally)
        self.device = GlobalMemory(grid.memory, grid.history, self.block, self.shape, self.tally)
        local = LocalMemory(self.shape, grid.function.program.local_bytes)
        self.spaces = {"shared": self.shared, "global": self.device, "const": self.device, "local": local}
        self.spaces[None] = GenericMemory(self.shared, local, self.device)

    def run(self):
        blocks = self.grid.function.program.blocks
        ready, parked = {0: EVERYONE}, {}  # masks by rank; the parked wait for the rest of their warp or block
        while ready:
            block = blocks[min(ready)]
            mask = ready.pop(block.rank)
            if block.meetings and mask is not EVERYONE:
                mask = self._meet(block, mask, parked)
                if mask is None:
                    continue
            self.mask, self.needed_elsewhere = mask, 0
            for rank in (*ready, *parked):
                self.needed_elsewhere |= blocks[rank].live
            self._execute(block)
            for successor, arrivals in self._branch(block):
                rank = successor.rank
                ready[rank] = simplest(ready[rank] | arrivals) if rank in ready else arrivals
        for rank, mask in parked.items():
            group = _widest_meeting(blocks[rank])
            raise self._violation(_DIVERGENCE[group], blocks[rank].meetings[group], mask)
        if self.tally:
            self.tally.finish()

    def _meet(self, block, mask, parked):
        """The threads whose whole warp or block has arrived. The others are parked."""
        if block.rank in parked:
            mask = mask | parked.pop(block.rank)
        if mask.shape[1] == 1:
            return simplest(mask)
        size = WARP if _widest_meeting(block) == "warp" else self.shape[1]
        complete = mask.reshape(len(mask), -1, size).all(axis=2).repeat(size, axis=1)
        if (early := mask & ~complete).any():
            parked[block.rank] = early
        return simplest(complete) if complete.any() else None

    def _execute(self, block):
        registers, undefined, needed = self.registers, self._undefined, self.needed_elsewhere
        if self.tally:
            self.tally.instructions(block.opcodes, self.mask)
        for step, instruction, finished in block.steps:
            try:
                step(self)
            except Fault as fault:
                raise self._violation(fault, instruction, fault.culprits) from None
            # Dropping dead values keeps the working set in the cache.
            for slot in finished:
                if not needed >> slot & 1:
                    registers[slot] = undefined[slot]

    def _branch(self, block):
        if block.condition is None:
            return [(successor, self.mask) for successor in block.successors]
        holds = block.condition(self)
        taken, passed = block.successors
        if holds.size == 1:
            return [(taken if holds[0, 0] else passed, self.mask)]
        leaving, staying = self.mask & holds, self.mask & ~holds
        if not leaving.any():
            return [(passed, self.mask)]
        if not staying.any():
            return [(taken, self.mask)]
        return [(taken, simplest(leaving)), (passed, simplest(staying))]

    def _violation(self, kind, instruction, culprits):
        row, thread = first(spread(culprits, self.shape))
        place = f"block {self.block[row, 0]}, thread {thread}"
        return Violation(f"{kind}: '{instruction.text}' in {self.grid.function.name}, {place}")


def _widest_meeting(block):
    return "block" if "block" in block.meetings else "warp"
