"""The user's own inputs for a model, from a .npz file."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.graph.model import Array
from tc_onnx.graph.pinning import format_shape, shape_of
from tc_onnx.graph.sessions import Feed
from tc_onnx.graph.tables import Graph


def arrays_in(path: Path) -> dict[str, Array]:
    try:
        archive = np.load(path, allow_pickle=False)
        if isinstance(archive, np.ndarray):
            raise InputError(f"'{path}' holds one unnamed array; write named ones with numpy.savez")
        with archive:
            return {name: np.asarray(archive[name]) for name in archive.files}
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(f"'{path}' is not a .npz file of plain arrays, or it is truncated") from None


def load_feed(graph: Graph, path: Path) -> Feed:
    feed = arrays_in(path)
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
    return graph.numpy_type(name)
