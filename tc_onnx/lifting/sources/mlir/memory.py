"""The operations on memrefs."""

from collections.abc import Callable
from functools import partial

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Tensor, const, index
from tc_onnx.lifting.program import Allocate, Block, Refusal, Store, counted
from tc_onnx.lifting.sources.mlir.maps import read_inline
from tc_onnx.lifting.sources.mlir.tokens import Cursor
from tc_onnx.lifting.sources.mlir.translation import Operation, Translation, Value, check_types, read_colon
from tc_onnx.lifting.sources.mlir.types import read_memref_type

Subscript = Callable[[Translation, Cursor], Expr]


def _element(subscript: Subscript, translation: Translation, cursor: Cursor) -> Read:
    array = translation.memref(cursor)
    subscripts = cursor.bracketed("[", partial(subscript, translation))
    _read_type_of(cursor, array)
    if len(subscripts) != len(array.shape):
        raise cursor.error(f"the memref has rank {len(array.shape)}, but {len(subscripts)} subscripts")
    return array(*subscripts)


def _load(subscript: Subscript, translation: Translation, cursor: Cursor) -> list[Value]:
    return [_element(subscript, translation, cursor)]


def _store(subscript: Subscript, translation: Translation, cursor: Cursor) -> list[Value]:
    value = translation.number(cursor)
    cursor.expect(",")
    target = _element(subscript, translation, cursor)
    check_types(cursor, [value], [target.dtype])
    translation.emit(Store(translation.line, target, value))
    return []


def _allocate(translation: Translation, cursor: Cursor) -> list[Value]:
    sizes = cursor.bracketed("(", translation.subscript)
    cursor.accept("[")  # the symbols of a layout, which its type will show
    read_colon(cursor)
    memref, line = read_memref_type(cursor), translation.line
    if len(sizes) != memref.extents.count(None):
        raise cursor.error(f"the memref has {memref.extents.count(None)} open extents, but {len(sizes)} are given")
    if not memref.extents:
        return [translation.holding(translation.result_name, const(0, memref.dtype))]
    name = translation.names.fresh(translation.result_name)
    extents = tuple(sizes.pop(0) if extent is None else index(extent) for extent in memref.extents)
    array = Tensor(name, memref.dtype, tuple(translation.open_extent(name, axis) for axis in range(len(extents))))
    translation.emit(Allocate(line, array, extents))
    return [array]


def _deallocate(translation: Translation, cursor: Cursor) -> list[Value]:
    _read_type_of(cursor, translation.memref(cursor))
    return []


def _dim(translation: Translation, cursor: Cursor) -> list[Value]:
    cursor.skip_attributes()
    array = translation.memref(cursor)
    cursor.expect(",")
    axis = translation.subscript(cursor)
    _read_type_of(cursor, array)
    if not isinstance(axis, Const):
        raise Refusal(translation.line, "the dimension whose extent is asked for is not a constant")
    if not 0 <= axis.value < len(array.shape):
        raise cursor.error(f"a memref of rank {len(array.shape)} has no dimension {axis.value}")
    return [array.shape[axis.value]]


def _cast(translation: Translation, cursor: Cursor) -> list[Value]:
    array = translation.memref(cursor)
    _read_types_of(cursor, array, array)
    return [array]


def _copy(translation: Translation, cursor: Cursor) -> list[Value]:
    source = translation.memref(cursor)
    cursor.expect(",")
    target = translation.memref(cursor)
    _read_types_of(cursor, source, target)
    if (source.dtype, len(source.shape)) != (target.dtype, len(target.shape)):
        raise cursor.error("the two memrefs of a copy differ in rank or type")
    counters = [translation.variable("i", INDEX) for _ in source.shape]
    place = [counter() for counter in counters]
    nest: Block = (Store(translation.line, target(*place), source(*place)),)
    for counter, extent in reversed(list(zip(counters, source.shape, strict=True))):
        nest = counted(translation.line, counter, index(0), extent, index(1), nest)
    translation.emit(*nest)
    return []


def _read_type_of(cursor: Cursor, array: Tensor) -> None:
    read_colon(cursor)
    check_types(cursor, [array], [read_memref_type(cursor)])


def _read_types_of(cursor: Cursor, source: Tensor, target: Tensor) -> None:
    _read_type_of(cursor, source)
    cursor.expect("to")
    check_types(cursor, [target], [read_memref_type(cursor)])


MEMORY: dict[str, Operation] = {
    "affine.load": partial(_load, read_inline),
    "affine.store": partial(_store, read_inline),
    "load": partial(_load, Translation.subscript),
    "store": partial(_store, Translation.subscript),
    "alloc": _allocate,
    "alloca": _allocate,
    "dealloc": _deallocate,
    "dim": _dim,
    "cast": _cast,
    "copy": _copy,
}
