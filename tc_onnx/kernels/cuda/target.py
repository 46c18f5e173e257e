"""What a GPU offers to a schedule."""

import re
from dataclasses import dataclass, replace

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import FLOAT

WARP = 32
SECTOR = 32  # bytes, the unit in which global memory moves
BANKS = 128  # bytes, which shared memory serves in one pass
WIDEST_ACCESS = 16  # bytes, for one thread
REGISTERS = 1 << 16  # in a multiprocessor
TF32_BITS = 11

_MOST_REGISTERS = 255  # for a thread
_OLDEST = 75


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int  # 90 for sm_90
    multiprocessors: int
    clock: float  # Hz
    bandwidth: float  # bytes per second
    l2: int  # bytes
    shared: int  # the most bytes that a block may have
    threads: int  # resident in a multiprocessor

    @property
    def architecture(self) -> str:
        return f"sm_{self.capability}"

    @property
    def is_ampere_or_later(self) -> bool:
        """Whether it has `cp.async`, and tensor cores for TF32 and bfloat16."""
        return self.capability >= 80

    @property
    def multiply_adds(self) -> tuple[int, int]:
        """What a multiprocessor does in a cycle: in float, and in half through `mma.sync`. TF32 has half of that."""
        return _MULTIPLY_ADDS.get(self.capability, (128, 512))


@dataclass(frozen=True)
class Target:
    gpu: Gpu
    tf32: bool = True  # whether float products may round their operands to 11 bits

    @property
    def uses_tf32(self) -> bool:
        return self.tf32 and self.gpu.is_ampere_or_later

    @property
    def product_bits(self) -> int:
        """The precision with which a product takes float operands."""
        return TF32_BITS if self.uses_tf32 else FLOAT.significant_bits


_MULTIPLY_ADDS = {75: (64, 512), 80: (64, 1024), 90: (128, 1280), 100: (128, 1280), 103: (128, 1280)}

# From NVIDIA's data sheets and its programming guide.
_TYPICAL = (
    Gpu("T4", 75, 40, 1.59e9, 320e9, 4 << 20, 64 << 10, 1024),
    Gpu("A100", 80, 108, 1.41e9, 2039e9, 40 << 20, 163 << 10, 2048),
    Gpu("A10", 86, 72, 1.695e9, 600e9, 6 << 20, 99 << 10, 1536),
    Gpu("L4", 89, 58, 2.04e9, 300e9, 48 << 20, 99 << 10, 1536),
    Gpu("H100", 90, 132, 1.98e9, 3350e9, 50 << 20, 227 << 10, 2048),
)


def most_registers(threads: int) -> int:
    """For each thread of a block."""
    return min(_MOST_REGISTERS, REGISTERS // threads)


def typical_gpu(architecture: str) -> Gpu:
    """A common GPU of an architecture. An unlisted one gets its nearest elder's figures, and limits that all meet."""
    if (match := re.fullmatch("sm_([0-9]{2,3})", architecture)) is None or (capability := int(match[1])) < _OLDEST:
        raise InputError(f"'{architecture}' is not a CUDA architecture from sm_{_OLDEST} on; write one such as sm_90")
    elder = next(gpu for gpu in reversed(_TYPICAL) if gpu.capability <= capability)
    if elder.capability == capability:
        return elder
    return replace(elder, capability=capability, shared=min(elder.shared, 99 << 10), threads=min(elder.threads, 1536))
