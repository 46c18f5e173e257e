"""Operators that only rearrange elements."""

from collections.abc import Sequence

import numpy as np

from tc_onnx.caffe2.builder import Dimension, Value
from tc_onnx.caffe2.operator import Converter, Operator, require_integers, require_rank
from tc_onnx.errors import InputError


def _joint(op: Operator) -> tuple[int, bool]:
    """The default axis of a Concat or a Split, and whether the parts lack it. `add_axis` counts only with `axis`."""
    return (1 if op.order == "NCHW" else 3), bool(op.integer("add_axis", 0)) and op.has("axis")


def _concat(op: Operator) -> tuple[Value, Value]:
    """The second output holds the parts' lengths."""
    graph, parts, (default, stacks) = op.graph, op.inputs(), _joint(op)
    axis = op.axis("axis", default, parts[0].rank + stacks)
    if stacks:
        parts = [graph.node("Unsqueeze", part, graph.vector([axis])) for part in parts]
    joined = graph.node("Concat", *parts, axis=axis)
    return joined, graph.cast(graph.vector([part.shape[axis] for part in parts]), np.int32)


def _split(op: Operator) -> list[Value]:
    graph, (x, *_), (default, unstacks) = op.graph, op.inputs(1, 2), _joint(op)
    axis = op.axis("axis", default, x.rank)
    lengths = _split_lengths(op, x.shape[axis])
    if len(lengths) != op.output_count or any(isinstance(length, int) and length < 0 for length in lengths):
        raise InputError("it needs one length for each output, and none negative")
    numbers = [1] * len(lengths) if unstacks else list(map(graph.number, lengths))
    op.require_count([x.shape[axis]], sum(numbers), "elements along its axis")
    parts = graph.node_with_outputs("Split", len(numbers), x, graph.vector(numbers), axis=axis)
    return [graph.node("Squeeze", part, graph.vector([axis])) for part in parts] if unstacks else parts


def _split_lengths(op: Operator, whole: Dimension) -> Sequence[Dimension]:
    _, *given = op.inputs(1, 2)
    if not given:
        return op.integers("split") or [op.graph.number(whole) // max(op.output_count, 1)] * op.output_count
    if given[0].sizes is None:
        raise InputError("its lengths must be a constant, or come from a Concat")
    return given[0].sizes


def _reshape(op: Operator) -> tuple[Value, Value]:
    """The second output is the old shape, in the new one's type."""
    graph, (x, *given) = op.graph, op.inputs(1, 2)
    if not given and not op.has("shape"):
        raise InputError("it lacks the argument 'shape'")
    shape = given[0] if given else graph.vector(op.integers("shape"))
    require_integers(shape, "shape")
    require_rank(shape, "shape", 1)
    old_shape = graph.cast(graph.vector(x.shape), shape.dtype)
    if shape.sizes is None:
        unknown = [""] * graph.number(*shape.shape)
        return graph.shaped_node("Reshape", [x, graph.cast(shape, np.int64)], x.dtype, unknown), old_shape
    is_below = any(isinstance(size, int) and size < -1 for size in shape.sizes)
    if is_below or shape.sizes.count(-1) > 1 or 0 in shape.sizes[x.rank :]:
        raise InputError("its shape may hold sizes, one -1, and 0 for a dimension of its input")
    return graph.reshaped(x, [size or x.shape[axis] for axis, size in enumerate(shape.sizes)]), old_shape


def _flatten(op: Operator) -> Value:
    x, axis = op.input(), op.integer("axis", 1)
    if not 0 <= axis <= x.rank:
        raise InputError(f"its argument 'axis' is {axis}, which is out of range")
    return op.graph.node("Flatten", x, axis=axis)


def _with_dims(kind: str, op: Operator) -> Value:
    if not (dims := sorted(set(op.integers("dims")))) or dims[0] < 0:
        raise InputError("its argument 'dims' must list axes, counted from 0")
    return op.graph.node(kind, op.input(), op.graph.vector(dims))


def _transpose(op: Operator) -> Value:
    x = op.input()
    order = op.integers("axes") or list(reversed(range(x.rank)))
    if sorted(order) != list(range(x.rank)):
        raise InputError("its 'axes' are no permutation of its input's")
    return op.graph.transposed(x, order)


def _switch_order(op: Operator, *, to_channels_first: bool) -> Value:
    x = op.input()
    require_rank(x, "input", 3, 4, 5)
    return op.graph.moved_axis(x, x.rank - 1, 1) if to_channels_first else op.graph.moved_axis(x, 1, x.rank - 1)


def _channel_shuffle(op: Operator) -> Value:
    op.ignore("kernel")  # which it once needed, as a relative of Conv
    graph, x, groups = op.graph, op.input(), op.integer("group", 1)
    axis = op.channel_axis(x)
    channels = graph.number(x.shape[axis])
    if groups < 1 or channels % groups:
        raise InputError(f"its {channels} channels do not make {groups} groups")
    grouped = graph.reshaped(x, [*x.shape[:axis], groups, channels // groups, *x.shape[axis + 1 :]])
    return graph.reshaped(graph.moved_axis(grouped, axis, axis + 1), x.shape)


CONVERTERS: dict[str, Converter] = {
    "ChannelShuffle": _channel_shuffle,
    "Concat": _concat,
    "DepthConcat": _concat,
    "DepthSplit": _split,
    "ExpandDims": lambda op: _with_dims("Unsqueeze", op),
    "Flatten": _flatten,
    "FlattenToVec": lambda op: op.graph.reshaped(op.input(), [-1]),
    "NCHW2NHWC": lambda op: _switch_order(op, to_channels_first=False),
    "NHWC2NCHW": lambda op: _switch_order(op, to_channels_first=True),
    "Reshape": _reshape,
    "Split": _split,
    "Squeeze": lambda op: _with_dims("Squeeze", op),
    "Transpose": _transpose,
}
