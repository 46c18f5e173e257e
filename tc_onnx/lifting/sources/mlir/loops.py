"""The sequential loops of the affine and scf dialects."""

from collections.abc import Sequence

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Tensor, index
from tc_onnx.lifting.program import Refusal, Step, Store, counted
from tc_onnx.lifting.sources.mlir.maps import combined, read_index, read_map
from tc_onnx.lifting.sources.mlir.tokens import Cursor
from tc_onnx.lifting.sources.mlir.translation import Operation, Translation, Value, check_types, read_name
from tc_onnx.lifting.sources.mlir.types import Type, read_scalar_type, read_types

Range = tuple[Expr, Expr, Expr]  # start, stop and step


class _Carried:
    """The `iter_args` of a loop. Each number gets a variable, and a memref has to stay the same one."""

    def __init__(self, translation: Translation, cursor: Cursor) -> None:
        self._translation = translation
        self.types: list[Type] = []
        self.values: dict[str, Value] = {}
        if cursor.accept("iter_args"):
            self.values = dict(cursor.bracketed("(", self._start))
            cursor.expect("->")
            self.types = read_types(cursor)
            check_types(cursor, [*self.values.values()], self.types)

    def _start(self, cursor: Cursor) -> tuple[str, Value]:
        name = read_name(cursor)
        cursor.expect("=")
        value = self._translation.operand(cursor)
        return name, value if isinstance(value, Tensor) else self._translation.holding(name, value)()

    def update(self, yielded: Sequence[Value]) -> None:
        """All at once, so one that moves to another's place is first set aside."""
        translation, stores = self._translation, []
        for old, new in zip(self.values.values(), yielded, strict=True):
            if new is old:
                continue
            if not isinstance(old, Read) or isinstance(new, Tensor):
                raise Refusal(translation.line, "the loop passes another memref on to its next iteration")
            moved = translation.holding("moved", new)() if new in self.values.values() else new
            stores.append(Store(translation.line, old, moved))
        translation.emit(*stores)


def _affine_for(translation: Translation, cursor: Cursor) -> list[Value]:
    name = read_name(cursor)
    cursor.expect("=")
    start = _bound(translation, cursor, "max")
    cursor.expect("to")
    stop = _bound(translation, cursor, "min")
    step = read_index(cursor) if cursor.accept("step") else index(1)
    return _for(translation, cursor, name, (start, stop, step), _Carried(translation, cursor), "affine.yield")


def _bound(translation: Translation, cursor: Cursor, extreme: str) -> Expr:
    has_several = cursor.accept(extreme)
    if cursor.ahead.startswith("%"):
        return translation.subscript(cursor)
    if not cursor.ahead.startswith(("affine_map", "#")):
        return read_index(cursor)
    results = read_map(translation, cursor)
    if len(results) > 1 and not has_several:
        raise cursor.error(f"a bound with several results needs '{extreme}' before it")
    return combined(cursor, extreme, results)


def _scf_for(translation: Translation, cursor: Cursor) -> list[Value]:
    if cursor.accept("unsigned"):
        raise Refusal(translation.line, "a loop that compares its counter without a sign is not supported")
    name = read_name(cursor)
    cursor.expect("=")
    start = translation.number(cursor)
    cursor.expect("to")
    stop = translation.number(cursor)
    cursor.expect("step")
    step = translation.number(cursor)
    carried = _Carried(translation, cursor)
    dtype = read_scalar_type(cursor) if cursor.accept(":") else INDEX
    if dtype.kind != "i":
        raise cursor.error("a loop's counter must be an integer")
    check_types(cursor, [start, stop, step], [dtype] * 3)
    return _for(translation, cursor, name, (start, stop, step), carried, "scf.yield")


def _for(
    translation: Translation, cursor: Cursor, name: str, span: Range, carried: _Carried, terminator: str
) -> list[Value]:
    counter = translation.variable(name, span[0].dtype)
    with translation.block() as body:
        yielded = translation.region(cursor.expect("{"), {name: counter(), **carried.values}, terminator)
        check_types(cursor, yielded, carried.types)
        carried.update(yielded)
    emit_nest(translation, cursor, [counter], [span], body)
    return [*carried.values.values()]


def emit_nest(
    translation: Translation, cursor: Cursor, counters: Sequence[Tensor], spans: Sequence[Range], body: Sequence[Step]
) -> None:
    cursor.skip_attributes()
    nest = tuple(body)
    for counter, (start, stop, step) in reversed(list(zip(counters, spans, strict=True))):
        if isinstance(step, Const) and step.value <= 0:
            raise InputError(f"line {translation.line}: a loop's step must be positive, not {step.value}")
        nest = counted(translation.line, counter, start, stop, step, nest)
    translation.emit(*nest)


LOOPS: dict[str, Operation] = {"affine.for": _affine_for, "scf.for": _scf_for}
