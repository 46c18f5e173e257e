"""Finding a C compiler, and building objects and shared libraries with it."""

import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.target import Target, host_target

# Contraction is off so that each operation rounds as written. Kernels ask for each fused multiply-add.
_FLAGS = ("-std=gnu11", "-O2", "-g0", "-fPIC", "-fwrapv", "-ffp-contract=off", "-fno-math-errno")
# gcc would otherwise move each value next to its use, and undo the lockstep order of vector operations.
_GCC_FLAGS = ("-fno-tree-ter",)


@dataclass(frozen=True)
class Toolchain:
    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...]
    host: Target

    @classmethod
    def find(cls) -> "Toolchain":
        """The compiler named by `CC`, else the system's, else the one in the `ziglang` package."""
        command = _find_command()
        macros = {}
        native = "-mcpu=native" if os.uname().machine in ("aarch64", "arm64") else "-march=native"
        for line in _run([*command, native, "-dM", "-E", "-x", "c", os.devnull]).splitlines():
            _, name, *value = line.split(maxsplit=2)
            macros[name] = "".join(value).strip('"')
        flags = _FLAGS if "__clang__" in macros else _FLAGS + _GCC_FLAGS
        return cls(command, macros.get("__VERSION__", "unknown"), flags, host_target(frozenset(macros)))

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
        return (sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline")
    raise RunError("no C compiler was found; install gcc or clang, or run 'pip install ziglang'")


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
