"""Asks a bundle's library why it would register no ops on this machine."""

import ctypes
import os
from _ctypes import dlclose, dlopen, dlsym
from contextlib import suppress
from pathlib import Path

from tc_onnx.kernels.cpu.target import AARCH64, X86_64, this_machine

_LONGEST_MESSAGE = 512
_ASK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)
_ELF_MAGIC, _ELF_MACHINE = b"\x7fELF", slice(18, 20)
_MACHINES = {62: X86_64, 183: AARCH64}


def obstacle(library: Path) -> str | None:
    """None where its kernels can run. This runs the library's code."""
    if (machine := _machine_of(library)) and machine != this_machine():
        return f"its library is for {machine}, and this machine is {this_machine()}"
    # A `ctypes.CDLL` is never closed, so a server would keep the library of every bundle that it had loaded.
    handle, why = dlopen(str(library.resolve()), os.RTLD_NOW), ctypes.create_string_buffer(_LONGEST_MESSAGE)
    with suppress(OSError):  # older bundles do not say
        _ASK(dlsym(handle, "tc_onnx_obstacle"))(why, len(why))
    dlclose(handle)
    return why.value.decode(errors="replace") or None


def _machine_of(library: Path) -> str | None:
    """The loader would report a library for another architecture as missing."""
    with library.open("rb") as file:
        header = file.read(_ELF_MACHINE.stop)
    return _MACHINES.get(int.from_bytes(header[_ELF_MACHINE], "little")) if header.startswith(_ELF_MAGIC) else None
