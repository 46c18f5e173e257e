"""Products of matrices."""

from functools import partial

from tc_onnx.caffe2.builder import Value
from tc_onnx.caffe2.operator import Converter, Operator, require_rank
from tc_onnx.errors import InputError


def _fully_connected(op: Operator, *, has_units_first: bool) -> Value:
    """The features are all dimensions from `axis` on, and the weights become a matrix at `axis_w`."""
    graph, (x, weights, bias) = op.graph, op.inputs(3)
    axis, cut = op.axis("axis", 1, x.rank), op.axis("axis_w", 1, weights.rank)
    sides = [graph.number(*weights.shape[:cut]), graph.number(*weights.shape[cut:])]
    units, features = sides if has_units_first else sides[::-1]
    op.require_count(x.shape[axis:], features, "features")
    op.require_count(bias.shape, units, "biases")
    x = graph.reshaped(x, [*x.shape[:axis], features])
    weights, bias = graph.reshaped(weights, sides), graph.reshaped(bias, [units])
    if x.rank == 2:
        return graph.node("Gemm", x, weights, bias, transB=int(has_units_first))
    matrix = graph.transposed(weights, [1, 0]) if has_units_first else weights
    return graph.node("Add", graph.node("MatMul", x, matrix), bias)


def _batch_matmul(op: Operator) -> Value:
    """As in NumPy, except that two vectors give a vector of one element."""
    a, b = op.inputs(2)
    if not op.integer("broadcast", 0) and (a.rank != b.rank or a.rank < 2):
        raise InputError("without 'broadcast', its inputs must be stacks of matrices of one rank")
    product = _product(op, a, b)
    return product if product.rank else op.graph.reshaped(product, [1])


def _matmul(op: Operator) -> Value:
    for x in op.inputs(2):
        require_rank(x, "inputs", 2)
    return _product(op, *op.inputs(2))


def _product(op: Operator, a: Value, b: Value) -> Value:
    def oriented(x: Value, flag: str) -> Value:
        return op.graph.moved_axis(x, x.rank - 1, x.rank - 2) if op.integer(flag, 0) and x.rank > 1 else x

    return op.graph.node("MatMul", oriented(a, "trans_a"), oriented(b, "trans_b"))


CONVERTERS: dict[str, Converter] = {
    "BatchMatMul": _batch_matmul,
    "FC": partial(_fully_connected, has_units_first=True),
    "FCTransposed": partial(_fully_connected, has_units_first=False),
    "MatMul": _matmul,
}
