"""Tuning for the CPU that this runs on."""

from dataclasses import dataclass, replace
from typing import Any

from tc_onnx.kernels.cpu.cost import CostModel
from tc_onnx.kernels.cpu.kernel import Kernel, generate
from tc_onnx.kernels.cpu.runner import Runner
from tc_onnx.kernels.cpu.space import Schedules, schedules_of
from tc_onnx.kernels.workload import Schedule, Variants, Workload
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.search import Search


@dataclass(frozen=True)
class CpuBackend(Backend):
    @property
    def target(self) -> dict[str, Any]:
        host = self.toolchain.host
        return {"device": "cpu", "instructions": host.instructions.name, "processor": host.processor}

    @property
    def identity(self) -> tuple[str, int, str]:
        host = self.toolchain.host
        hardware = f"{host.instructions.name}; {host.processor}; caches {' '.join(map(str, host.caches))}"
        return hardware, self.threads, f"cc {self.toolchain.version}"

    def schedules(self, workload: Workload) -> Schedules:
        return schedules_of(workload, self.toolchain.host)

    def search(self, workload: Workload) -> Search:
        schedules = self.schedules(workload)
        return Search(schedules.space, CostModel(schedules, self.threads).seconds, seed=0)

    def build(self, workload: Workload, schedule: Schedule) -> Kernel:
        return self.combine(workload, schedule, {})

    def variants(self, workload: Workload, schedule: Schedule) -> list[Workload]:
        packing = tuple(self.schedules(workload).packing(schedule).items())
        return [replace(workload, typical_sizes=sizes, other_sizes=(), fixed=packing) for sizes in workload.other_sizes]

    def combine(self, workload: Workload, schedule: Schedule, variants: Variants) -> Kernel:
        kernel = generate(workload, self.toolchain.host, schedule, variants)
        kernel.link(self.toolchain, self.folder)
        return kernel

    def runner(self) -> Runner:
        return Runner(self.toolchain, self.folder, self.threads)

    def weight_bytes(self, workload: Workload) -> int:
        return sum(roles.packable.tensor.nbytes for roles in self.schedules(workload).roles if roles.packable)
