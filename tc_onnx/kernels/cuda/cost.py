"""A rough model of a schedule's time, from a block's work, the occupancy, and the registers that it needs.

Its constants come from NVIDIA's documents and published microbenchmarks. No GPU has calibrated them.
"""

import math

from tc_onnx.kernels.cuda.nvrtc import Binary
from tc_onnx.kernels.cuda.space import Schedules
from tc_onnx.kernels.cuda.target import REGISTERS, WARP, Target, most_registers
from tc_onnx.kernels.cuda.tiler import Engine, family_of
from tc_onnx.kernels.cuda.tiling import Family
from tc_onnx.kernels.cuda.work import Work, WorkCounter
from tc_onnx.kernels.demand import Peaks, compulsory_bytes
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.kernels.workload import Schedule

_LAUNCH_SECONDS = 2e-6
_ACHIEVED = 0.9  # of the memory's bandwidth
_SCHEDULERS = 4  # in a multiprocessor, each issuing one instruction in a cycle
_MOST_BLOCKS = 16  # in a multiprocessor
_CACHE_BYTES = 32  # that a multiprocessor gets from the second cache in a cycle
_ROUND_TRIP, _PAUSE, _DEPENDENT_ISSUE, _BLOCK_START = 600, 30, 2, 300  # cycles
_EXPOSED = 0.2  # the share of one unit's time that the busiest unit does not hide
_SPILL = 0.05  # of the time, for each spilled register


class CostModel:
    def __init__(self, schedules: Schedules) -> None:
        self.schedules, self.gpu, self.counter = schedules, schedules.target.gpu, WorkCounter(schedules)
        self.compulsory_bytes = compulsory_bytes(schedules.frame.workload)

    @property
    def is_large_product(self) -> bool:
        """Whether the arithmetic alone outlasts a launch, so that the inner loop matters more than what is fused.

        Attention never counts, since fusing it spares traffic that grows with the square of its length.
        """
        schedules, (scalar, tensor), cycles = self.schedules, self.gpu.multiply_adds, 0.0
        for roles in schedules.frame.roles:
            product = as_contraction(roles.stage.root)
            if product and product.rows and product.columns and not schedules.softmax:
                family = family_of(roles, Engine.TENSOR, schedules.target)
                rate = {Family.NARROW: tensor, Family.TF32: tensor / 2}.get(family, scalar)
                cycles += math.prod(map(schedules.size, (roles.batch, roles.rows, roles.columns, roles.depth))) / rate
        return cycles / self.gpu.multiprocessors / self.gpu.clock > _LAUNCH_SECONDS

    def seconds(self, schedule: Schedule, binary: Binary | None = None) -> float:
        """With a binary, its registers and spills replace the guess."""
        gpu, tiling = self.gpu, self.schedules.tiling(schedule)
        limit = most_registers(tiling.threads)
        registers = binary.registers if binary else self.counter.registers(tiling)
        spilled = binary.spilled / 4 if binary else max(0, registers - limit)
        resident = min(
            _MOST_BLOCKS,
            gpu.threads // tiling.threads,
            REGISTERS // (8 * math.ceil(min(registers, limit) / 8) * tiling.threads),
            gpu.shared // max(1, tiling.shared),
        )
        work, blocks = self.counter.of_block(tiling), self.counter.blocks(tiling)
        busy = self._busy(work, tiling.threads // WARP)
        alone = max(busy, _DEPENDENT_ISSUE * work.instructions) + work.pauses * _PAUSE
        # A pipeline's waits for memory overlap its own work, and a plain loop's do not.
        waits = work.round_trips * _ROUND_TRIP
        alone = _BLOCK_START + (math.hypot(alone, waits) if any(nest.tiles for nest in tiling.nests) else alone + waits)
        each = max(1, math.ceil(blocks / gpu.multiprocessors))
        cycles = _overlapped((each - 1) * busy + alone, max(1, each / max(1, resident)) * alone)
        # What blocks read again, or what several read, stays in the second cache unless those that run flood it.
        running = min(blocks, max(1, resident) * gpu.multiprocessors) / max(1, blocks)
        missed = max(0, 1 - gpu.l2 / 2 / max(1, running * self.compulsory_bytes))
        moved = self.compulsory_bytes + missed * max(0, blocks * work.traffic - self.compulsory_bytes)
        streamed = moved / (gpu.bandwidth * _ACHIEVED)
        return (_LAUNCH_SECONDS + _overlapped(cycles / gpu.clock, streamed)) * (1 + _SPILL * spilled)

    def _busy(self, work: Work, warps: int) -> float:
        """The cycles for which a block keeps its multiprocessor's units from other blocks."""
        scalar, tensor = self.gpu.multiply_adds
        issue = warps * work.instructions / _SCHEDULERS * math.sqrt(_SCHEDULERS * WARP / scalar)
        times = issue, warps * work.passes, work.multiply_adds / tensor, work.traffic / _CACHE_BYTES
        return max(times) + _EXPOSED * (sum(times) - max(times))


def peaks(target: Target, *, has_narrow_floats: bool) -> Peaks:
    gpu = target.gpu
    scalar, tensor = (2 * count * gpu.multiprocessors * gpu.clock for count in gpu.multiply_adds)
    flops = {"float32": scalar}
    if target.uses_tf32:
        flops["TF32"] = tensor / 2
    if has_narrow_floats:
        flops["float16"] = tensor
    basis = f"{gpu.multiprocessors} multiprocessors at {gpu.clock / 1e9:.3g} GHz"
    return Peaks(flops, {"memory": gpu.bandwidth}, basis)


def _overlapped(a: float, b: float) -> float:
    """Two limits on a time, which hide each other well but not perfectly."""
    return float((a**4 + b**4) ** 0.25)
