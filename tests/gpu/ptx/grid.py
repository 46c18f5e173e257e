"""A launch, cut into batches of blocks."""

import itertools

import numpy as np

from tests.gpu.ptx.batch import Batch
from tests.gpu.ptx.counts import Counts
from tests.gpu.ptx.errors import Unsupported, Violation
from tests.gpu.ptx.history import History
from tests.gpu.ptx.lanes import WARP

# Enough threads to hide the cost of a NumPy call, and few enough that their registers stay in the cache.
BATCH_THREADS = 1 << 15
_BATCH_SHARED_BYTES = 1 << 23
_CLOCK_STEP = 1 << 20  # between readings, so that a kernel that waits is soon done


class Grid:
    """What the batches of one launch have in common."""

    def __init__(self, function, memory, blocks, threads, shared_bytes, arguments, is_counted):
        self.function, self.memory, self.is_counted = function, memory, is_counted
        self.blocks, self.threads, self.shared_bytes = blocks, threads, shared_bytes
        self.arguments = [int(argument) % 2**64 for argument in arguments]
        self.counts = Counts()
        self.history = History(blocks, threads)
        self.clock = itertools.count(_CLOCK_STEP, _CLOCK_STEP)
        self.tables = {table: memory.allocate(len(table.contents)) for table in function.program.tables}
        for table, address in self.tables.items():
            memory.write(address, table.contents)


def launch(function, memory, blocks, threads, shared_bytes, arguments, count=False, only_blocks=None):
    """Runs a kernel on a one-dimensional grid. The counts are zero unless `count` is set."""
    chosen = range(blocks) if only_blocks is None else only_blocks
    if not (0 < blocks < 2**31 and 0 < threads <= function.max_threads):
        raise Violation(f"invalid launch: {blocks} blocks of {threads} threads for {function.name}")
    if len(arguments) != len(function.parameter_sizes):
        raise Violation(f"invalid launch: {function.name} takes {len(function.parameter_sizes)} arguments")
    if only_blocks is not None and not all(0 <= block < blocks for block in only_blocks):
        raise ValueError(f"the sample has blocks outside a grid of {blocks}")
    if threads % WARP:
        raise Unsupported(f"a block of {threads} threads is not whole warps")
    grid = Grid(function, memory, blocks, threads, shared_bytes, arguments, count)
    most = max(1, min(BATCH_THREADS // threads, _BATCH_SHARED_BYTES // max(shared_bytes, 1)))
    try:
        # Idle threads compute with rubbish, and no arithmetic traps on a GPU.
        with np.errstate(all="ignore"):
            for start in range(0, len(chosen), most):
                Batch(grid, chosen[start : start + most]).run()
        if any(memory.read(address, len(table.contents)) != table.contents for table, address in grid.tables.items()):
            raise Unsupported("a store to a module's variable, which would not outlast the launch")
    finally:
        for address in grid.tables.values():
            memory.free(address)
    return grid.counts
