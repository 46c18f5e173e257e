"""CUDA C++ to machine code through NVRTC, which needs neither a toolkit nor a GPU."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from tc_onnx.errors import InputError, RunError

# Contraction is off so that each operation rounds as written. Kernels ask for each fused multiply-add.
# With line information a cubin also holds its PTX. NVRTC's own cache would hide the count of registers.
_OPTIONS = ("--std=c++17", "--fmad=false", "--generate-line-info", "--ptxas-options=-v", "--no-cache")


@dataclass(frozen=True)
class Binary:
    cubin: bytes
    registers: int  # for each thread
    spilled: int  # bytes that each thread stores for want of registers
    stack: int  # bytes
    release: int  # of CUDA, which a driver must serve to load it


def version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def require_architecture(capability: int) -> None:
    [known] = _call("nvrtcGetSupportedArchs")
    if capability not in known:
        raise InputError(f"NVRTC cannot build for sm_{capability}; it knows {', '.join(f'sm_{n}' for n in known)}")


def compile_cubin(source: str, architecture: str) -> Binary:
    [program] = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        options = [option.encode() for option in (f"--gpu-architecture={architecture}", *_OPTIONS)]
        [failure] = _library().nvrtcCompileProgram(program, len(options), options)
        log = _fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
        if failure:
            raise RunError(f"NVRTC failed:\n{log[:2000].strip()}")
        registers, spilled, stack = (
            max(map(int, re.findall(rf"(\d+) {figure}", log)))
            for figure in ("registers", "bytes spill stores", "bytes stack frame")
        )
        return Binary(_fetch("CUBIN", program), registers, spilled, stack, version()[0])
    finally:
        _library().nvrtcDestroyProgram(program)


@cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise RunError("building for CUDA needs NVRTC; install tc-onnx with its extra 'cuda'") from error
    return nvrtc


def _call(name: str, *arguments: Any) -> list[Any]:
    failure, *results = getattr(_library(), name)(*arguments)
    if failure:
        raise RunError(f"{name} failed with {failure.name}")
    return list(results)


def _fetch(what: str, program: Any) -> bytes:
    [size] = _call(f"nvrtcGet{what}Size", program)
    _call(f"nvrtcGet{what}", program, result := bytearray(size))
    return bytes(result)
