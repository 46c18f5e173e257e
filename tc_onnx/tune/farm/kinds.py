"""Which of a cluster's kinds of hardware to tune for, and how far this machine is like it."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.target import InstructionSet, available_cores, this_machine, typical_target
from tc_onnx.kernels.cpu.target import Target as Cpu
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda.driver import find_gpu
from tc_onnx.kernels.cuda.target import Gpu, Target
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.cuda import CudaBackend
from tc_onnx.tune.farm.cluster import Cluster
from tc_onnx.tune.farm.machines import Kind
from tc_onnx.tune.farm.workers import Farm


@dataclass(frozen=True)
class Wish:
    target: str  # "auto", "cpu" or "cuda"
    capability: int | None = None
    instructions: InstructionSet | None = None
    tf32: bool = True
    threads: int | None = None

    def admits(self, hardware: Cpu | Gpu) -> bool:
        if isinstance(hardware, Gpu):
            return self.target != "cpu" and not self.instructions and self.capability in (None, hardware.capability)
        is_able = not self.instructions or hardware.instructions.includes(self.instructions)
        return self.target != "cuda" and not self.capability and is_able

    def __str__(self) -> str:
        if self.instructions:
            return self.instructions.name
        return f"sm_{self.capability}" if self.capability else "a working GPU" if self.target == "cuda" else "a CPU"


def open_farm(address: str, wish: Wish, folder: Path) -> Farm:
    """The workers that are there at the start decide the kind."""
    cluster = Cluster(address)
    try:
        return _farm(cluster, wish, folder)
    except BaseException:
        cluster.close()
        raise


def _farm(cluster: Cluster, wish: Wish, folder: Path) -> Farm:
    machines = cluster.wait(cluster.roll_call())
    kind = _choose(wish, Counter(kind for machine in machines for kind in machine.kinds), cluster.address)
    toolchain = _toolchain_for(kind, folder)
    if isinstance(kind.hardware, Gpu):
        target, is_remote = Target(kind.hardware, wish.tf32), find_gpu() != kind.hardware
        threads = wish.threads or available_cores()
        on_gpu = CudaBackend(toolchain, folder, threads, target, True, builder=kind.compiler, is_remote=is_remote)
        return Farm(cluster, kind, on_gpu, cores=1)
    most = max(machine.cores for machine in machines if kind in machine.kinds)
    if (threads := wish.threads or most) > most:
        warnings.warn(f"{threads} threads are timed on the {most} core{'s' * (most > 1)} of a worker", stacklevel=1)
    cores = min(threads, most)
    is_remote = toolchain.host != kind.hardware or available_cores() < cores
    host = replace(kind.hardware, instructions=wish.instructions or kind.hardware.instructions)
    backend = CpuBackend(replace(toolchain, host=host), folder, threads, builder=kind.compiler, is_remote=is_remote)
    return Farm(cluster, kind, backend, cores)


def _choose(wish: Wish, counts: Counter[Kind], address: str) -> Kind:
    """A GPU before a CPU, the very instructions that were named before wider ones, and then the commonest."""

    def rank(kind: Kind) -> tuple[bool, bool]:
        hardware = kind.hardware
        return isinstance(hardware, Gpu), isinstance(hardware, Cpu) and hardware.instructions == wish.instructions

    if not (fitting := [kind for kind in counts if wish.admits(kind.hardware)]):
        raise RunError(f"no worker at {address} has {wish}; they have {', '.join(sorted(map(str, counts)))}")
    best, *others = sorted(fitting, key=lambda kind: (rank(kind), counts[kind], repr(kind)), reverse=True)
    if rivals := ", ".join(str(kind) for kind in others if rank(kind) == rank(best)):
        warnings.warn(f"the bundle is for {best}, so nothing is timed on {rivals}", stacklevel=1)
    return best


def _toolchain_for(kind: Kind, folder: Path) -> Toolchain:
    """The bundle's library is linked here."""
    if kind.architecture == this_machine():
        return Toolchain.find()
    usual = typical_target({"x86_64": "avx2"}.get(kind.architecture, kind.architecture))
    return Toolchain.find_cross(usual, folder)
