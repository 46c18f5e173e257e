"""Asks a bundle's library why it would register no ops on this machine."""

import ctypes
from _ctypes import dlclose
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tc_onnx.kernels.cpu.target import AARCH64, X86_64, this_machine

_LONGEST_MESSAGE = 512
_ELF_MAGIC, _ELF_MACHINE = b"\x7fELF", slice(18, 20)
_MACHINES = {62: X86_64, 183: AARCH64}


def obstacle(library: Path) -> str | None:
    """None where its kernels can run. This runs the library's code."""
    if (machine := _machine_of(library)) and machine != this_machine():
        return f"its library is for {machine}, and this machine is {this_machine()}"
    with _opened(library) as code:
        ask = getattr(code, "tc_onnx_obstacle", None)  # older bundles do not say
        why = ctypes.create_string_buffer(_LONGEST_MESSAGE)
        return why.value.decode(errors="replace") if ask and ask(why, ctypes.c_size_t(len(why))) else None


@contextmanager
def _opened(library: Path) -> Iterator[ctypes.CDLL]:
    """ctypes never closes a library, so a server would keep every bundle's that it had loaded."""
    code = ctypes.CDLL(str(library.resolve()))
    try:
        yield code
    finally:
        dlclose(code._handle)


def _machine_of(library: Path) -> str | None:
    """The loader would report a library for another architecture as missing."""
    with library.open("rb") as file:
        header = file.read(_ELF_MACHINE.stop)
    return _MACHINES.get(int.from_bytes(header[_ELF_MACHINE], "little")) if header.startswith(_ELF_MAGIC) else None
