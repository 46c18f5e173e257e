"""Arguments for the PolyBench kernels, at the suite's LARGE sizes."""

from typing import Any

import numpy as np

from tc_onnx.lang.transform import value_of
from tc_onnx.lifting.program import Program

LARGE = {
    "gemm": {"ni": 1000, "nj": 1100, "nk": 1200},
    "mm2": {"ni": 800, "nj": 900, "nk": 1100, "nl": 1200},
    "mm3": {"ni": 800, "nj": 900, "nk": 1000, "nl": 1100, "nm": 1200},
    "doitgen": {"nr": 150, "nq": 140, "np": 160},
    "atax": {"m": 1900, "n": 2100},
    "bicg": {"m": 1900, "n": 2100},
    "mvt": {"n": 2000},
    "gesummv": {"n": 1300},
    "gemver": {"n": 2000},
    "syrk": {"m": 1000, "n": 1200},
    "syr2k": {"m": 1000, "n": 1200},
    "symm": {"m": 1000, "n": 1200},
    "trmm": {"m": 1000, "n": 1200},
    "covariance": {"m": 1200, "n": 1400},
    "correlation": {"m": 1200, "n": 1400},
}


def arguments_for(program: Program, sizes: dict[str, int]) -> dict[str, Any]:
    """The arrays are random, and the numbers are the suite's."""
    random = np.random.default_rng(0)
    numbers = {"alpha": 1.5, "beta": 1.2, "float_n": float(sizes.get("n", 0)), **sizes}
    return {
        each.name: numbers[each.name]
        if each.is_value
        else random.standard_normal([value_of(extent, sizes) for extent in each.tensor.shape])
        for each in program.parameters
    }
