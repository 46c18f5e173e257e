"""What is known of a model's values: each one's type and shape, with open sizes as variables, and the constants."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tc_onnx.graph.loops import Loop
from tc_onnx.graph.model import Array, Model, Node
from tc_onnx.graph.sizes import Extents, Sizes
from tc_onnx.lang.dtypes import BOOL, BY_NAME, FLOAT, INDEX, INT32, DType
from tc_onnx.lang.ir import Const, Expr, Var, const, index

DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in BY_NAME.values()}
INDEX_TYPES: dict[int, DType] = {
    onnx.TensorProto.INT64: INDEX,
    onnx.TensorProto.INT32: INDEX,
    onnx.TensorProto.BOOL: BOOL,
}
MOST_SIZES = 64  # elements of a tensor that is followed as expressions of sizes


@dataclass(frozen=True)
class Graph:
    model: Model
    nodes: list[Node]  # those that are still needed, in running order
    types: dict[str, onnx.TypeProto]  # where known; only an input's open dimensions have names
    constants: dict[str, onnx.TensorProto]
    variables: Sizes = field(default_factory=Sizes)
    shapes: dict[str, Extents] = field(default_factory=dict)  # where the rank is known
    arithmetic: dict[str, Array] = field(default_factory=dict)  # the tensors that are functions of open sizes
    opaque: set[Node] = field(default_factory=set)  # the nodes whose inputs' shapes do not settle what they do
    bodies: dict[Node, list[Node]] = field(default_factory=dict)  # the nodes that each call of a function stands for
    conditions: dict[Node, list[Expr]] = field(default_factory=dict)  # on sizes, without which a node's shapes are off
    loops: dict[Node, Loop] = field(default_factory=dict)  # those whose trip count and shapes are known
    obstacles: dict[Node, str] = field(default_factory=dict)  # why each other loop's are not
    stacks: dict[str, str] = field(default_factory=dict)  # for a sequence of equal pieces, the value that stacks them
    empty_sequences: dict[str, Node] = field(default_factory=dict)  # each with the node that makes it
    skipped: dict[Node, str] = field(default_factory=dict)  # those that the user wants left alone, with the reason

    def define(self, name: str, tensor: onnx.TensorProto) -> None:
        """Adds a constant."""
        self.constants[name] = tensor
        self.types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        self.shapes[name] = tuple(map(index, tensor.dims))

    def shape(self, name: str) -> Extents | None:
        return self.shapes.get(name)

    def element(self, name: str) -> int:
        """A tensor's element type."""
        return self.types[name].tensor_type.elem_type

    def numpy_type(self, name: str) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.element(name)))

    def may_wrap(self, name: str, value: Expr) -> bool:
        """Whether an element of a value that a loop computes from its iteration may outgrow the value's 32 bits."""
        if self.element(name) != onnx.TensorProto.INT32 or value.variables.issubset(self.variables.origins):
            return False
        low, high = self.variables.plausible_bounds(value)
        return value.dtype == INDEX and not INT32.limits[0] <= low <= high <= INT32.limits[1]

    def within(self, node: Node) -> Iterator[Node]:
        """The nodes in the body of a call or a loop, at any depth."""
        loop = self.loops.get(node)
        for inner in [*loop.nodes, *loop.epilogue] if loop else self.bodies.get(node, ()):
            yield from (inner, *self.within(inner))

    def read_within(self, node: Node) -> set[str]:
        """The values that a call's or a loop's body reads or gives."""
        nodes = list(self.within(node))
        names = {name for inner in nodes for name in inner.inputs}
        for loop in filter(None, map(self.loops.get, (node, *nodes))):
            names.update((value.following for value in loop.carried), (each.piece for each in loop.stacked))
        return names

    def sizes(self, name: str) -> tuple[int, ...] | None:
        """A value's shape, if all of it is numbers."""
        shape = self.shape(name)
        sizes = tuple(extent.value for extent in shape or () if isinstance(extent, Const))
        return sizes if shape is not None and len(sizes) == len(shape) else None

    def expressions(self, name: str) -> Array | None:
        """A small tensor of integers or bools as expressions, if it is a constant or a function of sizes."""
        if name not in self.constants:
            return self.arithmetic.get(name)
        tensor = self.constants[name]
        if tensor.data_type not in INDEX_TYPES or math.prod(tensor.dims) > MOST_SIZES:
            return None
        values = [const(value, INDEX_TYPES[tensor.data_type]) for value in self.array(name).flat]
        return expression_array(values, tensor.dims)

    def variables_of(self, name: str) -> frozenset[Var]:
        """Those in a value's shape, and in the value itself if it is arithmetic on sizes."""
        exprs = [*(self.shape(name) or ()), *(self.arithmetic[name].flat if name in self.arithmetic else ())]
        return frozenset().union(*(expr.variables for expr in exprs))

    def origins_of(self, node: Node) -> list[str]:
        """The values whose dimensions give the sizes that a node works with."""
        used = frozenset().union(*map(self.variables_of, (*node.inputs, *node.outputs)))
        found = {self.variables.origins[variable].value for variable in used}
        return sorted(found.difference(node.outputs))

    @property
    def significant_bits(self) -> int:
        """The precision of the coarsest float type that its nodes write, and at most that of `float`."""
        known = (self.types[name] for node in self.nodes for name in node.outputs if name in self.types)
        dtypes = {FLOAT, *(DTYPES.get(each.tensor_type.elem_type, FLOAT) for each in known)}
        return min(dtype.significant_bits for dtype in dtypes if dtype.is_float)

    def is_inner(self, name: str) -> bool:
        """Whether a value is in the body of a function or a loop, so that the model does not have it."""
        return name[: len(self.model.unused_prefix)] == self.model.unused_prefix

    def array(self, name: str) -> Array:
        return self.model.array(self.constants[name])

    def elements(self, name: str) -> int:
        """How many a value has, or 1 if that is not a known number."""
        return math.prod(self.sizes(name) or ())


def expression_array(values: Sequence[Expr], shape: Sequence[int]) -> Array:
    array = np.empty(len(values), object)
    array[:] = values
    return array.reshape(shape)
