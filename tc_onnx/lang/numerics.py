"""What each operator gives for NumPy arrays. Floats arrive as float64, and the caller rounds the result."""

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tc_onnx.lang.dtypes import DType

NUMPY_NAMES = {
    "add": "add", "sub": "subtract", "mul": "multiply", "neg": "negative", "min": "minimum", "max": "maximum",
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "equal", "ne": "not_equal",
    "and": "logical_and", "or": "logical_or", "not": "logical_not", "trunc_mod": "fmod",
    "bit_and": "bitwise_and", "bit_or": "bitwise_or", "bit_xor": "bitwise_xor", "bit_not": "invert",
    "shift_left": "left_shift", "shift_right": "right_shift",
}  # fmt: skip

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "cast": lambda x: x,
    "checked": lambda subscript, _: subscript,
    "div": lambda a, b: a / b if a.dtype.kind == "f" else a // b,
    "trunc_div": lambda a, b: a // b + (np.fmod(a, b) != a % b),
    "round": lambda x: np.copysign(np.trunc(x) + np.trunc(2 * np.modf(x)[0]), x),
    "pow": np.float_power,  # `power` takes a root for an exponent of 0.5, which differs from C at -inf
    "fma": lambda a, b, c: a * b + c,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "erfc": np.vectorize(math.erfc, otypes=[float]),
}

# NumPy lacks these, or means something else by the name. Those that `math` has raise at their poles.
_ONLY_IN_C = ("lgamma", "tgamma", "j0", "j1", "y0", "y1", "logb", "remainder")


def compute(op: str, args: Sequence[NDArray[Any]], result: DType) -> Any:
    if op == "nextafter":  # its step is that of the result's type
        return np.nextafter(args[0].astype(result.numpy), args[1].astype(result.numpy))
    if op in _ONLY_IN_C:
        return _from_c(op, len(args))(*args)
    return (_FUNCTIONS.get(op) or getattr(np, NUMPY_NAMES.get(op, op)))(*args)


@cache
def _from_c(name: str, arity: int) -> Callable[..., Any]:
    """A function of the maths library, which Python itself has loaded."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * arity)
    function = prototype((name, ctypes.CDLL(None)))
    return np.vectorize(lambda *values: function(*values), otypes=[float])
