"""The values of small integer tensors that a model computes from its sizes, as arrays of expressions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np
import onnx

from tc_onnx.graph.model import Array
from tc_onnx.graph.open_node import OpenNode
from tc_onnx.graph.sizes import quotient
from tc_onnx.lang.algebra import product
from tc_onnx.lang.dtypes import BOOL, INDEX, DType
from tc_onnx.lang.ir import Const, Expr, call, cast, select

# The operators that only rearrange their first input, or for Concat all of them.
MOVES = {
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
}

INDEX_TYPES: dict[int, DType] = {
    onnx.TensorProto.INT64: INDEX,
    onnx.TensorProto.INT32: INDEX,
    onnx.TensorProto.BOOL: BOOL,
}
_CALLS = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Neg": "neg", "Min": "min", "Max": "max", "Not": "not", "And": "and",
    "Or": "or", "Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge",
}  # fmt: skip


def expressions(values: Sequence[Expr], shape: Sequence[int]) -> Array:
    array = np.empty(len(values), object)
    array[:] = values
    return array.reshape(shape)


def computed(node: OpenNode) -> Array | None:
    """The node's result, if it is arithmetic on sizes."""
    op, inputs = node.proto.op_type, [node.graph.expressions(name) for name in node.proto.input if name]
    if op == "Shape":
        extents = node.shape()[node.attribute("start") : node.attribute("end")]
        return expressions(extents, [-1] if extents else [0])
    if op == "Size":
        return expressions([product(node.shape())], [])
    known = [array for array in inputs if array is not None]
    if len(known) < len(inputs):
        return None
    if op == "ReduceProd" and known[0].ndim == 1 and not node.attribute("noop_with_empty_axes"):
        return expressions([product(known[0].tolist())], [1] * node.attribute("keepdims"))
    if (function := _function(node)) is None:
        return None
    points = np.broadcast(*known)
    values = [function(*point) for point in points]
    if op in ("Add", "Mul") and all(node.lowest(x) >= 0 for array in known for x in array.flat if x.dtype == INDEX):
        values = [value and node.sizes.extent(value) for value in values]
    results = [node.sizes.simplify(value) for value in values if value is not None]
    return expressions(results, points.shape) if len(results) == len(values) else None


def _function(node: OpenNode) -> Callable[..., Expr | None] | None:
    op = node.proto.op_type
    if op in ("Min", "Max"):
        return lambda *operands: reduce(partial(call, _CALLS[op]), operands)
    if op in _CALLS:
        return partial(call, _CALLS[op])
    if op == "Cast" and (dtype := INDEX_TYPES.get(node.attribute("to"))):
        return lambda value: cast(value, dtype)
    if op in ("Div", "Mod"):
        return partial(_divide, node, op.lower())
    return select if op == "Where" else None


def _divide(node: OpenNode, op: str, dividend: Expr, divisor: Expr) -> Expr | None:
    """Only where it cannot fail, and where rounding down is the same as rounding towards zero."""
    if node.lowest(dividend) < 0 or node.lowest(divisor) < 1:
        return None
    if isinstance(divisor, Const):
        return call(op, dividend, divisor)
    return quotient([dividend], [divisor]) if op == "div" else None
