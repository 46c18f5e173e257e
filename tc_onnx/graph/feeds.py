"""Inputs to check and time a model with, generated so that it accepts them."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import onnx

from tc_onnx.accuracy import holds_floats
from tc_onnx.errors import InputError
from tc_onnx.graph.model import Array
from tc_onnx.graph.pinning import shape_of
from tc_onnx.graph.roles import Role, roles
from tc_onnx.graph.sessions import Feed
from tc_onnx.graph.tables import Graph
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
    names = [value.name for value in graph.model.required_inputs]

    def extents(name: str) -> tuple[int, ...] | None:
        shape = graph.shape(name)
        return tuple(max(0, value_of(extent, known)) for extent in shape) if shape else None

    shapes = {name: extents(name) or () for name in names}
    lengths = [shapes[name][n] for name in names for n, e in enumerate(graph.shape(name) or ()) if n and e.variables]
    found, random = roles(graph, extents, min(lengths, default=1)), np.random.default_rng(seed)

    def generate(name: str, declared: onnx.TypeProto, style: _Style) -> Any:
        match declared.WhichOneof("value"):
            case "tensor_type":
                shape = shapes[name] or _item_shape(declared)
                dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type))
                return _Source(name, dtype, shape, found.get(name), random).array(style)
            case "optional_type":
                return generate(name, declared.optional_type.elem_type, style)
            case "sequence_type":
                return [generate(name, declared.sequence_type.elem_type, style) for _ in range(_SEQUENCE_LENGTH)]
            case "map_type":
                keys, values = _keys(graph, name, declared), declared.map_type.value_type
                return {key: generate(name, values, style).item(0) for key in keys}
        raise InputError(f"the input '{name}' is no tensor, sequence or map, so it cannot be fed")

    return [{name: generate(name, graph.types[name], style) for name in names} for style in _Style]


def _item_shape(declared: onnx.TypeProto) -> tuple[int, ...]:
    """What a sequence, an optional or a map holds has no size variables, and no flag could give its rank."""
    shape = shape_of(declared)
    return tuple(d if isinstance(d, int) else _SEQUENCE_LENGTH for d in (("", "") if shape is None else shape))


def _keys(graph: Graph, name: str, declared: onnx.TypeProto) -> list[str] | list[int]:
    """The vocabulary of a node that reads the map, or else a few numbers."""
    attributes = [each for node in graph.nodes if name in node.inputs for each in node.proto.attribute]
    vocabularies = [each for each in attributes if each.name.endswith("_vocabulary")]
    if declared.map_type.key_type == onnx.TensorProto.STRING:
        words = [word.decode(errors="replace") for each in vocabularies for word in each.strings]
        return words or list(map(str, range(_SEQUENCE_LENGTH)))
    return [key for each in vocabularies for key in each.ints] or list(range(_SEQUENCE_LENGTH))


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
