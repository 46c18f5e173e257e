"""Finding a C compiler, and building objects and shared libraries with it."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu import zig
from tc_onnx.kernels.cpu.target import AARCH64, Target, host_target, this_machine

# Contraction is off so that each operation rounds as written. Kernels ask for each fused multiply-add.
_FLAGS = ("-std=gnu11", "-O2", "-g0", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fno-math-errno")
# gcc would otherwise move each value next to its use, and undo the lockstep order of vector operations.
# With AVX-512, gcc 12 gets the masked loads wrong that it makes of a plain loop's guards.
_GCC_FLAGS = ("-fno-tree-ter", "-fno-tree-loop-if-convert")
# On aarch64 it would also start a tile's loads so early that its accumulators spill.
_GCC_AARCH64_FLAGS = ("-fno-schedule-insns",)
# It needs the C library's headers and vector types, and is not C++.
_PROBE = "#include <pthread.h>\nfloat __attribute__((vector_size(16))) *restrict probe;"


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...]
    host: Target  # where its output runs, which for a cross compiler is not here

    @classmethod
    def find(cls) -> "Toolchain":
        """The compiler named by `CC`, else the system's if it is whole, else the one in the `ziglang` package."""
        command = _find_command()
        macros = _macros([*command, "-mcpu=native" if this_machine() == AARCH64 else "-march=native"])
        return cls._of(command, macros, host_target(frozenset(macros)))

    @classmethod
    def find_cross(cls, target: Target, folder: Path) -> "Toolchain":
        """The first compiler that can build a library for Linux on the target's architecture."""
        machine = target.instructions.machine or this_machine()
        for command in _cross_commands(machine):
            with suppress(RunError):
                if f"__{machine}__" in (macros := _macros(command)):
                    found = cls._of(command, macros, target)
                    found.probe(folder)
                    return found
        raise RunError(
            f"no C compiler here can build a library for {machine}; install {machine}-linux-gnu-gcc with its C library "
            f"(on Debian, crossbuild-essential-{'arm64' if machine == AARCH64 else 'amd64'}), "
            "or run 'pip install ziglang'"
        )

    @classmethod
    def _of(cls, command: tuple[str, ...], macros: Mapping[str, str], host: Target) -> "Toolchain":
        own = () if "__clang__" in macros else _GCC_FLAGS + _GCC_AARCH64_FLAGS * ("__aarch64__" in macros)
        return cls(command, macros.get("__VERSION__", "unknown"), _FLAGS + own, host)

    def compile(self, source: str, folder: Path, flags: Sequence[str] = ()) -> Path:
        """An object file in `folder`, named for its content so that nothing is compiled twice."""
        arguments = [*self.flags, *flags, "-c"]
        result = folder / f"{self._digest(*arguments, source)}.o"
        if not result.exists():
            with _private(folder) as private:
                (private / "unit.c").write_text(source)
                _run([*self.command, *arguments, "unit.c", "-o", "unit.o"], private)
                (private / "unit.o").replace(result)
        return result

    def link(self, objects: Sequence[Path], folder: Path, flags: Sequence[str] = ()) -> Path:
        """A shared library in `folder`, named likewise."""
        arguments = ["-shared", *zig.LINK_FLAGS * zig.is_run_by(self.command), *flags]
        result = folder / f"{self._digest(*arguments, *(path.name for path in objects))}.so"
        if not result.exists():
            with _private(folder) as private:
                paths = (str(path.resolve()) for path in objects)
                _run([*self.command, *arguments, *paths, "-lm", "-o", "unit.so"], private)
                (private / "unit.so").replace(result)
        return result

    def probe(self, folder: Path) -> Path:
        """A tiny library. A compiler may know an architecture, and yet lack its headers or its linker."""
        return self.link([self.compile(_PROBE, folder)], folder)

    def _digest(self, *parts: str) -> str:
        """It reaches a bundle's names, so it must not depend on where the compiler is installed."""
        program, *arguments = self.command
        return hashlib.sha256(repr([Path(program).name, self.version, *arguments, *parts]).encode()).hexdigest()[:16]


def _chosen_command() -> tuple[str, ...]:
    """What `CC` names, if anything."""
    try:
        words = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise RunError(f"the C compiler in CC is not a command: {str(error).lower()}") from None
    return (_located(words[0]) or words[0], *words[1:]) if words else ()


def _located(program: str) -> str | None:
    """Compilers run in another folder, where a relative path would not hold. Links stay, since ccache goes by them."""
    return str(Path(path).absolute()) if (path := shutil.which(program)) else None


def _find_command() -> tuple[str, ...]:
    if chosen := _chosen_command():
        return chosen
    packaged = zig.command(this_machine())
    for name in ("gcc", "clang", "cc"):
        if (path := _located(name)) and (not packaged or _builds_libraries((path,))):
            return (path,)
    if packaged:
        return packaged
    raise RunError("no C compiler was found; install gcc or clang, or run 'pip install ziglang'")


def _cross_commands(machine: str) -> Iterator[tuple[str, ...]]:
    triple = f"{machine}-linux-gnu"
    if chosen := _chosen_command():
        yield chosen
    if path := _located(f"{triple}-gcc"):
        yield (path,)
    if path := _located("clang"):
        yield path, f"--target={triple}"
        yield path, f"--target={triple}", "-fuse-ld=lld"
    if packaged := zig.command(machine):
        yield packaged


@cache
def _builds_libraries(command: tuple[str, ...]) -> bool:
    """A compiler may be there without its assembler, its linker or the C library's headers."""
    with suppress(RunError), tempfile.TemporaryDirectory() as folder, _private(Path(folder)) as private:
        (private / "unit.c").write_text(_PROBE)
        _run([*command, "-fPIC", "-shared", "unit.c", "-lm", "-o", "unit.so"], private)
        return True
    return False


def _macros(command: Sequence[str]) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder, _private(Path(folder)) as private:
        text = _run([*command, "-dM", "-E", "-x", "c", os.devnull], private)
    if not (macros := re.findall(r"^#define (\S+) ?(.*)", text, re.MULTILINE)):
        raise RunError(f"'{command[0]}' is not a C compiler that takes gcc's flags")
    return {name: value.strip('"') for name, value in macros}


@contextmanager
def _private(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=folder) as name:
        yield Path(name)


def _run(command: Sequence[str], private: Path) -> str:
    environment = os.environ | zig.caches(private, private.parent) if zig.is_run_by(command) else None
    try:
        done = subprocess.run(
            command, cwd=private, env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise RunError(f"the C compiler '{command[0]}' cannot be run: {error.strerror}") from None
    if done.returncode:
        raise RunError(f"the C compiler '{command[0]}' failed:\n{done.stderr[:2000].strip()}")
    return done.stdout
