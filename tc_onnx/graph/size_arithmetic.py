"""The values of small integer tensors that a model computes from its sizes, as arrays of expressions."""

from collections import ChainMap
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from onnx import numpy_helper

from tc_onnx.graph.constants import Evaluator
from tc_onnx.graph.model import Array, Node
from tc_onnx.graph.node_view import NodeView, Unknown
from tc_onnx.graph.sizes import Sizes, quotient
from tc_onnx.graph.tables import INDEX_TYPES, MOST_SIZES, Graph, expression_array
from tc_onnx.lang.algebra import product
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, call, cast, select

# The operators that only rearrange their first input, or for Concat all of them.
_MOVES = {
    "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose",
    "Unsqueeze",
}  # fmt: skip
_CALLS = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Neg": "neg", "Min": "min", "Max": "max", "Not": "not", "And": "and",
    "Or": "or", "Equal": "eq", "Less": "lt", "LessOrEqual": "le", "Greater": "gt", "GreaterOrEqual": "ge",
}  # fmt: skip


def follow_sizes(node: Node, graph: Graph, evaluator: Evaluator) -> list[Array] | None:
    """Notes the node's results if they are functions of sizes. Returns them if they turn out to be constant."""
    op = node.proto.op_type
    is_of_sizes = op in ("Shape", "Size") or any(name in graph.arithmetic for name in node.inputs)
    if not is_of_sizes or not all(name in graph.types and graph.elements(name) <= MOST_SIZES for name in node.outputs):
        return None
    try:
        arrays = _moved(node, graph, evaluator) if op in _MOVES else [_computed(NodeView(node, graph))]
    except Unknown:
        return None
    if any(array.size > MOST_SIZES for array in arrays):
        return None
    if any(graph.may_wrap(node.outputs[0], value) for array in arrays for value in array.flat):
        return None
    if any(value.variables for array in arrays for value in array.flat):
        graph.arithmetic.update(zip(node.outputs, arrays, strict=True))
        return None
    dtypes = map(graph.numpy_type, node.outputs)
    return [np.reshape([v.value for v in a.flat], a.shape).astype(t) for a, t in zip(arrays, dtypes, strict=True)]


def _moved(node: Node, graph: Graph, evaluator: Evaluator) -> list[Array]:
    """ONNX Runtime rearranges tags that stand for the expressions."""
    moved, tags = node.inputs if node.proto.op_type == "Concat" else node.inputs[:1], {}
    values: list[Expr] = []
    for name in node.inputs:
        if name in moved and (array := graph.expressions(name)) is not None:
            tags[name] = numpy_helper.from_array(np.arange(array.size).reshape(array.shape) + len(values))
            values += array.flat
        elif name in moved or name not in graph.constants:
            raise Unknown
    if node.proto.op_type != "Concat" and moved[0] in node.proto.input[1:]:
        raise Unknown  # its tags would be taken for indices or a shape
    results = evaluator.run(node, ChainMap(tags, graph.constants))
    return [expression_array([values[tag] for tag in result.flat], result.shape) for result in results]


def _computed(node: NodeView) -> Array:
    op, sizes = node.op_type, node.graph.variables
    if op == "Shape":
        extents = node.shape()[node.attribute("start") : node.attribute("end")]
        return expression_array(extents, [len(extents)])
    if op == "Size":
        return expression_array([product(node.shape())], [])
    inputs = [node.graph.expressions(name) for name in node.node.proto.input if name]
    if len(known := [array for array in inputs if array is not None]) < len(inputs):
        raise Unknown
    if op == "ReduceProd" and known[0].ndim == 1 and not node.attribute("noop_with_empty_axes"):
        return expression_array([product(known[0].tolist())], [1] * node.attribute("keepdims"))
    function, points = _function(node), np.broadcast(*known)
    operands = [x for array in known for x in array.flat if x.dtype == INDEX]
    is_extent = op in ("Add", "Mul") and all(sizes.lowest(x) >= 0 for x in operands)
    tidy = sizes.extent if is_extent else sizes.simplify
    return expression_array([tidy(function(*point)) for point in points], points.shape)


def _function(node: NodeView) -> Callable[..., Expr]:
    op = node.op_type
    if op in ("Min", "Max"):
        return lambda *operands: reduce(partial(call, _CALLS[op]), operands)
    if op in _CALLS:
        return partial(call, _CALLS[op])
    if op == "Cast" and (dtype := INDEX_TYPES.get(node.attribute("to"))):
        return lambda value: cast(value, dtype)
    if op in ("Div", "Mod"):
        return partial(_divide, node.graph.variables, op.lower())
    if op == "Where":
        return select
    raise Unknown


def _divide(sizes: Sizes, op: str, dividend: Expr, divisor: Expr) -> Expr:
    """Only where it cannot fail, and where rounding down is the same as rounding towards zero."""
    if sizes.lowest(dividend) < 0 or sizes.lowest(divisor) < 1:
        raise Unknown
    if isinstance(divisor, Const):
        return call(op, dividend, divisor)
    if op != "div" or (exact := quotient([dividend], [divisor])) is None:
        raise Unknown
    return exact
