"""Slices, transposes and their kin."""

from collections.abc import Sequence

from tc_onnx.lang.ir import Const, Expr, index
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, Box, Shape, Span, Spread, View, unclamped
from tc_onnx.lifting.targets.numpy.block import Block
from tc_onnx.lifting.targets.numpy.code import Code, brackets, called, one_or_tuple, tuple_of


def view(block: Block, node: View) -> Code:
    if isinstance(node, arrays.Windows):
        return _windows(block, node)
    (code,), rank = block.operands([node.array]), len(node.array.shape)
    match node:
        case arrays.Slice(box=box):
            return code.then(subscripts(block, box, node.array.shape))
        case arrays.Reverse(axes=axes):
            return code.then(brackets(["::-1" if axis in axes else ":" for axis in range(rank)]))
        case arrays.Transpose(order=order):
            return transposed(code, order)
        case arrays.Reshape(shape=(_,)):
            return code.then(".ravel()")
        case arrays.Reshape(shape=shape):
            return code.then(f".reshape{tuple_of([block.size(extent) for extent in shape])}")
        case arrays.Diagonal(axes=(first, second)):
            return code.then(".diagonal()" if (first, second) == (0, 1) else f".diagonal(0, {first}, {second})")
    assert isinstance(node, Spread)
    return called(f"{block.np}.broadcast_to", _lined_up(node, code), block.shape(node.shape))


def broadcasting(block: Block, operands: Sequence[Array], *, fills: bool = True) -> list[Code]:
    """Operands that are left to NumPy's broadcasting. With `fills`, they must span their shape between them."""
    spreads: dict[Array, Spread] = {x: x for x in operands if isinstance(x, Spread) and block.is_open(x)}
    spanned = {axis for spread in spreads.values() for axis in spread.axes}
    if fills and len(spreads) == len(set(operands)) and len(spanned) < len(operands[0].shape):
        del spreads[operands[0]]
    codes = block.operands([spreads[x].array if x in spreads else x for x in operands])
    return [_lined_up(spreads[x], code) if x in spreads else code for x, code in zip(operands, codes, strict=True)]


def transposed(code: Code, order: Sequence[int]) -> Code:
    rising = sorted(order)
    if list(order) == rising:
        return code
    if list(order) == rising[::-1]:
        return code.then(".T")
    return code.then(".mT" if list(order[:-2]) == rising[:-2] else f".transpose{tuple_of(order)}")


def subscripts(block: Block, box: Box, shape: Shape) -> str:
    pairs = zip(box, shape, strict=True)
    return brackets([_span(block, x, n) if isinstance(x, Span) else _place(block, x, n) for x, n in pairs])


def _windows(block: Block, node: arrays.Windows) -> Code:
    array, axes, widths = node.array, [node.axis], node.shape[-1:]
    while isinstance(array, arrays.Windows) and block.is_open(array):
        axes, widths = [array.axis, *axes], (array.shape[-1], *widths)
        array = array.array
    along = [f"axis={one_or_tuple(axes)}"] * (axes != list(range(len(array.shape))))
    return called(block.names.outer("sliding_window_view"), *block.operands([array]), block.shape(widths), *along)


def _lined_up(spread: Spread, code: Code) -> Code:
    rank, axes = len(spread.shape), spread.axes
    if not axes or axes[0] == rank - len(axes):
        return code
    return code.then(brackets([":" if axis in axes else "None" for axis in range(axes[0], rank)]))


def _place(block: Block, place: Expr, extent: Expr) -> str:
    from_the_end = block.sizes(place - extent)
    is_near_the_end = isinstance(from_the_end, Const) and not isinstance(place, Const)
    return block.size(from_the_end if is_near_the_end else place).text


def _span(block: Block, span: Span, extent: Expr) -> str:
    """A stop below 0 would count from the end, so a length keeps its `max(..., 0)` where that could come about."""
    sizes, (start, length, step) = block.sizes, span

    def is_natural(value: Expr) -> bool:
        return sizes.is_not_negative(sizes.linear(value))

    stop = start + step * unclamped(length)
    from_the_end = sizes(stop - extent)
    if is_natural(from_the_end) or is_natural(start + step * length - extent):
        end = ""
    elif isinstance(from_the_end, Const) and extent.variables and is_natural(start):
        end = block.size(from_the_end).text
    else:
        end = block.size(stop if is_natural(stop) else start + step * length).text
    parts = ["" if sizes(start) is index(0) else block.size(start).text, end]
    return ":".join(parts + [block.size(step).text] * (step is not index(1)))
