"""The shapes of operators' outputs as expressions of sizes, where ONNX's own inference would lose track of them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import NodeView, Unknown
from tc_onnx.graph.sizes import Extents, Origin, quotient, stretches
from tc_onnx.graph.slides import Slide, slides
from tc_onnx.graph.tables import INDEX_TYPES, Graph
from tc_onnx.lang.algebra import product
from tc_onnx.lang.ir import Const, Expr, call, index, number, select

Shape = Sequence[Expr | None]  # None where an extent cannot be told
Rule = Callable[["OpenNode"], Shape | None]  # for the first output; None leaves it to ONNX

_BEYOND_ANY_SIZE = (1 << 31) - 1


class OpenNode(NodeView):
    """What a rule sees of its node, and what it finds besides a shape."""

    def __init__(self, node: Node, graph: Graph) -> None:
        super().__init__(node, graph)
        self.sizes = graph.variables
        self.is_opaque = False  # whether the shapes alone fail to show that it runs, and how
        self.conditions: list[Expr] = []  # on sizes, which a run must meet for the shape to be right

    @property
    def shapes(self) -> list[Extents]:
        return [self.shape(position) for position, name in enumerate(self.node.proto.input) if name]


def _broadcast(node: OpenNode, shapes: Sequence[Sequence[Expr]]) -> Shape:
    columns = [*zip_longest(*(shape[::-1] for shape in shapes), fillvalue=index(1))][::-1]
    return [_broadcast_extent(node, axis, extents) for axis, extents in enumerate(columns)]


def _broadcast_extent(node: OpenNode, axis: int, extents: Sequence[Expr]) -> Expr | None:
    """Extents that may differ could broadcast either way, so it must be known which of them the result is."""
    first, *others = candidates = [*dict.fromkeys(e for e in extents if e is not index(1))] or [index(1)]
    if not others:
        return first
    for other in others:
        node.sizes.require_broadcast(first, other)
    result = node.sizes.broadcast(candidates, Origin(node.node.outputs[0], axis))
    if result not in candidates:
        return None
    node.conditions += [stretches(extent, result) for extent in candidates if extent is not result]
    return result


def _elementwise(node: OpenNode) -> Shape:
    return _broadcast(node, node.shapes)


def _reshape(node: OpenNode) -> Shape:
    source, wanted = node.shape(), node.expressions("shape")
    if any(node.sizes.lowest(extent) < 0 for extent in wanted if extent is not index(-1)):
        raise Unknown
    if not node.attribute("allowzero"):
        for axis, (old, new) in enumerate(zip(source, wanted, strict=False)):
            if new is index(0):
                wanted[axis] = old
            elif new.variables and new is not old and node.sizes.lowest(new) < 1:  # a computed 0 would copy, too
                node.conditions.append(node.sizes.simplify(call("or", new >= 1, call("eq", old, 0))))
    missing = quotient(source, [extent for extent in wanted if extent is not index(-1)])
    # Unless the counts surely agree, only ONNX Runtime can tell whether the node runs.
    node.is_opaque = missing is None or (index(-1) not in wanted and missing is not index(1))
    return [missing if extent is index(-1) else extent for extent in wanted]


def _flatten(node: OpenNode) -> Shape:
    shape, axis = node.shape(), node.attribute("axis")
    return [product(shape[:axis]), product(shape[axis:])]


def _squeeze(node: OpenNode) -> Shape:
    shape = node.shape()
    if not (axes := [axis % len(shape) for axis in node.numbers("axes")]):
        if any(extent.variables and node.sizes.lowest(extent) <= 1 for extent in shape):
            raise Unknown  # even the rank depends on the sizes
        return [extent for extent in shape if extent is not index(1)]
    for axis in axes:
        _same(node, [shape[axis], index(1)])
    return [extent for axis, extent in enumerate(shape) if axis not in axes]


def _split(node: OpenNode) -> None:
    if parts := node.numbers("split"):
        _same(node, [node.shape()[node.attribute("axis")], index(sum(parts))])


def _concat(node: OpenNode) -> Shape:
    axis = node.attribute("axis") % len(node.shape())
    return [
        sum(extents, index(0)) if n == axis else _same(node, extents)
        for n, extents in enumerate(zip(*node.shapes, strict=True))
    ]


def _slice(node: OpenNode) -> Shape:
    shape: list[Expr | None] = list(node.shape())
    axes = node.numbers("axes") or range(node.length("starts"))
    try:
        steps = node.numbers("steps") or [1] * len(axes)
        bounds = zip(node.expressions("starts"), node.expressions("ends"), steps, strict=True)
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
        return bound if node.sizes.lowest(bound) >= 0 else select(bound < 0, bound + size, bound)

    if not 0 < abs(step) < _BEYOND_ANY_SIZE or (step < 0 and node.sizes.lowest(end) >= _BEYOND_ANY_SIZE):
        raise Unknown  # ONNX Runtime takes such an end for the other one
    start, end = call("max", counted_from_0(start), 0), counted_from_0(end)
    span = call("min", end, size) - start if step > 0 else call("min", start, size - 1) - call("max", end, -1)
    return _steps(span, abs(step))


def _range(node: OpenNode) -> Shape:
    if node.graph.element(node.node.inputs[0]) not in INDEX_TYPES:
        raise Unknown
    [start], [limit], [delta] = node.expressions("start"), node.expressions("limit"), node.numbers("delta")
    return [_steps(limit - start if delta > 0 else start - limit, abs(delta)) if delta else None]


def _pad(node: OpenNode) -> Shape:
    shape, pads = list(node.shape()), node.expressions("pads")
    axes = node.numbers("axes") or range(len(shape))
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        shape[axis] += before + after
    return shape


def _tile(node: OpenNode) -> Shape:
    return [extent * times for extent, times in zip(node.shape(), node.expressions("repeats"), strict=True)]


def _matmul(node: OpenNode) -> Shape:
    a, b = node.shapes
    _same(node, [a[-1], b[-2:][0]])
    return [*_broadcast(node, [a[:-2], b[:-2]]), *a[-2:-1], *b[1:][-1:]]


def _gemm(node: OpenNode) -> None:
    _same(node, [node.shape(0)[not node.attribute("transA")], node.shape(1)[bool(node.attribute("transB"))]])


def _conv(node: OpenNode) -> Shape:
    x, weights = node.shape(0), node.shape(1)
    _same(node, [x[1], node.sizes.simplify(weights[1] * node.attribute("group"))])
    return [x[0], weights[0], *(_places(node, slide) for slide in slides(node, list(map(number, weights[2:]))))]


def _pool(node: OpenNode) -> Shape:
    return [*node.shape()[:2], *(_places(node, slide) for slide in slides(node, node.attribute("kernel_shape")))]


def _places(node: OpenNode, slide: Slide) -> Expr:
    """How often a window fits. With `ceil_mode` the last one must still begin on the data."""
    room, stride = slide.room, slide.stride
    if node.attribute("auto_pad").startswith("SAME"):
        return (slide.size + (stride - 1)) // stride
    if node.attribute("ceil_mode"):
        return call("min", room + (stride - 1), slide.size + slide.before - 1) // stride + 1
    if node.op_type == "Conv":
        return room // stride + 1
    # ONNX Runtime rounds towards zero, so a pool has one window even where that does not quite fit.
    return call("max", room, call("min", room + (stride - 1), 0)) // stride + 1


def _conv_transpose(node: OpenNode) -> Shape:
    x, weights, groups = node.shape(0), node.shape(1), node.attribute("group")
    _same(node, [x[1], weights[0]])
    if wanted := node.attribute("output_shape"):
        return [x[0], weights[1] * groups, *map(index, wanted[2 - len(x) :])]

    def places(slide: Slide, extra: int) -> Expr:
        if node.attribute("auto_pad").startswith("SAME"):  # ONNX Runtime cuts down to that size, but never pads up
            return call("min", slide.covered + extra, slide.size * slide.stride)
        return slide.covered + extra

    extras = node.attribute("output_padding") or [0] * len(x[2:])
    return [x[0], weights[1] * groups, *map(places, slides(node, list(map(number, weights[2:]))), extras)]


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
    extents: Sequence[Expr | None] = node.expressions("sizes")
    if not extents:  # a fractional scale rounds in float
        scales = zip(axes, node.numbers("scales"), strict=True)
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
    "ConstantOfShape": lambda node: node.expressions("input"),
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": partial(_blocks, spreads=True),
    "Expand": lambda node: _broadcast(node, [node.shape(), node.expressions("shape")]),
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
