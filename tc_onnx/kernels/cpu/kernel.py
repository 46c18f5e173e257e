"""A kernel's whole way from workload and schedule to C."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from tc_onnx.errors import InternalError
from tc_onnx.kernels.cpu.lower import lower
from tc_onnx.kernels.cpu.render import render
from tc_onnx.kernels.cpu.space import schedules_of
from tc_onnx.kernels.cpu.target import Target
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.layouts import Panels
from tc_onnx.kernels.workload import Schedule, Variants, Workload
from tc_onnx.lang.ir import Tensor


@dataclass(frozen=True)
class Kernel:
    workload: Workload
    target: Target
    schedule: Schedule
    source: str
    packed: dict[Tensor, Panels]  # the constants that it expects in panels
    suffix = "c"

    def compile(self, toolchain: Toolchain, folder: Path) -> Path:
        return toolchain.compile(self.source, folder, self.target.instructions.flags)

    def link(self, toolchain: Toolchain, folder: Path) -> Path:
        """A shared library with this kernel alone."""
        return toolchain.link([self.compile(toolchain, folder)], folder)


def generate(workload: Workload, target: Target, schedule: Schedule, variants: Variants | None = None) -> Kernel:
    """`variants` are schedules for some of the workload's other sizes, which pack its constants as `schedule` does."""
    schedules = {workload.typical_sizes: schedule, **(variants or {})}
    packed = schedules_of(workload, target).tiling(schedule).packed
    programs, notes = [], []
    for sizes, own in schedules.items():
        tuned = replace(workload, typical_sizes=sizes)
        tiling = schedules_of(tuned, target).tiling(own)
        if tiling.packed != packed:
            raise InternalError(f"the schedules of {workload.name} pack its constants differently")
        programs.append(lower(tuned, tiling))
        place = "".join(f", {name} = {size}" for name, size in tuned.sizes.items())
        notes.append(f"{target.instructions.name} schedule{place}: {json.dumps(own)}")
    notes += [f"{tensor.name} is packed: {panels}" for tensor, panels in packed.items()]
    points = dict.fromkeys(workload.other_sizes, 0) | {sizes: number for number, sizes in enumerate(schedules)}
    dtypes = {statement.target.dtype for statement in workload.comprehension.statements}
    source = render(programs, points, target.lanes, dtypes, "\n".join([workload.source, *notes]))
    return Kernel(workload, target, schedule, source, packed)
