"""Reads a C function. No compiler is needed, and other functions are parsed only if it calls them.

text -> preprocessing -> unit -> function (which builds on statements, declarations and expressions) -> Program
"""

from pathlib import Path

from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.program import Program
from tc_onnx.lifting.sources.c.function import translate
from tc_onnx.lifting.sources.c.preprocessing import preprocess
from tc_onnx.lifting.sources.c.unit import Unit
from tc_onnx.lifting.sources.choice import choose


def read(text: str, hints: Hints, folder: Path | None = None) -> Program:
    """Headers that are included in quotes are looked for in `folder`."""
    unit = Unit(preprocess(text, hints.sizes, folder))
    return translate(unit, choose(unit.candidates(hints.function), hints.function), hints.sizes)
