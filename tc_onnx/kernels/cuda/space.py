"""The schedules that a GPU and a kernel's structure allow. These are the knobs:

engine      0 reads operands where they lie, 1 multiplies tiles from shared memory, 2 does so on tensor cores
threads     in a block
across      the threads that share a row; the others take further rows
rows        for each thread
columns     for each thread, at most; with enough of them a temporary stays in registers
splits      the blocks that share one tile's depth
depth       the steps of a reduction in each tile, at most
buffers     the tiles of each factor that are in shared memory at once
"""

from functools import cache, lru_cache

from tc_onnx.kernels.cuda.frame import Frame
from tc_onnx.kernels.cuda.softmax import find_softmax
from tc_onnx.kernels.cuda.target import WARP, Target
from tc_onnx.kernels.cuda.tiler import MOST_CELLS, Engine, Knobs, Tiler, family_of
from tc_onnx.kernels.cuda.tiling import Tiling
from tc_onnx.kernels.workload import Schedule, Space, Workload, up_to

_POWERS = tuple(1 << n for n in range(11))


class Schedules:
    def __init__(self, workload: Workload, target: Target) -> None:
        self.workload, self.target = workload, target
        self.frame = Frame(workload)
        self.softmax = find_softmax(self.frame)
        self.size = cache(lambda dimension: workload.estimate(dimension.extent))
        self._tiler = Tiler(self.frame, self.softmax, target, self.size)
        self.space = self._space()

    def tiling(self, schedule: Schedule) -> Tiling:
        return self._tiler.fitted(Knobs(**schedule))

    @property
    def starts(self) -> list[Schedule]:
        """Sound schedules for each engine, from which a search can find its way."""
        starts = [
            Knobs(Engine.DIRECT, 256, across=1 if self.frame.rows_are_fast else WARP, rows=4, columns=16, depth=8),
            Knobs(Engine.DIRECT, 512, across=512, columns=MOST_CELLS, depth=8),  # a whole block holds one row
            Knobs(Engine.SHARED, 256, across=16, rows=4, columns=4, depth=16),
            Knobs(Engine.TENSOR, 128, across=4, rows=2, columns=16, depth=32, buffers=3),
        ]
        return [
            {knob: min(int(getattr(start, knob)), choices[-1]) for knob, choices in self.space.items()}
            for start in starts
            if start.engine in self.space.get("engine", [Engine.DIRECT])
        ]

    def _space(self) -> Space:
        roles = self.frame.roles
        height = self.size(roles[0].rows)
        width = max((self.size(each.across) for each in roles if each.across), default=0)
        depth = max((self.size(each.depth) for each in roles if each.columns and each.depth), default=0)
        has_tensor_stage = any(family_of(each, Engine.TENSOR, self.target).is_tensor for each in roles)
        is_lone_reduction = len(roles) == 1 and bool(roles[0].depth)
        space = {
            "engine": (0, 1, 2)[: 1 + self.frame.multiplies + has_tensor_stage],
            "threads": _POWERS[5:],
            "across": up_to(width, *_POWERS) if roles[0].rows else (1,),
            "rows": up_to(height, 1, 2, 4, 8, 16),
            "columns": up_to(width, *_POWERS[:8]),
            "splits": up_to(self.size(roles[0].depth) // WARP * is_lone_reduction, 1, 2, 3, 4, 6, 8, 12, *_POWERS[4:]),
            "depth": up_to(depth, 1, *_POWERS[2:8]),
            "buffers": (2, 3, 4) if self.frame.multiplies else (2,),
        }
        return {knob: choices for knob, choices in space.items() if len(choices) > 1}


schedules_of = lru_cache(64)(Schedules)  # a workload has many candidates
