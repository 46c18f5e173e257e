"""Parts of arrays: slices and their updates, gathers and scatters."""

import math
from collections.abc import Sequence

from tc_onnx.lang.dtypes import BOOL, INDEX
from tc_onnx.lang.ir import Reduction, const, identity
from tc_onnx.lifting.targets.stablehlo.operators import name_of
from tc_onnx.lifting.targets.stablehlo.writer import Sizes, Value, Writer, names, tensor_type


def iota(writer: Writer, axis: int, sizes: Sizes) -> Value:
    return writer.add(f"stablehlo.iota dim = {axis} : {tensor_type(INDEX, sizes)}", INDEX, sizes)


def sliced(writer: Writer, array: Value, box: Sequence[range]) -> Value:
    parts = (f"{part.start}:{part[-1] + 1}" + f":{part.step}" * (part.step > 1) for part in box)
    return writer.typed(f"stablehlo.slice {array.name} [{', '.join(parts)}]", [array], array.dtype, map(len, box))


def updated(writer: Writer, array: Value, box: Sequence[range], piece: Value) -> Value:
    piece = writer.reshaped(piece, tuple(map(len, box)))
    if piece.sizes == array.sizes:
        return piece
    if all(part.step == 1 for part in box):
        operands = [array, piece, *(writer.constant(const(part.start, INDEX)) for part in box)]
        return writer.typed(f"stablehlo.dynamic_update_slice {names(operands)}", operands, array.dtype, array.sizes)
    low, interior = [part.start for part in box], [part.step - 1 for part in box]
    high = [size - 1 - part[-1] for part, size in zip(box, array.sizes, strict=True)]

    def padded(value: Value) -> Value:
        operands = [value, writer.constant(const(0, value.dtype))]
        text = f"stablehlo.pad {names(operands)}, low = {low}, high = {high}, interior = {interior}"
        return writer.typed(text, operands, value.dtype, array.sizes)

    return writer.select(padded(writer.constant(const(True, BOOL), piece.sizes)), padded(piece), array)


def gathered(writer: Writer, array: Value, axis: int, places: Sequence[Value]) -> Value:
    """The places' shape stands in for the dimensions that they pick along. One that is out of range is clamped."""
    picked, shape = list(range(axis, axis + len(places))), places[0].sizes
    sizes = (*array.sizes[:axis], *shape, *array.sizes[axis + len(places) :])
    kept = [number for number in range(len(sizes)) if not axis <= number < axis + len(shape)]
    taken = ", ".join("1" if number in picked else str(size) for number, size in enumerate(array.sizes))
    operands = [array, _stacked(writer, places, shape)]
    numbers = f"offset_dims = {kept}, collapsed_slice_dims = {picked}, start_index_map = {picked}"
    text = (
        f'"stablehlo.gather"({names(operands)}) <{{\n'
        f"  dimension_numbers = #stablehlo.gather<{numbers}, index_vector_dim = {len(shape)}>,\n"
        f"  slice_sizes = array<i64: {taken}>\n}}>"
    )
    return writer.typed(text, operands, array.dtype, sizes)


def scattered(
    writer: Writer, reduction: Reduction, sizes: Sizes, places: Sequence[Value], terms: Value, mask: Value | None
) -> Value:
    dtype, count, axes = terms.dtype, (math.prod(terms.sizes),), list(range(len(sizes)))
    nothing, scalar = identity(reduction, dtype), tensor_type(dtype, ())
    if mask:
        terms = writer.select(mask, terms, writer.constant(nothing, terms.sizes))
        places = [writer.select(mask, place, writer.constant(const(0, INDEX), place.sizes)) for place in places]
    operands = [writer.constant(nothing, sizes), _stacked(writer, places, count), writer.reshaped(terms, count)]
    numbers = f"inserted_window_dims = {axes}, scatter_dims_to_operand_dims = {axes}, index_vector_dim = 1"
    text = (
        f'"stablehlo.scatter"({names(operands)}) <{{\n'
        f"  scatter_dimension_numbers = #stablehlo.scatter<{numbers}>\n}}> ({{\n"
        f"^fold(%old: {scalar}, %term: {scalar}):\n"
        f"  %new = stablehlo.{name_of(reduction, dtype)} %old, %term : {scalar}\n"
        f"  stablehlo.return %new : {scalar}\n}})"
    )
    return writer.typed(text, operands, dtype, sizes)


def _stacked(writer: Writer, places: Sequence[Value], sizes: Sizes) -> Value:
    columns = [writer.reshaped(place, (*sizes, 1)) for place in places]
    if len(columns) == 1:
        return columns[0]
    text = f"stablehlo.concatenate {names(columns)}, dim = {len(sizes)}"
    return writer.typed(text, columns, INDEX, (*sizes, len(columns)))
