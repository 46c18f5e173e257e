"""Arrays that other libraries hold on a GPU and describe through `__cuda_array_interface__`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.lang.dtypes import BFLOAT16
from tc_onnx.lang.evaluate import Array
from tc_onnx.lang.ir import Tensor

_BFLOAT16_SPELLING = "<V2"  # which NumPy alone would take for raw bytes


@dataclass(frozen=True)
class DeviceArray:
    address: int
    outline: Array  # has the type and the shape, but not the data
    is_read_only: bool
    is_busy: bool  # whether a stream may still be working on it

    @classmethod
    def of(cls, array: Any, name: str) -> "DeviceArray":
        """Checks that a kernel can take the array as it lies."""
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            raise InputError(f"'{name}' must be on the GPU, but a {type(array).__name__} has no CUDA array interface")
        dtype = BFLOAT16.numpy if interface["typestr"] == _BFLOAT16_SPELLING else np.dtype(interface["typestr"])
        outline = np.broadcast_to(np.empty((), dtype), interface["shape"])
        address, is_read_only = interface["data"]
        if interface.get("mask") is not None:
            raise InputError(f"'{name}' must not be masked")
        if outline.size and not _is_row_major(outline, interface.get("strides")):
            raise InputError(f"'{name}' must be contiguous and row-major")
        if outline.size and address % WIDEST_ACCESS:
            raise InputError(f"'{name}' must start at a multiple of {WIDEST_ACCESS} bytes")
        return cls(address, outline, is_read_only, interface.get("stream") is not None)

    def require_room_for(self, output: Tensor, others: Sequence["DeviceArray"]) -> None:
        wanted, given = (output.dtype.numpy, output.sizes), (self.outline.dtype, self.outline.shape)
        if given != wanted:
            raise InputError("'{}' must be {} of shape {}, not {} of shape {}".format(output.name, *wanted, *given))
        if self.is_read_only:
            raise InputError(f"'{output.name}' is an output, and must be writable")
        if any(max(self.address, other.address) < min(self._end, other._end) for other in others):
            raise InputError(f"'{output.name}' is an output, and must not share memory with another argument")

    @property
    def _end(self) -> int:
        return self.address + self.outline.nbytes


def _is_row_major(outline: Array, strides: Sequence[int] | None) -> bool:
    step = outline.itemsize
    for size, stride in zip(reversed(outline.shape), reversed(strides or ()), strict=False):
        if size > 1 and stride != step:
            return False
        step *= size
    return True
