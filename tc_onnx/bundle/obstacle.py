"""Asks a bundle's library why it would register no ops on this machine."""

import ctypes
from pathlib import Path

_LONGEST_MESSAGE = 512


def obstacle(library: Path) -> str | None:
    """None where its kernels can run. This runs the library's code."""
    ask = getattr(ctypes.CDLL(str(library.resolve())), "tc_onnx_obstacle", None)  # older bundles do not say
    why = ctypes.create_string_buffer(_LONGEST_MESSAGE)
    return why.value.decode(errors="replace") if ask and ask(why, ctypes.c_size_t(len(why))) else None
