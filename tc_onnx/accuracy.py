"""The one definition of "the same result", for kernels and for whole models."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by `atol + rtol * abs(expected)`. The default `atol` is a part of the largest value."""

    of_largest: float
    atol: float | None = None
    rtol: float | None = None

    @property
    def is_given(self) -> bool:
        return self.atol is not None or self.rtol is not None

    def admits(self, actual: Any, expected: Any) -> bool:
        return bool((differences(actual, expected) <= self.bounds(expected)).all())

    def bounds(self, expected: Any) -> NDArray[np.float64]:
        """The most that each of the `differences` may be."""
        return np.concatenate([[0.0], *map(self._bounds, _arrays(expected))])

    def _bounds(self, expected: NDArray[Any]) -> NDArray[np.float64]:
        if not holds_floats(expected.dtype):
            return np.zeros(expected.size)
        sizes = np.nan_to_num(np.abs(expected.astype(np.float64).reshape(-1)), posinf=0)
        atol = self.of_largest * sizes.max(initial=0) if self.atol is None else self.atol
        return np.asarray(atol + (self.rtol or 0) * sizes)


def differences(actual: Any, expected: Any) -> NDArray[np.float64]:
    """One number for the shape, and then one for each element. What cannot be subtracted is infinitely far off."""
    ours, theirs = list(_arrays(actual)), list(_arrays(expected))
    if [array.shape for array in ours] != [array.shape for array in theirs]:
        return np.full(1 + sum(array.size for array in theirs), math.inf)
    return np.concatenate(
        [[0.0], *(_distances(a.reshape(-1), b.reshape(-1)) for a, b in zip(ours, theirs, strict=True))]
    )


def _distances(actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    if not holds_floats(expected.dtype):
        return np.where(actual == expected, 0, math.inf)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        distances = np.nan_to_num(np.abs(actual - expected), nan=math.inf, posinf=math.inf)
    return np.where((actual == expected) | (np.isnan(actual) & np.isnan(expected)), 0, distances)


def _arrays(value: Any) -> Iterator[NDArray[Any]]:
    """The tensors in a tensor, a sequence or a map."""
    if isinstance(value, dict):
        yield from (np.array([*value]), np.array([*value.values()]))
    elif isinstance(value, list):
        yield from (array for item in value for array in _arrays(item))
    else:
        yield np.asarray(value)
