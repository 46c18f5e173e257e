"""The shapes of operators' outputs as expressions of sizes, where ONNX's own inference would lose track of them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

from tc_onnx.graph.open_node import OpenNode, Unknown
from tc_onnx.graph.sizes import quotient
from tc_onnx.lang.algebra import product
from tc_onnx.lang.ir import Const, Expr, call, index, select

Shape = Sequence[Expr | None]  # None where an extent cannot be told
Rule = Callable[[OpenNode], Shape | None]  # for the first output; None leaves it to ONNX

_BEYOND_ANY_SIZE = (1 << 31) - 1


def broadcast(node: OpenNode, shapes: Sequence[Sequence[Expr]]) -> Shape:
    """Two extents that may differ could broadcast either way, so the result is then known only if one is a number."""
    result = []
    for extents in zip_longest(*(shape[::-1] for shape in shapes), fillvalue=index(1)):
        first, *others = [*dict.fromkeys(extent for extent in extents if extent is not index(1))] or [index(1)]
        for other in others:
            node.sizes.require_broadcast(first, other)
            node.is_opaque = True
        numbers = (extent for extent in (first, *others) if isinstance(extent, Const))
        result.append(next(numbers, None if others else first))
    return result[::-1]


def _elementwise(node: OpenNode) -> Shape:
    return broadcast(node, node.shapes)


def _reshape(node: OpenNode) -> Shape:
    source, wanted = node.shape(), node.extents("shape")
    if any(node.lowest(extent) < 0 for extent in wanted if extent is not index(-1)):
        raise Unknown
    copies = not node.attribute("allowzero")
    wanted = [source[axis] if copies and extent is index(0) else extent for axis, extent in enumerate(wanted)]
    missing = quotient(source, [extent for extent in wanted if extent is not index(-1)])
    # Unless the counts surely agree, only ONNX Runtime can tell whether the node runs.
    node.is_opaque = missing is None or (index(-1) not in wanted and missing is not index(1))
    return [missing if extent is index(-1) else extent for extent in wanted]


def _flatten(node: OpenNode) -> Shape:
    shape, axis = node.shape(), node.attribute("axis")
    return [product(shape[:axis]), product(shape[axis:])]


def _squeeze(node: OpenNode) -> None:
    for extent in (node.shape()[axis] for axis in node.numbers("axes")):
        node.sizes.require_equal(extent, index(1))
        node.is_opaque |= extent is not index(1)


def _split(node: OpenNode) -> None:
    if parts := node.numbers("split", []):
        _same(node, [node.shape()[node.attribute("axis")], index(sum(parts))])


def _concat(node: OpenNode) -> Shape:
    axis = node.attribute("axis") % len(node.shape())
    return [
        sum(extents, index(0)) if n == axis else _same(node, extents)
        for n, extents in enumerate(zip(*node.shapes, strict=True))
    ]


def _slice(node: OpenNode) -> Shape:
    shape: list[Expr | None] = list(node.shape())
    axes = node.numbers("axes", range(node.length("starts")))
    try:
        bounds = zip(node.extents("starts"), node.extents("ends"), node.numbers("steps", [1] * len(axes)), strict=True)
        lengths = [_slice_length(node, node.shape()[axis], *each) for axis, each in zip(axes, bounds, strict=True)]
    except Unknown:
        lengths = []
    for axis, length in zip_longest(axes, lengths):
        shape[axis] = length
    return shape


def _slice_length(node: OpenNode, size: Expr, start: Expr, end: Expr, step: int) -> Expr:
    def counted_from_0(bound: Expr) -> Expr:
        if isinstance(bound, Const) and abs(bound.value) >= _BEYOND_ANY_SIZE:
            return size if bound.value > 0 else index(-1)
        return bound if node.lowest(bound) >= 0 else select(bound < 0, bound + size, bound)

    if not 0 < abs(step) < _BEYOND_ANY_SIZE or (step < 0 and node.lowest(end) >= _BEYOND_ANY_SIZE):
        raise Unknown  # ONNX Runtime takes such an end for the other one
    start, end = call("max", counted_from_0(start), 0), counted_from_0(end)
    span = call("min", end, size) - start if step > 0 else call("min", start, size - 1) - call("max", end, -1)
    return _steps(span, abs(step))


def _range(node: OpenNode) -> Shape:
    [start], [limit], [delta] = node.extents("start"), node.extents("limit"), node.numbers("delta")
    return [_steps(limit - start if delta > 0 else start - limit, abs(delta)) if delta else None]


def _pad(node: OpenNode) -> Shape:
    shape, pads = list(node.shape()), node.extents("pads")
    axes = node.numbers("axes", range(len(shape)))
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        shape[axis] += before + after
    return shape


def _tile(node: OpenNode) -> Shape:
    return [extent * times for extent, times in zip(node.shape(), node.extents("repeats"), strict=True)]


def _matmul(node: OpenNode) -> Shape:
    a, b = node.shapes
    _same(node, [a[-1], b[-2:][0]])
    return [*broadcast(node, [a[:-2], b[:-2]]), *a[-2:-1], *b[1:][-1:]]


def _gemm(node: OpenNode) -> None:
    _same(node, [node.shape(0)[not node.attribute("transA")], node.shape(1)[bool(node.attribute("transB"))]])


def _conv(node: OpenNode) -> Shape:
    x, weights = node.shape(0), node.shape(1)
    _same(node, [x[1], node.sizes.simplify(weights[1] * node.attribute("group"))])
    return [x[0], weights[0], *_places(node, weights[2:])]


def _pool(node: OpenNode) -> Shape:
    return [*node.shape()[:2], *_places(node, list(map(index, node.attribute("kernel_shape"))))]


def _places(node: OpenNode, taps: Sequence[Expr]) -> Shape:
    """How often a window fits along each dimension. With `ceil_mode` the last one must still begin on the data."""
    places = []
    for size, stride, reach, before, after in _slides(node, taps):
        room = size + before + after - reach
        if node.attribute("auto_pad").startswith("SAME"):
            places.append((size + (stride - 1)) // stride)
        elif node.attribute("ceil_mode"):
            places.append(call("min", room + (stride - 1), size + before - 1) // stride + 1)
        elif node.proto.op_type == "Conv":
            places.append(room // stride + 1)
        else:  # ONNX Runtime rounds towards zero, so a pool has one window even where that does not quite fit
            places.append(call("max", room, call("min", room + (stride - 1), 0)) // stride + 1)
    return places


def _conv_transpose(node: OpenNode) -> Shape:
    x, weights, groups = node.shape(0), node.shape(1), node.attribute("group")
    _same(node, [x[1], weights[0]])
    if wanted := node.attribute("output_shape"):
        return [x[0], weights[1] * groups, *map(index, wanted[2 - len(x) :])]
    slides = zip(_slides(node, weights[2:]), node.attribute("output_padding") or [0] * len(x[2:]), strict=True)
    places = [
        (size - 1) * stride + reach + extra - before - after for (size, stride, reach, before, after), extra in slides
    ]
    if node.attribute("auto_pad").startswith("SAME"):  # ONNX Runtime cuts down to that size, but never pads up to it
        strides = node.attribute("strides") or [1] * len(places)
        places = [call("min", place, size * stride) for place, size, stride in zip(places, x[2:], strides, strict=True)]
    return [x[0], weights[1] * groups, *places]


def _slides(node: OpenNode, taps: Sequence[Expr]) -> list[tuple[Expr, int, Expr, int, int]]:
    """For each dimension its size, the stride, the window's reach, and the padding before and after."""
    rank = len(taps)
    strides, dilations = (node.attribute(name) or [1] * rank for name in ("strides", "dilations"))
    pads = (node.attribute("auto_pad") == "NOTSET" and node.attribute("pads")) or [0] * (2 * rank)
    reaches = [(count - 1) * dilation + 1 for count, dilation in zip(taps, dilations, strict=True)]
    return list(zip(node.shape()[2:], strides, reaches, pads[:rank], pads[rank:], strict=True))


def _blocks(node: OpenNode, *, spreads: bool) -> Shape:
    (batch, channels, *places), side = node.shape(), index(node.attribute("blocksize"))
    if spreads:
        return [batch, quotient([channels], [side, side]), *(place * side for place in places)]
    return [batch, channels * side * side, *(quotient([place], [side]) for place in places)]


def _resize(node: OpenNode) -> Shape:
    shape: list[Expr | None] = list(node.shape())
    axes = node.attribute("axes") or range(len(shape))
    if node.attribute("keep_aspect_ratio_policy") not in (None, "stretch"):
        raise Unknown
    if node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unknown
    extents: Sequence[Expr | None] = node.extents("sizes", [])
    if not extents:  # a fractional scale rounds in float
        scales = zip(axes, node.floats("scales"), strict=True)
        extents = [node.shape()[axis] * int(scale) if scale.is_integer() else None for axis, scale in scales]
    for axis, extent in zip(axes, extents, strict=True):
        shape[axis] = extent
    return shape


def _same(node: OpenNode, extents: Sequence[Expr]) -> Expr:
    """The operator fails unless they are all equal."""
    for extent in extents:
        node.sizes.require_equal(extents[0], extent)
        node.is_opaque |= extent is not extents[0]
    return min(extents, key=lambda extent: len(extent.variables))


def _steps(span: Expr, step: int) -> Expr:
    return call("max", (span + (step - 1)) // step, 0)


_BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual
    Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"""

RULES: dict[str, Rule] = dict.fromkeys(_BROADCASTING.split(), _elementwise) | {
    "AveragePool": _pool,
    "Concat": _concat,
    "ConstantOfShape": lambda node: node.extents("input"),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": partial(_blocks, spreads=True),
    "Expand": lambda node: broadcast(node, [node.shape(), node.extents("shape")]),
    "Flatten": _flatten,
    "Gemm": _gemm,
    "LpPool": _pool,
    "MatMul": _matmul,
    "MaxPool": _pool,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "SpaceToDepth": partial(_blocks, spreads=False),
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
}
