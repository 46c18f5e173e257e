"""A kernel's whole way from workload and schedule to C."""

import json
from dataclasses import dataclass
from pathlib import Path

from tc_onnx.kernels.cpu.lower import lower
from tc_onnx.kernels.cpu.render import render
from tc_onnx.kernels.cpu.space import schedules_of
from tc_onnx.kernels.cpu.target import Target
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.layouts import Panels
from tc_onnx.kernels.workload import Schedule, Workload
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


def generate(workload: Workload, target: Target, schedule: Schedule) -> Kernel:
    tiling = schedules_of(workload, target).tiling(schedule)
    notes = [f"{tensor.name} is packed: {panels}" for tensor, panels in tiling.packed.items()]
    description = "\n".join([workload.source, f"{target.instructions.name} schedule: {json.dumps(schedule)}", *notes])
    return Kernel(workload, target, schedule, render(lower(workload, tiling), target.lanes, description), tiling.packed)
