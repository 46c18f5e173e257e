"""What a processor offers to a schedule."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from tc_onnx.errors import InputError

X86_64, AARCH64 = "x86_64", "aarch64"


@dataclass(frozen=True)
class InstructionSet:
    name: str
    lanes: int  # floats in a vector
    registers: int
    features: tuple[str, ...] = ()  # beyond the architecture's baseline, as the compiler names them
    machine: str | None = None  # the architecture, as a compiler's triple names it
    has_masks: bool = False  # with which a part of a vector is loaded and stored as cheaply as a whole one

    @property
    def flags(self) -> list[str]:
        return [f"-m{feature}" for feature in self.features]

    def includes(self, other: "InstructionSet") -> bool:
        return self.machine == other.machine and set(self.features) >= set(other.features)


AVX512 = InstructionSet(
    "avx512", 16, 32, ("avx2", "fma", "avx512f", "avx512vl", "avx512dq", "avx512bw"), X86_64, has_masks=True
)
AVX2 = InstructionSet("avx2", 8, 16, ("avx2", "fma"), X86_64)
NEON = InstructionSet("neon", 4, 32, (), AARCH64)
PORTABLE = InstructionSet("portable", 4, 16)


@dataclass(frozen=True)
class Target:
    instructions: InstructionSet
    processor: str = "unknown"
    caches: tuple[int, int, int] = (32 << 10, 512 << 10, 8 << 20)  # bytes of L1 data, L2 and L3

    @property
    def lanes(self) -> int:
        return self.instructions.lanes

    def standing_in_for(self, named: "Target") -> "Target":
        """This processor with the named one's instructions if it has them, and otherwise the named one."""
        return (
            replace(self, instructions=named.instructions) if self.instructions.includes(named.instructions) else named
        )


# Each with its aliases. The caches are those of common servers: Zen 3, Skylake and Neoverse N1.
_TYPICAL = {
    Target(AVX2, "typical", (32 << 10, 512 << 10, 32 << 20)): ("x86-64-v3",),
    Target(AVX512, "typical", (32 << 10, 1 << 20, 32 << 20)): ("x86-64-v4", "avx-512"),
    Target(NEON, "typical", (64 << 10, 1 << 20, 32 << 20)): ("aarch64", "arm64"),
}


def typical_target(name: str) -> Target:
    """A usual processor with the instruction set of that name."""
    for target, aliases in _TYPICAL.items():
        if str(name).lower().replace("_", "-") in (target.instructions.name, *aliases):
            return target
    choices = (f"{target.instructions.name} (or {', '.join(aliases)})" for target, aliases in _TYPICAL.items())
    raise InputError(f"the CPU architecture '{name}' is not known; use one of {', '.join(choices)}")


def this_machine() -> str:
    machine = os.uname().machine
    return {"arm64": AARCH64, "amd64": X86_64}.get(machine, machine)


def host_target(macros: frozenset[str]) -> Target:
    """This machine, given the macros that the compiler defines for it."""
    instructions = NEON if "__aarch64__" in macros else PORTABLE
    for candidate in (AVX2, AVX512):
        if all(f"__{feature.upper()}__" in macros for feature in candidate.features):
            instructions = candidate
    first, second, third = (_cache_bytes(level) or default for level, default in enumerate(Target.caches, 1))
    return Target(instructions, _processor(), (first, second, third))


def this_cpu() -> Target:
    """This machine as the system describes it, for where there is no compiler to ask."""
    features = [this_machine(), *map(str.upper, _facts().get("flags", "").split())]
    return host_target(frozenset(f"__{feature}__" for feature in features))


def available_cores() -> int:
    """The physical cores that this process may use, which is also ONNX Runtime's default thread count."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    siblings = (
        _read(f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list") or n for n in os.sched_getaffinity(0)
    )
    return len(set(siblings))


def _cache_bytes(level: int) -> int | None:
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        size = _read(cache / "size").removesuffix("K")
        if _read(cache / "level") == str(level) and _read(cache / "type") != "Instruction" and size.isdigit():
            return int(size) << 10
    return None


def _processor() -> str:
    """Virtual machines often give every generation one name, so the model numbers are part of it."""
    facts = _facts()
    details = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in facts]
    return ", ".join([facts.get("model name", os.uname().machine), *details])


def _facts() -> dict[str, str]:
    pairs = (line.partition(":") for line in _read("/proc/cpuinfo").splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
