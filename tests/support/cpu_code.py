"""Kernels for a CPU that need not be here: reading their assembly, and running them under an emulator."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.render import c_file
from tc_onnx.kernels.cpu.runner import arguments
from tc_onnx.kernels.cpu.target import this_machine
from tc_onnx.kernels.cpu.toolchain import Toolchain

MULTIPLY_ADD = re.compile(r"\s(fmla|vfmadd\w+ps)\s")
_VECTOR_ON_STACK = re.compile(r"\s(ldr|str|ldp|stp|ldur|stur)\sq\d+.*\[sp\b|\(%r[sb]p\).*%zmm|%zmm.*\(%r[sb]p\)")


def toolchain_for(target, folder):
    """Skips the test where there is none."""
    if target.instructions.machine == this_machine():
        return replace(Toolchain.find(), host=target)
    try:
        return Toolchain.find_cross(target, folder)
    except RunError as error:
        pytest.skip(str(error))


def assembly(kernel, toolchain):
    command = [*toolchain.command, *toolchain.flags, *kernel.target.instructions.flags, "-S", "-xc", "-", "-o", "-"]
    return subprocess.check_output(command, input=kernel.source, text=True)


def innermost_loops(listing):
    """Each run of instructions that ends in a jump to its own start."""
    loops = re.findall(r"^(\.L\w+):.*\n((?:[\t#/].*\n)+?)\t(?:j\w+|b\.?\w\w|cbn?z)\s[^\n]*?\1\n", listing, re.M)
    return [[line for line in body.splitlines() if re.match(r"\t\w", line)] for _, body in loops]


def stack_traffic(loop):
    return [line for line in loop if _VECTOR_ON_STACK.search(line)]


class Emulator:
    """Runs kernels as a `Runner` does, each call in a process of its own."""

    def __init__(self, toolchain, folder, emulator):
        self.toolchain, self.folder = toolchain, folder
        source = c_file("runtime.h") + Path(__file__).with_name("driver.c").read_text()
        unit, driver = toolchain.compile(source, folder), folder / "driver"
        subprocess.run([*toolchain.command, unit, "-ldl", "-o", driver], check=True)
        self.command = [*emulator, driver]

    def run(self, kernel, inputs, sizes=None):
        prepared, outputs, values = arguments(kernel, inputs, sizes)
        tensors = [*prepared, *outputs]
        header = np.int64([len(values), len(tensors), len(prepared), *values, *(x.nbytes for x in tensors)])
        command = [*self.command, kernel.link(self.toolchain, self.folder), kernel.workload.name]
        written = subprocess.check_output(command, input=b"".join(x.tobytes() for x in (header, *tensors)))
        starts = np.cumsum([0, *(x.nbytes for x in outputs)])
        return [
            np.frombuffer(written[start : start + x.nbytes], x.dtype).reshape(x.shape)
            for x, start in zip(outputs, starts, strict=False)
        ]
