"""Tensors whose bytes are in files beside the model."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from tc_onnx.errors import InputError

LFS_POINTER = b"version https://git-lfs"

_PACKED_BITS = {"INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4, "INT2": 2, "UINT2": 2}


@dataclass(frozen=True)
class Place:
    path: Path
    start: int
    length: int

    def mapped(self) -> NDArray[np.uint8]:
        return np.memmap(self.path, np.uint8, "r", self.start, self.length) if self.length else np.empty(0, np.uint8)


def is_external(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def place_of(tensor: onnx.TensorProto, model: Path) -> Place:
    """Where all of a tensor's bytes are.

    A link may lead to the folder that the model's own link leads to, as in the Hugging Face cache, but nowhere else.
    """
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = Path(entries.get("location", ""))
    subject, path = f"the data of '{tensor.name}' is at '{location}'", model.parent / location
    try:
        folders = (model.parent.resolve(), model.resolve().parent)
        if location.is_absolute() or not any(map(Path(os.path.realpath(path)).is_relative_to, folders)):
            raise InputError(f"{subject}, which leads outside the model's folder")
        place = Place(path, int(entries.get("offset", 0)), int(entries.get("length", 0)) or _length(tensor))
        with path.open("rb") as file:
            head, size = file.read(len(LFS_POINTER)), file.seek(0, os.SEEK_END)
    except OSError as error:
        raise InputError(f"{subject}, which cannot be read: {error.strerror}") from None
    except (KeyError, ValueError):
        raise InputError(f"{subject}, but its type, offset or length makes no sense") from None
    if head == LFS_POINTER:
        raise InputError(f"{subject}, which is a Git LFS pointer; fetch it with 'git lfs pull'")
    if not 0 <= place.start <= place.start + place.length <= size:
        raise InputError(f"{subject}, which is truncated: it has {size} bytes of {place.start + place.length}")
    return place


def follow_links(tensors: Iterable[onnx.TensorProto], model: Path) -> Path | None:
    """Makes tensors name their real files, and returns the folder of those.

    ONNX Runtime follows no link out of the folder for a model that it is given as bytes.
    """
    entries = [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]
    if not (paths := [(model.parent / entry.value).resolve() for entry in entries]):
        return None
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    for entry, path in zip(entries, paths, strict=True):
        entry.value = str(path.relative_to(folder))
    return folder


def _length(tensor: onnx.TensorProto) -> int:
    whole = 8 * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return -(-math.prod(tensor.dims) * _PACKED_BITS.get(onnx.TensorProto.DataType.Name(tensor.data_type), whole) // 8)
