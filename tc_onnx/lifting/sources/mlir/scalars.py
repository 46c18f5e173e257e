"""Reads the operations on numbers. Their flags only allow a compiler to stray from the exact meaning, which is kept."""

from collections.abc import Callable, Mapping
from functools import partial, reduce

from tc_onnx.lang.dtypes import BOOL, DOUBLE, DType
from tc_onnx.lang.ir import Const, Expr, call, cast, const, select
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.mlir import floats, integers
from tc_onnx.lifting.sources.mlir.integers import Formula, signed, unsigned, unsigned_type, wrapped
from tc_onnx.lifting.sources.mlir.maps import combined, read_map
from tc_onnx.lifting.sources.mlir.tokens import Cursor
from tc_onnx.lifting.sources.mlir.translation import Operation, Translation, Value, check_types, read_colon
from tc_onnx.lifting.sources.mlir.types import read_literal, read_scalar_type, spelling

_FLOAT, _INTEGER = "a float", "an integer"


def _constant(translation: Translation, cursor: Cursor) -> list[Value]:
    cursor.skip_attributes()
    return [read_literal(cursor)]


def _undefined(translation: Translation, cursor: Cursor) -> list[Value]:
    """Any value will do."""
    read_colon(cursor)
    return [const(0, read_scalar_type(cursor))]


def _read_type(cursor: Cursor, kind: str) -> DType:
    dtype = read_scalar_type(cursor)
    if dtype.is_float != (kind == _FLOAT):
        raise cursor.error(f"expected {kind} type, but found {spelling(dtype)}")
    return dtype


def _operands(translation: Translation, cursor: Cursor, kind: str, count: int) -> list[Expr]:
    """As in `%a, %b : f32`."""
    operands = cursor.separated(translation.number)
    if cursor.ahead in ("downward", "upward", "toward_zero", "to_nearest_away"):
        raise Refusal(translation.line, f"the rounding mode '{cursor.ahead}' is not supported")
    cursor.accept("to_nearest_even")
    read_colon(cursor)
    check_types(cursor, operands, [_read_type(cursor, kind)] * count)
    return operands


def _apply(kind: str, count: int, formula: Formula, translation: Translation, cursor: Cursor) -> list[Value]:
    return [formula(*_operands(translation, cursor, kind, count))]


def _extended(formulas: tuple[Formula, Formula], translation: Translation, cursor: Cursor) -> list[Value]:
    operands = _operands(translation, cursor, _INTEGER, 2)
    if cursor.accept(","):
        cursor.expect("i1")
    return [formula(*operands) for formula in formulas]


def _compare(kind: str, predicates: Mapping[str, Formula], translation: Translation, cursor: Cursor) -> list[Value]:
    if cursor.ahead.strip('"') not in predicates:
        raise cursor.unexpected(f"one of {', '.join(predicates)}")
    predicate = predicates[cursor.next("a predicate").text.strip('"')]
    cursor.expect(",")
    return _apply(kind, 2, predicate, translation, cursor)


def _select(translation: Translation, cursor: Cursor) -> list[Value]:
    operands = cursor.separated(translation.operand)
    numbers = [operand for operand in operands if isinstance(operand, Expr)]
    if len(numbers) < len(operands):
        raise Refusal(translation.line, "a choice between memrefs is not supported")
    read_colon(cursor)
    dtype = cursor.separated(read_scalar_type)[-1]
    check_types(cursor, numbers, [BOOL, dtype, dtype])
    return [select(*numbers)]


def _convert(
    source: str, target: str, formula: Callable[[Expr, DType], Expr], translation: Translation, cursor: Cursor
) -> list[Value]:
    [value] = _operands(translation, cursor, source, 1)
    cursor.expect("to")
    return [formula(value, _read_type(cursor, target))]


def _power(kind: str, translation: Translation, cursor: Cursor) -> list[Value]:
    """With a whole exponent. Of an integer it is a product, with a factor for each bit of the exponent."""
    operands = cursor.separated(translation.number)
    read_colon(cursor)
    dtype = _read_type(cursor, kind)
    check_types(cursor, operands, [dtype, _read_type(cursor, _INTEGER) if cursor.accept(",") else dtype])
    base, exponent = operands
    if dtype.is_float:
        return [cast(call("pow", cast(base, DOUBLE), signed(exponent)), dtype)]
    if not isinstance(exponent, Const) or exponent.value < 0:
        raise Refusal(translation.line, "an integer's power needs an exponent that is constant and not negative")
    factors = []
    for bit in reversed(f"{exponent.value:b}"):
        factors += [base] * int(bit)
        base = integers.BINARY["muli"](base, base)
    return [reduce(integers.BINARY["muli"], factors or [const(1, dtype)])]


def _sine_and_cosine(translation: Translation, cursor: Cursor) -> list[Value]:
    [angle] = _operands(translation, cursor, _FLOAT, 1)
    return [cast(call(op, angle), angle.dtype) for op in ("sin", "cos")]


def _clamp(translation: Translation, cursor: Cursor) -> list[Value]:
    value = translation.number(cursor)
    cursor.expect("to")
    limits = cursor.bracketed("[", translation.number)
    read_colon(cursor)
    check_types(cursor, [value, *limits], [_read_type(cursor, _FLOAT)] * 3)
    return [cast(call("max", call("min", value, limits[1]), limits[0]), value.dtype)]


def _affine_extreme(op: str, translation: Translation, cursor: Cursor) -> list[Value]:
    results = read_map(translation, cursor)
    cursor.skip_attributes()
    return [combined(cursor, op, results)]


def _affine_apply(translation: Translation, cursor: Cursor) -> list[Value]:
    results = read_map(translation, cursor)
    cursor.skip_attributes()
    return [*results]


_CONVERSIONS: dict[str, tuple[str, str, Callable[[Expr, DType], Expr]]] = {
    **dict.fromkeys(("extf", "truncf"), (_FLOAT, _FLOAT, cast)),
    **dict.fromkeys(("extsi", "trunci", "index_cast"), (_INTEGER, _INTEGER, lambda x, to: wrapped(signed(x), to))),
    **dict.fromkeys(("extui", "index_castui"), (_INTEGER, _INTEGER, lambda x, to: wrapped(unsigned(x), to))),
    "sitofp": (_INTEGER, _FLOAT, lambda x, to: cast(signed(x), to)),
    "uitofp": (_INTEGER, _FLOAT, lambda x, to: cast(unsigned(x), to)),
    "fptosi": (_FLOAT, _INTEGER, lambda x, to: wrapped(cast(x, signed(const(0, to)).dtype), to)),
    "fptoui": (_FLOAT, _INTEGER, lambda x, to: wrapped(cast(x, unsigned_type(to)), to)),
}

SCALARS: dict[str, Operation] = {
    **{name: partial(_apply, _FLOAT, *function) for name, function in floats.FUNCTIONS.items()},
    **{name: partial(_apply, _FLOAT, 1, formula) for name, formula in floats.CLASSES.items()},
    **{name: partial(_apply, _INTEGER, 1, formula) for name, formula in integers.UNARY.items()},
    **{name: partial(_apply, _INTEGER, 2, formula) for name, formula in integers.BINARY.items()},
    **{name: partial(_extended, formulas) for name, formulas in integers.EXTENDED.items()},
    **{name: partial(_convert, *conversion) for name, conversion in _CONVERSIONS.items()},
    "cmpf": partial(_compare, _FLOAT, floats.PREDICATES),
    "cmpi": partial(_compare, _INTEGER, integers.PREDICATES),
    "fpowi": partial(_power, _FLOAT),
    "ipowi": partial(_power, _INTEGER),
    "sincos": _sine_and_cosine,
    "clampf": _clamp,
    "select": _select,
    "constant": _constant,
    "llvm.mlir.undef": _undefined,
    "affine.apply": _affine_apply,
    "affine.min": partial(_affine_extreme, "min"),
    "affine.max": partial(_affine_extreme, "max"),
}
