"""Inputs to check and time a model with: the user's, or generated ones that the model accepts."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tc_onnx.accuracy import holds_floats
from tc_onnx.errors import InputError
from tc_onnx.graph.analysis import Graph
from tc_onnx.graph.model import Array, Node
from tc_onnx.graph.pinning import format_shape, shape_of
from tc_onnx.graph.sessions import Feed

_KEEP_VALUES = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_OPEN_BATCH, _OPEN_EXTENT = 1, 32


def generated_feeds(graph: Graph) -> list[Feed]:
    """Three feeds: a plain one, one with padded masks, and one with positive floats, for roots and logarithms.

    An integer that indexes a table spans the table, and any other is taken for a mask.
    """
    random = np.random.default_rng(0)
    readers: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        for name in node.inputs:
            readers[name].append(node)

    open_sizes: dict[str, int] = {}

    def size(extent: int | str, axis: int) -> int:
        if isinstance(extent, int):
            return extent
        plausible = _OPEN_EXTENT if axis else _OPEN_BATCH
        return open_sizes.setdefault(extent, plausible) if extent else plausible

    def generate(name: str, padded: bool, positive: bool) -> Array:
        dtype, declared = _dtype(graph, name), shape_of(graph.types[name])
        if declared is None:
            raise InputError(f"the input '{name}' has no declared shape; give it with --input-shapes")
        shape = [size(extent, axis) for axis, extent in enumerate(declared)]
        if holds_floats(dtype):
            return np.asarray(random.uniform(0.1, 0.9, shape) if positive else random.standard_normal(shape), dtype)
        if dtype.kind not in "biu":
            raise InputError(f"values for the input '{name}' cannot be generated; give some with --load-inputs")
        if dtype.kind != "b" and (tables := _table_sizes(graph, readers, name)):
            return np.asarray(random.integers(0, min(*tables, np.iinfo(dtype).max), shape), dtype)
        if not padded or not shape:
            return np.ones(shape, dtype)
        lengths = random.integers(1, max(2, shape[-1]), [*shape[:-1], 1])
        return np.asarray(np.arange(shape[-1]) < lengths, dtype)

    return [
        {value.name: generate(value.name, padded, positive) for value in graph.model.required_inputs}
        for padded, positive in ((False, False), (True, False), (False, True))
    ]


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
        raise InputError(f"the input '{name}' is not a tensor, and only tensors can be fed for checking")
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(graph.types[name].tensor_type.elem_type))


def _table_sizes(graph: Graph, readers: dict[str, list[Node]], name: str) -> list[int]:
    """The extents of the tables that a value indexes, directly or through views."""
    found = []
    for node in readers[name]:
        proto = node.proto
        if proto.op_type in _KEEP_VALUES and proto.input[0] == name:
            found += _table_sizes(graph, readers, proto.output[0])
        elif (
            proto.op_type in ("Gather", "GatherElements")
            and proto.input[1] == name
            and (table := graph.sizes(proto.input[0]))
        ):
            found.append(table[next((attribute.i for attribute in proto.attribute if attribute.name == "axis"), 0)])
    return found
