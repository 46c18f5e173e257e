"""Arrays as bare memory, whichever library they are of."""

import ctypes
import mmap
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

HUGE_BYTES = 4 << 20  # from which NumPy asks for huge pages too

_MOST_WORK = 1_000_000  # in telling whether two arrays overlap; those that take more count as if they did


class Footprint(NamedTuple):
    address: int
    shape: Sequence[int]
    strides: Sequence[int] | None  # in bytes; None for a row-major array
    itemsize: int


def share_memory(first: Footprint, second: Footprint) -> bool:
    """Arrays that only interleave, as a matrix's columns do, share none."""
    if 0 in (*first.shape, *second.shape):
        return False
    return np.may_share_memory(np.asarray(_Unread(first)), np.asarray(_Unread(second)), _MOST_WORK)  # type: ignore[arg-type]


class _Unread:
    """Shows NumPy where an array lies. That may be on a GPU, so no element must be touched."""

    def __init__(self, footprint: Footprint) -> None:
        address, shape, strides, itemsize = footprint
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "shape": tuple(shape),
            "strides": strides and tuple(strides),
            "typestr": f"V{itemsize}",
        }


def ask_for_huge_pages(address: int, nbytes: int) -> None:
    """Writing to fresh memory is mostly the faults of its pages. The system is free to refuse."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        skipped = -address % mmap.PAGESIZE
        _madvise()(address + skipped, (nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE, mmap.MADV_HUGEPAGE)


@cache
def _madvise() -> Any:
    function = ctypes.CDLL(None).madvise
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return function
