"""A value for each array."""

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, const, identity
from tc_onnx.lang.transform import value_of
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, Box, Shape, Span, constant_in
from tc_onnx.lifting.targets.formulas import expanded
from tc_onnx.lifting.targets.stablehlo.indexing import gathered, iota, scattered, sliced, updated
from tc_onnx.lifting.targets.stablehlo.operators import compared, elementwise, is_built_in, name_of
from tc_onnx.lifting.targets.stablehlo.writer import Sizes, Value, Writer, names


class Body:
    def __init__(self, inputs: dict[Array, Value]) -> None:
        self.writer, self._values = Writer(), dict(inputs)

    def __call__(self, array: Array) -> Value:
        if array not in self._values:
            sizes = sizes_of(array.shape)
            known = _uniform(array)
            self._values[array] = self.writer.constant(known, sizes) if known else self._written(array, sizes)
        return self._values[array]

    def _written(self, node: Array, sizes: Sizes) -> Value:
        writer = self.writer
        match node:
            case arrays.Iota():
                return iota(writer, 0, sizes)
            case arrays.Band(relation=relation, offset=offset):
                rows, columns = iota(writer, 0, sizes), iota(writer, 1, sizes)
                if shift := value_of(offset, {}):
                    rows = writer.alike("add", rows, writer.constant(const(shift, INDEX), sizes))
                return compared(writer, relation, columns, rows)
            case arrays.Map(args=args):
                simpler = None if is_built_in(node) else expanded(node)
                return self(simpler) if simpler else elementwise(writer, node, list(map(self, args)))
            case arrays.When():
                return writer.select(*map(self, node.operands))
            case arrays.View():
                return self._viewed(node, self(node.array), sizes)
            case arrays.Gather(array=array, axis=axis, places=places):
                return gathered(writer, self(array), axis, list(map(self, places)))
            case arrays.Update(array=array, box=box, piece=piece):
                return updated(writer, self(array), _ranges(box), self(piece))
            case arrays.Reduce(reduction=reduction, array=array, axes=axes):
                terms, start = self(array), writer.constant(identity(reduction, node.dtype))
                fold = f"applies stablehlo.{name_of(reduction, node.dtype)} across dimensions = {list(axes)}"
                text = f"stablehlo.reduce({terms.name} init: {start.name}) {fold}"
                return writer.typed(text, [terms, start], node.dtype, sizes)
            case arrays.Scatter(reduction=reduction, places=places, terms=values, mask=mask):
                counts = self(mask) if mask else None
                return scattered(writer, reduction, sizes, list(map(self, places)), self(values), counts)
        assert isinstance(node, arrays.Contract)
        return self._contracted(node, sizes)

    def _viewed(self, node: arrays.View, array: Value, sizes: Sizes) -> Value:
        writer, last = self.writer, len(sizes) - 1
        match node:
            case arrays.Slice(box=box):
                array = sliced(writer, array, _ranges(box))
            case arrays.Reverse(axes=axes):
                return writer.add(f"stablehlo.reverse {array.name}, dims = {list(axes)} : {array.type}", *array[1:])
            case arrays.Transpose(order=order):
                return writer.transposed(array, order)
            case arrays.Spread(axes=axes):
                text = f"stablehlo.broadcast_in_dim {array.name}, dims = {list(axes)}"
                return writer.typed(text, [array], node.dtype, sizes)
            case arrays.Diagonal(axes=axes):
                array = writer.transposed(array, [*(axis for axis in range(last + 2) if axis not in axes), *axes])
                return gathered(writer, array, last, [iota(writer, 0, sizes[last:])] * 2)
            case arrays.Windows(axis=axis):
                places = writer.alike("add", *(iota(writer, side, (sizes[axis], sizes[last])) for side in (0, 1)))
                order = (*(number for number in range(last + 1) if number != axis + 1), axis + 1)
                return writer.transposed(gathered(writer, array, axis, [places]), order)
        return writer.reshaped(array, sizes)

    def _contracted(self, node: arrays.Contract, sizes: Sizes) -> Value:
        (left, right, result), operands = node.letters, [self(node.left), self(node.right)]

        def paired(letters: list[str]) -> str:
            return f"{list(map(left.index, letters))} x {list(map(right.index, letters))}"

        batch, depth = [x for x in result if x in left and x in right], [x for x in left if x not in result]
        order = [*batch, *(x for x in left + right if x in result and x not in batch)]
        options = [*[f"batching_dims = {paired(batch)}"] * bool(batch), f"contracting_dims = {paired(depth)}"]
        text = f"stablehlo.dot_general {names(operands)}, {', '.join(options)}, precision = [HIGHEST, HIGHEST]"
        product = self.writer.typed(text, operands, node.dtype, (sizes[result.index(x)] for x in order))
        return self.writer.transposed(product, list(map(order.index, result)))


def sizes_of(shape: Shape) -> Sizes:
    return tuple(value_of(extent, {}) for extent in shape)


def _uniform(array: Array) -> Const | None:
    """The one value of an array that is a constant, is blank or empty, or gathers from an empty one."""
    is_hollow = 0 in sizes_of(array.shape) or (isinstance(array, arrays.Gather) and 0 in sizes_of(array.array.shape))
    return const(0, array.dtype) if is_hollow or isinstance(array, arrays.Blank) else constant_in(array)


def _ranges(box: Box) -> list[range]:
    spans = (sizes_of(part) if isinstance(part, Span) else (value_of(part, {}), 1, 1) for part in box)
    return [range(start, start + step * length, step) for start, length, step in spans]
