"""Operators that normalise."""

from functools import partial, reduce

from tc_onnx.caffe2.builder import Builder, Value
from tc_onnx.caffe2.operator import Converter, Operator, require_rank
from tc_onnx.errors import InputError


def _spatial_bn(op: Operator) -> Value:
    op.require_test_mode()
    op.ignore("momentum", "num_batches", "spatial")
    x, *statistics = op.inputs(5)
    x, channels = op.channels_first(x), op.graph.number(*statistics[0].shape)
    op.require_count([x.shape[1]], channels, "channels")
    vectors = [op.graph.reshaped(each, [channels]) for each in statistics]
    return op.in_own_order(op.graph.node("BatchNormalization", x, *vectors, epsilon=op.real("epsilon", 1e-5)))


def _lrn(op: Operator) -> tuple[Value, Value]:
    """The second output is the base of the divisor. Unlike ONNX's, `alpha` and `beta` default to 0."""
    require_rank(op.input(), "input", 4)
    graph, x, size = op.graph, op.channels_first(op.input()), op.integer("size", 0)
    alpha, beta, bias = op.real("alpha", 0), op.real("beta", 0), op.real("bias", 1)
    if size < 1 or size % 2 == 0:
        raise InputError("its 'size' must be odd and positive")
    squares = _sums_of_neighbours(graph, graph.node("Mul", x, x), size)
    scaled = graph.node("Mul", squares, graph.constant(alpha / size, x.dtype))
    base = graph.node("Add", scaled, graph.constant(bias, x.dtype))
    if alpha > 0 and beta > 0:  # ONNX Runtime takes no others
        y = graph.node("LRN", x, size=size, alpha=alpha, beta=beta, bias=bias)
    else:
        y = graph.node("Mul", x, graph.node("Pow", base, graph.constant(-beta, x.dtype)))
    return op.in_own_order(y), op.in_own_order(base)


def _sums_of_neighbours(graph: Builder, x: Value, size: int) -> Value:
    """Over a window of channels."""
    channels, axes = graph.number(x.shape[1]), graph.vector([1])
    reach = min(size // 2, channels)
    padded = graph.node("Pad", x, graph.vector([0, reach, 0, 0] * 2))
    shifts = (
        graph.shaped_node("Slice", [padded, graph.vector([n]), graph.vector([n + channels]), axes], x.dtype, x.shape)
        for n in range(2 * reach + 1)
    )
    return reduce(partial(graph.node, "Add"), shifts)


def _softmax(op: Operator) -> Value:
    """Over all dimensions from the axis on."""
    x = op.input()
    axis = op.axis("axis", 1, x.rank)
    rows = x if axis == x.rank - 1 else op.graph.node("Flatten", x, axis=axis)  # a -1 would fail on an empty batch
    return op.graph.reshaped(op.graph.node("Softmax", rows, axis=-1), x.shape)


CONVERTERS: dict[str, Converter] = {"LRN": _lrn, "Softmax": _softmax, "SpatialBN": _spatial_bn}
