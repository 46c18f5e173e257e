"""The PolyBench kernels at sizes that an interpreter can afford, each with the Python that means the same."""

import re

from benchmarks.lifting.kernels import FOLDER, polybench
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.interpreter import run
from tc_onnx.lifting.sources.mlir import read
from tests.lifting.mlir.samples import check

TEXT = (FOLDER / "polybench.mlir").read_text()

_SMALLER = {140: 2, 150: 3, 160: 4, 800: 2, 900: 3, 1000: 4, 1100: 5, 1200: 6, 1199: 5, 1300: 3, 1400: 7}
_SMALLER |= {1900: 3, 2000: 4, 2100: 5}
SMALL_TEXT = re.sub(r"(?<![\d.%])\d{3,4}(?![\d.])", lambda size: str(_SMALLER[int(size[0])]), TEXT)

# What the size arguments would be, if the MLIR used them.
SIZES = {
    "gemm": (4, 5, 6),
    "mm2": (2, 3, 5, 6),
    "mm3": (2, 3, 4, 5, 6),
    "doitgen": (3, 2, 4),
    "atax": (3, 5),
    "bicg": (3, 5),
    "mvt": (4,),
    "gesummv": (3,),
    "gemver": (4,),
    "syrk": (6, 4),
    "syr2k": (6, 4),
    "symm": (4, 6),
    "trmm": (4, 6),
    "covariance": (6, 7),
    "correlation": (6, 7),
}


def check_kernel(text, name, runner=run):
    parameters = read(text, Hints(name)).parameters[len(SIZES[name]) :]
    others = [1.5 + n if parameter.is_value else parameter.tensor.sizes for n, parameter in enumerate(parameters)]
    check(text, name, [*SIZES[name], *others], getattr(polybench, name), runner)
