"""The types and shapes of a net's inputs, which only the user can tell."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from tc_onnx.caffe2.builder import Value
from tc_onnx.errors import InputError
from tc_onnx.graph.feed_files import arrays_in


class Inputs:
    """A dimension that only an example gives is open, until an operator needs its number."""

    def __init__(self, shapes: Mapping[str, Sequence[int]], examples: Path | None) -> None:
        self._shapes = shapes
        self._examples = arrays_in(examples) if examples else {}
        self._pinned = set[str]()
        self.names = [*shapes, *self._examples]

    def declare(self, name: str) -> Value:
        if name not in self.names:
            raise InputError(
                f"nothing gives the shape of the input '{name}', and Caffe2 nets carry none; give it with "
                "--input-shapes or --load-inputs. If it is a weight, it must come from --init-net"
            )
        dtype = self._examples[name].dtype if name in self._examples else np.dtype(np.float32)
        if dtype.kind not in "biuf" or not dtype.isnative:
            raise InputError(f"the input '{name}' is {dtype}, but must hold plain numbers")
        if name in self._shapes:
            return Value(name, dtype, tuple(self._shapes[name]))
        sizes = {_dimension(name, axis): size for axis, size in enumerate(self._examples[name].shape)}
        return Value(name, dtype, tuple(size if each in self._pinned else each for each, size in sizes.items()))

    def pin_some(self, dimensions: Collection[str]) -> None:
        """The batch stays open for as long as other dimensions may do."""
        self._pinned |= set(dimensions).difference(_dimension(name, 0) for name in self.names) or set(dimensions)


def _dimension(name: str, axis: int) -> str:
    return f"{name}_{axis}"
