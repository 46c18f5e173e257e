"""Reads a file in whichever language its name says. Only that language's parser is imported."""

import codecs
from pathlib import Path

from tc_onnx.errors import InputError
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.program import Program

_C_SUFFIXES = (".c", ".h", ".i", ".cc", ".cpp")


def read_program(path: Path, hints: Hints) -> Program:
    suffix, text = path.suffix.lower(), _text_of(path)
    if suffix == ".py":
        from tc_onnx.lifting.sources import python

        program = python.read(text, hints)
    elif suffix in _C_SUFFIXES:
        from tc_onnx.lifting.sources import c

        program = c.read(text, hints, path.parent)
    elif suffix == ".mlir":
        from tc_onnx.lifting.sources import mlir

        program = mlir.read(text, hints)
    else:
        raise InputError(f"the language of '{path}' cannot be told; its name must end in .py, .c or .mlir")
    names = [parameter.name for parameter in program.parameters]
    # In C, a size may also be that of a macro.
    for name in (*hints.shapes, *hints.types, *(() if suffix in _C_SUFFIXES else hints.sizes)):
        if name not in names:
            raise InputError(f"'{program.name}' has no parameter '{name}'; it takes {', '.join(names) or 'none'}")
    return program


def _text_of(path: Path) -> str:
    """A byte that is no UTF-8 does no harm in a comment, and anywhere else the parser points at it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
