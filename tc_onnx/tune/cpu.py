"""Tuning for a CPU, whether or not it is here."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tc_onnx.kernels.cpu.cost import CostModel
from tc_onnx.kernels.cpu.kernel import Kernel, generate
from tc_onnx.kernels.cpu.runner import Runner
from tc_onnx.kernels.cpu.space import Schedules, schedules_of
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.workload import Schedule, Variants, Workload
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.search import Breeding, Search

# The cost model reads nothing off a built kernel, so with no timings none would beat its first choice.
_NO_BREEDING = Breeding(offspring=0)


@dataclass(frozen=True)
class BuiltKernel(Kernel):
    """It carries its machine code, so that what one machine built is what another times, and a third one ships."""

    unit: bytes = field(repr=False)
    library: bytes = field(repr=False)

    def compile(self, toolchain: Toolchain, folder: Path) -> Path:
        return _stored(self.unit, folder, "o")

    def link(self, toolchain: Toolchain, folder: Path) -> Path:
        return _stored(self.library, folder, "so")


def _stored(content: bytes, folder: Path, suffix: str) -> Path:
    path = folder / f"{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"
    if not path.exists():
        (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(content)
        draft.replace(path)
    return path


def compiler_of(toolchain: Toolchain) -> str:
    return f"cc {toolchain.version}"


@dataclass(frozen=True)
class CpuBackend(Backend):
    is_here: bool = True

    @property
    def target(self) -> dict[str, Any]:
        host = self.toolchain.host
        return {"device": "cpu", "instructions": host.instructions.name, "processor": host.processor}

    @property
    def identity(self) -> tuple[str, int, str]:
        host = self.toolchain.host
        hardware = f"{host.instructions.name}; {host.processor}; caches {' '.join(map(str, host.caches))}"
        return hardware + "; estimated" * (not self.is_here), self.threads, self.builder or compiler_of(self.toolchain)

    def schedules(self, workload: Workload) -> Schedules:
        return schedules_of(workload, self.toolchain.host)

    def search(self, workload: Workload) -> Search:
        schedules = self.schedules(workload)
        breeding = Breeding() if self.is_here else _NO_BREEDING
        return Search(schedules.space, CostModel(schedules, self.threads).seconds, 0, breeding)

    def quick_choice(self, workload: Workload) -> Schedule:
        schedules = self.schedules(workload)
        search = Search(schedules.space, CostModel(schedules, self.threads, is_in_a_hurry=True).seconds, 0)
        return search.schedule(search.first_choice)

    def build(self, workload: Workload, schedule: Schedule) -> Kernel:
        return self.combine(workload, schedule, {})

    def variants(self, workload: Workload, schedule: Schedule) -> list[Workload]:
        if not self.is_here:  # a variant must win a race
            return []
        packing = tuple(self.schedules(workload).packing(schedule).items())
        return [replace(workload, typical_sizes=sizes, other_sizes=(), fixed=packing) for sizes in workload.other_sizes]

    def combine(self, workload: Workload, schedule: Schedule, variants: Variants) -> Kernel:
        kernel = generate(workload, self.toolchain.host, schedule, variants)
        unit, library = kernel.compile(self.toolchain, self.folder), kernel.link(self.toolchain, self.folder)
        return BuiltKernel(**vars(kernel), unit=unit.read_bytes(), library=library.read_bytes())

    def runner(self) -> Runner:
        return Runner(self.toolchain, self.folder, self.threads)

    def weight_bytes(self, workload: Workload) -> int:
        return sum(roles.packable.tensor.nbytes for roles in self.schedules(workload).roles if roles.packable)

    @property
    def estimator(self) -> Callable[[Kernel], float] | None:
        return None if self.is_here else self.estimate

    def estimate(self, kernel: Kernel) -> float:
        return CostModel(self.schedules(kernel.workload), self.threads).seconds(kernel.schedule)
