"""Writes nodes, in the types for which ONNX Runtime has kernels."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tc_onnx.lang.dtypes import BOOL, BY_NAME, INT32, INT64, DType
from tc_onnx.nodes.reading import element_type

UINT64 = BY_NAME["uint64"]

_FIRST_OPSET_WITH_ALLOWZERO = 14


def carrier(dtype: DType) -> DType:
    """The type in which values are held between nodes. A `uint64` is held as the `int64` with the same bits."""
    if dtype.is_float or dtype == BOOL:
        return dtype.widened
    return INT32 if dtype == INT32 or dtype.bits < INT32.bits else INT64


class Writer:
    """Values are names. A node that was written before is not written again."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._nodes: dict[bytes, onnx.NodeProto] = {}

    def add(self, op: str, *inputs: str, label: str = "", **attributes: Any) -> str:
        """A runtime's errors quote the label."""
        node = helper.make_node(op, inputs, [], **attributes)
        if self._nodes.setdefault(key := node.SerializeToString(), node) is node:
            node.output.append(f"v{len(self._nodes)}")
            node.name = label and f"{label} ({len(self._nodes)})"
        return str(self._nodes[key].output[0])

    def constant(self, value: float | Sequence[int], dtype: DType = INT64) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype.numpy)))

    def cast(self, value: str, *dtypes: DType) -> str:
        """From the first type through the others."""
        for source, target in pairwise(dtypes):
            if source != target:
                value = self.add("Cast", value, to=element_type(target))
        return value

    def vector(self, scalars: Iterable[str]) -> str:
        parts = [self.add("Unsqueeze", scalar, self.constant([0])) for scalar in scalars]
        return self.add("Concat", *parts, axis=0) if parts else self.constant([])

    def flattened(self, value: str) -> str:
        return self.add("Reshape", value, self.constant([-1]))

    def reshaped(self, value: str, extents: Sequence[str]) -> str:
        shape = self.vector(extents)
        if self.opset >= _FIRST_OPSET_WITH_ALLOWZERO:
            return self.add("Reshape", value, shape, allowzero=1)
        if extents:  # a 0 in the shape copies the input's extent, so that is made 0 first
            column = self.add("Reshape", value, self.constant([-1, *[1] * (len(extents) - 1)]))
            value = self.add("Expand", column, self.add("Min", shape, self.constant(1)))
        return self.add("Reshape", value, shape)

    def nodes_for(self, values: Iterable[str]) -> list[onnx.NodeProto]:
        """Those that the values need, in running order."""
        needed, nodes = set(values), []
        for node in reversed(self._nodes.values()):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1]
