"""Finding a C compiler, and building objects and shared libraries with it."""

import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.target import AARCH64, Target, host_target, this_machine

# Contraction is off so that each operation rounds as written. Kernels ask for each fused multiply-add.
_FLAGS = ("-std=gnu11", "-O2", "-g0", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fno-math-errno")
# gcc would otherwise move each value next to its use, and undo the lockstep order of vector operations.
# With AVX-512, gcc 12 gets the masked loads wrong that it makes of a plain loop's guards.
_GCC_FLAGS = ("-fno-tree-ter", "-fno-tree-loop-if-convert")
# On aarch64 it would also start a tile's loads so early that its accumulators spill.
_GCC_AARCH64_FLAGS = ("-fno-schedule-insns",)
_ZIG = (sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline")
_OLDEST_GLIBC = "2.27"


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...]
    host: Target  # where its output runs, which for a cross compiler is not here

    @classmethod
    def find(cls) -> "Toolchain":
        """The compiler named by `CC`, else the system's, else the one in the `ziglang` package."""
        command = _find_command()
        macros = _macros([*command, "-mcpu=native" if this_machine() == AARCH64 else "-march=native"])
        return cls._of(command, macros, host_target(frozenset(macros)))

    @classmethod
    def find_cross(cls, target: Target, folder: Path) -> "Toolchain":
        """The first compiler that can build a library for Linux on the target's architecture."""
        machine = target.instructions.machine
        triple = f"{machine}-linux-gnu"
        for command in _cross_commands(triple):
            with suppress(RunError):
                if f"__{machine}__" in (macros := _macros(command)):
                    found = cls._of(command, macros, target)
                    # A compiler may know an architecture, and yet lack its headers or its linker.
                    found.link([found.compile("#include <pthread.h>\nint probe;", folder)], folder)
                    return found
        raise RunError(
            f"no C compiler here can build a library for {machine}; install {triple}-gcc with its C library "
            f"(on Debian, crossbuild-essential-{'arm64' if machine == AARCH64 else 'amd64'}), "
            "or run 'pip install ziglang'"
        )

    @classmethod
    def _of(cls, command: tuple[str, ...], macros: Mapping[str, str], host: Target) -> "Toolchain":
        own = () if "__clang__" in macros else _GCC_FLAGS + _GCC_AARCH64_FLAGS * ("__aarch64__" in macros)
        return cls(command, macros.get("__VERSION__", "unknown"), _FLAGS + own, host)

    def compile(self, source: str, folder: Path, flags: Sequence[str] = ()) -> Path:
        """An object file in `folder`, named for its content so that nothing is compiled twice."""
        command = [*self.command, *self.flags, *flags, "-c"]
        result = folder / f"{_digest([*command, source])}.o"
        if not result.exists():
            with tempfile.TemporaryDirectory(dir=folder) as private:
                Path(private, "unit.c").write_text(source)
                _run([*command, "unit.c", "-o", "unit.o"], private)
                Path(private, "unit.o").replace(result)
        return result

    def link(self, objects: Sequence[Path], folder: Path, flags: Sequence[str] = ()) -> Path:
        """A shared library in `folder`, named likewise."""
        command = [*self.command, "-shared", *flags]
        result = folder / f"{_digest([*command, *(path.name for path in objects)])}.so"
        if not result.exists():
            with tempfile.TemporaryDirectory(dir=folder) as private:
                _run([*command, *(str(path.resolve()) for path in objects), "-lm", "-o", "unit.so"], private)
                Path(private, "unit.so").replace(result)
        return result


def _find_command() -> tuple[str, ...]:
    if chosen := os.environ.get("CC"):
        return tuple(shlex.split(chosen))
    for name in ("gcc", "clang", "cc"):
        if path := shutil.which(name):
            return (path,)
    if importlib.util.find_spec("ziglang"):
        return _ZIG
    raise RunError("no C compiler was found; install gcc or clang, or run 'pip install ziglang'")


def _cross_commands(triple: str) -> Iterator[tuple[str, ...]]:
    if chosen := os.environ.get("CC"):
        yield tuple(shlex.split(chosen))
    if path := shutil.which(f"{triple}-gcc"):
        yield (path,)
    if path := shutil.which("clang"):
        yield path, f"--target={triple}"
        yield path, f"--target={triple}", "-fuse-ld=lld"
    if importlib.util.find_spec("ziglang"):
        yield *_ZIG, f"--target={triple}.{_OLDEST_GLIBC}"


def _macros(command: Sequence[str]) -> dict[str, str]:
    definitions = (line.split(maxsplit=2) for line in _run([*command, "-dM", "-E", "-x", "c", os.devnull]).splitlines())
    return {name: "".join(value).strip('"') for _, name, *value in definitions}


def _run(command: Sequence[str], folder: str | None = None) -> str:
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise RunError(f"the C compiler '{command[0]}' cannot be run: {error.strerror}") from None
    if done.returncode:
        raise RunError(f"the C compiler '{command[0]}' failed:\n{done.stderr[:2000].strip()}")
    return done.stdout


def _digest(parts: Sequence[str]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]
