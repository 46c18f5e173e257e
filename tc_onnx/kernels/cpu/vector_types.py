"""The types that vectors hold. All vectors of a target have the same bytes, so wider types have fewer lanes."""

from tc_onnx.kernels.loops import QUAD
from tc_onnx.lang.dtypes import DOUBLE, FLOAT, INT32, INT64, DType

VECTOR_TYPES = (FLOAT, DOUBLE)


def lanes_of(dtype: DType, floats: int) -> int:
    """How many values fit where that many floats do."""
    return floats * FLOAT.bits // dtype.bits


def quad_of(dtype: DType) -> int:
    """The lanes in the part of a vector within which shuffles are cheap."""
    return lanes_of(dtype, QUAD)


def bits_of(dtype: DType) -> DType:
    """The integers that are as wide, and as many. Masks have this type."""
    return (INT32 if dtype.bits == INT32.bits else INT64).with_lanes(dtype.lanes)
