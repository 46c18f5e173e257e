"""Element types and their promotion."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

_SIGNIFICANT_BITS = {"bfloat16": 8, "half": 11, "float": 24, "double": 53}


@dataclass(frozen=True)
class DType:
    name: str
    kind: str  # b, u, i or f, as in NumPy, but f for bfloat16 too
    bits: int
    lanes: int = 1  # above 1 only in the loop IR

    @property
    def numpy(self) -> np.dtype[Any]:
        if self.name == "bfloat16":
            import ml_dtypes  # which takes most of a second, in each worker process

            found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return found
        return np.dtype(f"{self.kind}{self.itemsize}")

    @property
    def itemsize(self) -> int:
        return max(1, self.bits // 8)

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_narrow(self) -> bool:
        """Whether this is a float that is only for storage: it is converted to `float` for any computation."""
        return self.is_float and self.bits == 16

    @property
    def widened(self) -> DType:
        """The type in which values of this type are computed."""
        return FLOAT.with_lanes(self.lanes) if self.is_narrow else self

    @property
    def significant_bits(self) -> int:
        """The precision of a float type, with its implicit leading bit."""
        return _SIGNIFICANT_BITS[self.name]

    @property
    def largest_finite(self) -> float:
        """Of a float type."""
        exponent_bits = self.bits - self.significant_bits
        return math.ldexp(1 - 0.5**self.significant_bits, 1 << exponent_bits - 1)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        if self.is_float:
            return -np.inf, np.inf
        if self.kind == "i":
            return -(1 << self.bits - 1), (1 << self.bits - 1) - 1
        return 0, (1 << self.bits) - 1

    def with_lanes(self, lanes: int) -> DType:
        return replace(self, lanes=lanes)

    def __repr__(self) -> str:
        return self.name if self.lanes == 1 else f"{self.name}x{self.lanes}"


BOOL = DType("bool", "b", 1)
INT32 = DType("int32", "i", 32)
INT64 = DType("int64", "i", 64)
HALF = DType("half", "f", 16)
BFLOAT16 = DType("bfloat16", "f", 16)
FLOAT = DType("float", "f", 32)
DOUBLE = DType("double", "f", 64)
INDEX = INT64

_INTEGERS = [DType(f"{name}{bits}", name[0], bits) for name in ("int", "uint") for bits in (8, 16, 32, 64)]
_ALIASES = {"float16": HALF, "float32": FLOAT, "float64": DOUBLE}
BY_NAME = {dtype.name: dtype for dtype in (BOOL, *_INTEGERS, HALF, BFLOAT16, FLOAT, DOUBLE)} | _ALIASES
# What other languages' names stand for, so that an error can say.
MEANT = {"int": "int32", "long": "int64", "byte": "uint8", "fp16": "half", "bf16": "bfloat16"}


def promote(a: DType, b: DType) -> DType:
    """The type in which two values meet: floats win over integers, signed over unsigned, wide over narrow."""
    if a == b:
        return a
    a, b = a.widened, b.widened
    if a.is_float != b.is_float:
        return a if a.is_float else b
    wider = a if a.bits >= b.bits else b
    return BY_NAME[f"int{wider.bits}"] if "i" in (a.kind, b.kind) else wider
