"""Inputs to check and time a model with: the user's, or generated ones that the model accepts."""

import math
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tc_onnx.accuracy import holds_floats
from tc_onnx.errors import InputError
from tc_onnx.graph.analysis import Graph
from tc_onnx.graph.model import Array
from tc_onnx.graph.pinning import format_shape, shape_of
from tc_onnx.graph.roles import Role, roles
from tc_onnx.graph.sessions import Feed
from tc_onnx.lang.transform import value_of

_SEQUENCE_LENGTH = 3
_MOST_SETTINGS = 4  # so few floats are likely to be scales or temperatures, which are positive in ordinary use


class _Style(Enum):
    PLAIN = auto()
    PADDED = auto()  # masks end in zeros, lengths fall short, and flags are off
    POSITIVE = auto()  # for roots and logarithms


def generated_feeds(graph: Graph, sizes: Mapping[str, int] | None = None, *, seed: int = 0) -> list[Feed]:
    """One feed in each style. `sizes` are for the graph's size variables."""
    known = defaultdict(lambda: 1, sizes or {})
    tensors = {value.name: _tensor_type(value.name, graph.types[value.name]) for value in graph.model.required_inputs}

    def extents(name: str) -> tuple[int, ...] | None:
        shape = graph.shape(name)
        return tuple(max(0, value_of(extent, known)) for extent in shape) if shape else None

    def declared(name: str) -> tuple[int, ...]:
        """The shape of what a sequence or an optional holds has no variables."""
        return tuple(d if isinstance(d, int) else _SEQUENCE_LENGTH for d in shape_of(tensors[name]) or ())

    shapes = {name: extents(name) or declared(name) for name in tensors}
    lengths = [shapes[name][n] for name in tensors for n, e in enumerate(graph.shape(name) or ()) if n and e.variables]
    found, random = roles(graph, extents, min(lengths, default=1)), np.random.default_rng(seed)

    def generate(name: str, style: _Style) -> Any:
        source = _Source(name, _numpy_type(tensors[name]), shapes[name], found.get(name), random)
        if _unwrapped(graph.types[name]).HasField("sequence_type"):
            return [source.array(style) for _ in range(_SEQUENCE_LENGTH)]
        return source.array(style)

    return [{name: generate(name, style) for name in tensors} for style in _Style]


@dataclass(frozen=True)
class _Source:
    """The values of one input. An integer with no known role is taken for a mask, unless it may be a pixel."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    role: Role | None
    random: np.random.Generator

    def array(self, style: _Style) -> Array:
        return np.asarray(self._values(style)).astype(self.dtype)

    def _values(self, style: _Style) -> Any:
        random, shape, kind = self.random, self.shape, self.dtype.kind
        if kind == "O":
            return np.asarray(random.integers(0, 10, shape)).astype(str)  # words that can also be cast
        if self.role and kind != "b":
            return self._within(self.role, style)
        if "mask" in self.name.lower() or kind == "b" or (kind in "iu" and self.dtype.itemsize > 1):
            return self._mask() if style is _Style.PADDED else np.ones(shape)
        if kind in "iu":
            return self._within(Role(-128, 255), style)
        is_setting = len(shape) < 2 and math.prod(shape) <= _MOST_SETTINGS and style is _Style.PLAIN
        is_positive = is_setting or style is _Style.POSITIVE
        return random.uniform(0.1, 0.9, shape) if is_positive else random.standard_normal(shape)

    def _within(self, role: Role, style: _Style) -> Any:
        if not holds_floats(self.dtype):
            role &= Role(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        if role.is_length and style is not _Style.PADDED:
            return np.full(self.shape, role.high)
        return self.random.integers(role.low, role.high, self.shape, endpoint=True)

    def _mask(self) -> Any:
        if len(self.shape) < 2 and math.prod(self.shape) == 1:
            return np.zeros(self.shape)
        *rows, length = self.shape
        return np.arange(length) < self.random.integers(1, max(2, length), [*rows, 1])


def load_feed(graph: Graph, path: Path) -> Feed:
    try:
        archive = np.load(path, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            raise InputError(f"'{path}' holds one unnamed array; write named ones with numpy.savez")
        with archive:
            feed = {name: archive[name] for name in archive.files}
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"'{path}' is not a .npz file of plain arrays, or it is truncated") from None
    for name in feed.keys() - {value.name for value in graph.model.inputs}:
        raise InputError(f"'{path}' holds '{name}', which is not an input of the model")
    for value in graph.model.required_inputs:
        if value.name not in feed:
            raise InputError(f"'{path}' lacks the input '{value.name}'")
    for name, array in feed.items():
        dtype, shape = _dtype(graph, name), shape_of(graph.types[name])
        if array.dtype != dtype and dtype.kind != "O":
            raise InputError(f"'{name}' in '{path}' is {array.dtype}, but the model takes {dtype}")
        if shape is not None and (
            len(shape) != array.ndim
            or any(isinstance(d, int) and d != size for d, size in zip(shape, array.shape, strict=True))
        ):
            raise InputError(f"'{name}' in '{path}' is {format_shape(array.shape)}, but must be {format_shape(shape)}")
    return feed


def _dtype(graph: Graph, name: str) -> np.dtype[Any]:
    if not graph.types[name].HasField("tensor_type"):
        raise InputError(f"the input '{name}' is not a tensor, so a .npz file cannot hold it")
    return _numpy_type(graph.types[name])


def _numpy_type(tensor: onnx.TypeProto) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.tensor_type.elem_type))


def _unwrapped(declared: onnx.TypeProto) -> onnx.TypeProto:
    return declared.optional_type.elem_type if declared.HasField("optional_type") else declared


def _tensor_type(name: str, declared: onnx.TypeProto) -> onnx.TypeProto:
    """That of an input, or of its items."""
    found = _unwrapped(declared)
    found = found.sequence_type.elem_type if found.HasField("sequence_type") else found
    if not found.HasField("tensor_type"):
        raise InputError(f"the input '{name}' is neither a tensor nor a sequence of them, so it cannot be fed")
    if shape_of(found) is not None:
        return found
    if declared.HasField("tensor_type"):
        raise InputError(f"the input '{name}' has no declared shape; give it with --input-shapes")
    return onnx.helper.make_tensor_type_proto(found.tensor_type.elem_type, [None, None])  # no flag could give its rank
