"""The one definition of "the same result", for kernels and for whole models."""

import math
from typing import Any

import numpy as np

TOLERANCE = 1e-4
_ROUNDINGS = 8  # two results that round at different places each stray by a few roundings


def tolerance(significant_bits: int) -> float:
    """The largest `relative_error` allowed where the coarsest rounding keeps that many bits."""
    return max(TOLERANCE, _ROUNDINGS * 0.5**significant_bits)


def holds_floats(dtype: np.dtype[Any]) -> bool:
    """Whether a NumPy type is a float, which its `kind` does not say of bfloat16."""
    return dtype.kind == "f" or dtype.name == "bfloat16"


def relative_error(actual: Any, expected: Any) -> float:
    """The largest difference, as a fraction of the largest finite expected value.

    Shapes, integers, infinities and NaNs must match exactly; otherwise the error is infinite.
    """
    if isinstance(expected, dict):
        same_keys = actual.keys() == expected.keys()
        return relative_error([actual[key] for key in expected], [*expected.values()]) if same_keys else math.inf
    if isinstance(expected, list):
        same_length = len(actual) == len(expected)
        return max(map(relative_error, actual, expected), default=0.0) if same_length else math.inf
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        return math.inf
    if not holds_floats(expected.dtype):
        return 0.0 if np.array_equal(actual, expected) else math.inf
    if expected.itemsize < 4:
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    finite = np.isfinite(expected)
    if not finite.all():
        if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            return math.inf
        actual, expected = actual[finite], expected[finite]
    difference = float(np.abs(np.subtract(actual, expected, dtype=np.float64)).max(initial=0))
    if difference == 0:
        return 0.0
    largest = float(np.abs(expected).max())
    return difference / largest if largest and math.isfinite(difference) else math.inf
