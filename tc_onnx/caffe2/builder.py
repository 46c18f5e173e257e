"""An ONNX graph that grows node by node, and knows each value's type and shape as it does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tc_onnx.errors import InputError
from tc_onnx.graph.model import Array
from tc_onnx.graph.pinning import format_shape, shape_of
from tc_onnx.nodes.protos import SMALL

Dimension = int | str  # an open one has a name, and those with one name are equal

_OPSET, _IR_VERSION = 18, 8
_DERIVED = "?"  # starts the name of an open dimension that is no input's


class NumbersNeeded(Exception):
    """An operator can be converted only once some of these dimensions of the inputs are pinned."""

    def __init__(self, dimensions: frozenset[str]) -> None:
        self.dimensions = dimensions


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[Dimension, ...]
    array: Array | None = None  # of a constant
    sizes: tuple[Dimension, ...] | None = None  # the elements of a vector of sizes, where they are known

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> onnx.TypeProto:
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)

    def __str__(self) -> str:
        return f"{self.dtype} {format_shape([d if isinstance(d, int) else '' for d in self.shape])}"


@dataclass(frozen=True)
class _OpenDimension:
    value: Value  # in whose shape it first appears
    axis: int
    sources: frozenset[str]  # the dimensions of the inputs that it may depend on


class Builder:
    def __init__(self, inputs: Sequence[Value], reserved: Collection[str]) -> None:
        """No new value gets a reserved name."""
        self.scope = ""  # what new values are named after
        self._inputs, self._reserved, self._numbers = inputs, reserved, count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._open = {
            dimension: _OpenDimension(value, axis, frozenset([dimension]))
            for value in inputs
            for axis, dimension in enumerate(value.shape)
            if isinstance(dimension, str)
        }

    def new_name(self) -> str:
        return next(name for number in self._numbers if (name := f"{self.scope}/{number}") not in self._reserved)

    def constant(self, content: Any, dtype: Any = None) -> Value:
        array, name = np.asarray(content, dtype), self.new_name()
        self._constants[name] = array
        are_sizes = array.ndim == 1 and array.dtype.kind == "i" and array.size <= SMALL
        return Value(name, array.dtype, array.shape, array, tuple(array.tolist()) if are_sizes else None)

    def node(self, kind: str, *inputs: Value, **attributes: Any) -> Value:
        return self.node_with_outputs(kind, 1, *inputs, **attributes)[0]

    def node_with_outputs(self, kind: str, outputs: int, *inputs: Value, **attributes: Any) -> list[Value]:
        """A standard node, whose results' types ONNX infers."""
        node = helper.make_node(kind, [x.name for x in inputs], [self.new_name() for _ in range(outputs)], **attributes)
        types = {x.name: x.type for x in inputs}
        data = {
            x.name: numpy_helper.from_array(x.array) for x in inputs if x.array is not None and x.array.size <= SMALL
        }
        schema, opsets = onnx.defs.get_schema(kind, _OPSET), [helper.make_opsetid("", _OPSET)]
        try:
            found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InputError(f"its inputs' types or shapes do not fit: {str(error).strip()}") from None
        dtypes = [helper.tensor_dtype_to_np_dtype(found[name].tensor_type.elem_type) for name in node.output]
        shapes = [shape_of(found[name]) or () for name in node.output]
        return self.add(node, inputs, zip(dtypes, shapes, strict=True))

    def shaped_node(
        self, kind: str, inputs: Sequence[Value], dtype: Any, shape: Sequence[Dimension], **attributes: Any
    ) -> Value:
        """A standard node, of whose result we know more than ONNX can infer."""
        node = helper.make_node(kind, [x.name for x in inputs], [self.new_name()], **attributes)
        return self.add(node, inputs, [(dtype, shape)])[0]

    def add(
        self, node: onnx.NodeProto, inputs: Sequence[Value], results: Iterable[tuple[Any, Sequence[Dimension]]]
    ) -> list[Value]:
        """Any node, with each result's type and shape. A dimension that is not known has an empty name."""
        node.name = node.output[0]
        self._nodes.append(node)
        return [self._result(name, *result, inputs) for name, result in zip(node.output, results, strict=True)]

    def elements(self, dimensions: Sequence[Dimension]) -> int | None:
        """Their product, for an operator that needs the number. None if it depends on data."""
        if sources := self._sources(dimensions):
            raise NumbersNeeded(sources)
        numbers = [d for d in dimensions if isinstance(d, int)]
        return math.prod(numbers) if len(numbers) == len(dimensions) else None

    def number(self, *dimensions: Dimension) -> int:
        if (product := self.elements(dimensions)) is None:
            raise InputError("it needs a size that depends on the data")
        return product

    def vector(self, sizes: Sequence[Dimension]) -> Value:
        """As int64. Open ones are read off a value's shape."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(sizes, np.int64)
        return replace(self.node("Concat", *map(self._size, sizes), axis=0), sizes=tuple(sizes))

    def cast(self, x: Value, dtype: Any) -> Value:
        if x.dtype == dtype:
            return x
        result = self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return replace(result, sizes=x.sizes) if result.dtype in (np.int32, np.int64) else result

    def transposed(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == list(range(x.rank)):
            return x
        return self.node("Transpose", x, perm=order) if x.array is None else self.constant(x.array.transpose(order))

    def moved_axis(self, x: Value, source: int, destination: int) -> Value:
        order = [axis for axis in range(x.rank) if axis != source]
        order.insert(destination, source)
        return self.transposed(x, order)

    def reshaped(self, x: Value, wanted: Sequence[Dimension]) -> Value:
        """One of the wanted dimensions may be -1."""
        missing = _missing_dimension(x.shape, wanted)
        shape = tuple(missing if d == -1 else d for d in wanted)
        if shape == x.shape:
            return x
        if x.array is not None and all(isinstance(d, int) for d in shape):
            return self.constant(x.array.reshape(list(map(int, shape))))
        # For ONNX a 0 copies a dimension, which keeps most shapes constant.
        copies = [isinstance(d, str) and x.shape[axis : axis + 1] == (d,) for axis, d in enumerate(shape)]
        spelled = [0 if is_copy else d for is_copy, d in zip(copies, wanted, strict=True)]
        return self.shaped_node("Reshape", [x, self.vector(spelled)], x.dtype, shape)

    def model(self, outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """With the outputs under those names, and without what they do not need."""
        computed = {name for node in self._nodes for name in node.output}
        names = {value.name: name for name, value in outputs.items() if value.name in computed}
        copies = [(value.name, name) for name, value in outputs.items() if names.get(value.name, value.name) != name]
        nodes = [*self._nodes, *(helper.make_node("Identity", [source], [name]) for source, name in copies)]
        needed, kept = set(outputs), []
        for node in reversed(nodes):
            for values in (node.input, node.output):
                values[:] = [names.get(name, name) for name in values]
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                kept.append(node)
        graph = helper.make_graph(
            kept[::-1],
            "caffe2",
            [_declaration(value.name, value) for value in self._inputs],
            [_declaration(name, value) for name, value in outputs.items()],
            [numpy_helper.from_array(array, name) for name, array in self._constants.items() if name in needed],
        )
        versions = {"": _OPSET} | {node.domain: 1 for node in kept if node.domain}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets, producer_name="tc-onnx")

    def _result(self, name: str, dtype: Any, shape: Sequence[Dimension], inputs: Sequence[Value]) -> Value:
        """Names its new dimensions. They may depend on any of the inputs' that it does not hand on as they are."""
        is_new = [isinstance(d, str) and d not in self._open for d in shape]
        own = tuple(f"{_DERIVED}{next(self._numbers)}" if new else d for new, d in zip(is_new, shape, strict=True))
        value = Value(name, np.dtype(dtype), own)
        sources = self._sources(d for x in inputs for d in x.shape if d not in own)
        self._open |= {str(d): _OpenDimension(value, axis, sources) for axis, d in enumerate(own) if is_new[axis]}
        return value

    def _sources(self, dimensions: Iterable[Dimension]) -> frozenset[str]:
        return frozenset(source for d in dimensions if isinstance(d, str) for source in self._open[d].sources)

    def _size(self, size: Dimension) -> Value:
        if isinstance(size, int):
            return self.constant([size], np.int64)
        origin = self._open[size]
        return self.node("Shape", origin.value, start=origin.axis, end=origin.axis + 1)


def _missing_dimension(old: Sequence[Dimension], new: Sequence[Dimension]) -> Dimension:
    """What -1 stands for among the new ones, or an empty name if that cannot be told."""
    old_open, new_open = (Counter(d for d in shape if isinstance(d, str)) for shape in (old, new))
    old_count, new_count = (math.prod(d for d in shape if isinstance(d, int) and d != -1) for shape in (old, new))
    if old_open != new_open:
        extra = list((old_open - new_open).elements())
        return extra[0] if len(extra) == 1 and new_open <= old_open and old_count == new_count else ""
    fits = new_count > 0 and old_count % new_count == 0 if -1 in new else old_count == new_count
    if not fits:
        raise InputError(f"the shape {format_shape(new)} does not fit the elements of {format_shape(old)}")
    return old_count // max(new_count, 1)


def _declaration(name: str, value: Value) -> onnx.ValueInfoProto:
    shape = [None if isinstance(d, str) and d.startswith(_DERIVED) else d for d in value.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
