"""What a worker reports of itself, and which workers can serve which hardware."""

import asyncio
import importlib.metadata
import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tc_onnx.errors import Error, RunError
from tc_onnx.kernels.cpu.target import Target as Cpu
from tc_onnx.kernels.cpu.target import available_cores, this_machine
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda.driver import find_gpu
from tc_onnx.kernels.cuda.target import Gpu
from tc_onnx.tune import cpu, cuda
from tc_onnx.tune.keys import GENERATOR_VERSION
from tc_onnx.tune.turns import Turns


@dataclass(frozen=True)
class Kind:
    """All that must be equal for two workers' times to be compared."""

    hardware: Cpu | Gpu
    compiler: str
    architecture: str  # of the host, which a bundle's library is built for

    def __str__(self) -> str:
        if isinstance(self.hardware, Gpu):
            return f"{self.hardware.architecture} ({self.hardware.name}; {self.compiler})"
        return f"{self.hardware.instructions.name} ({self.hardware.processor}; {self.compiler})"


@dataclass
class Machine:
    host: str
    cores: int
    architecture: str
    gpu: str  # which of the host's GPUs it would use
    toolchain: Toolchain | None = None
    compilers: list[str] = field(default_factory=list)
    kinds: list[Kind] = field(default_factory=list)

    def builds(self, kind: Kind) -> bool:
        """That takes only the compiler, and not the hardware."""
        return kind.compiler in self.compilers and kind.architecture == self.architecture

    def device(self, kind: Kind) -> tuple[str, str | None]:
        """Equal for workers that would time on the same CPU or GPU."""
        return self.host, self.gpu if isinstance(kind.hardware, Gpu) else None


def version() -> str:
    return f"tc-onnx {importlib.metadata.version('tc-onnx')} with generator {GENERATOR_VERSION}"


async def report(clients_version: str) -> Machine:
    """Clients of every version call this, so its name and its parameter stay."""
    if version() != clients_version:
        raise RunError(f"it has {version()}, and this is {clients_version}")
    return await asyncio.to_thread(_survey)


def _survey() -> Machine:
    if not os.access(Turns.folder, os.W_OK):
        raise RunError(f"it cannot write to {Turns.folder}, where the workers of a host take turns")
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0].strip() or "0"
    machine = Machine(_host(), available_cores(), this_machine(), first_gpu)
    with suppress(Error):
        machine.compilers.append(nvrtc := cuda.compiler())
        if gpu := find_gpu():
            machine.kinds.append(Kind(gpu, nvrtc, machine.architecture))
    try:
        machine.toolchain = Toolchain.find()
    except Error:
        if not machine.kinds:
            raise
    else:
        machine.compilers.append(compiler := cpu.compiler_of(machine.toolchain))
        machine.kinds.append(Kind(machine.toolchain.host, compiler, machine.architecture))
    return machine


def _host() -> str:
    """Containers on one host have names of their own, but share this."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()
