"""Parallel loops. Their iterations may run in any order, so they run in the usual one."""

from collections.abc import Callable, Sequence
from functools import partial

from tc_onnx.lang.dtypes import BOOL, INDEX, DType
from tc_onnx.lang.ir import Expr, Read, const, identity, index
from tc_onnx.lifting.program import Refusal, Store
from tc_onnx.lifting.sources.mlir import floats, integers
from tc_onnx.lifting.sources.mlir.integers import Formula
from tc_onnx.lifting.sources.mlir.loops import emit_nest
from tc_onnx.lifting.sources.mlir.maps import combined, read_index, read_inline
from tc_onnx.lifting.sources.mlir.names import plain_operation
from tc_onnx.lifting.sources.mlir.tokens import Cursor
from tc_onnx.lifting.sources.mlir.translation import Operation, Translation, Value, check_types, read_name
from tc_onnx.lifting.sources.mlir.types import Type, read_types

_MOST_COUNTERS = 16

# What each reduction starts from.
_NEUTRAL: dict[str, Callable[[DType], Expr]] = {
    **dict.fromkeys(("addf", "addi", "ori", "xori", "maxui"), partial(const, 0)),
    **dict.fromkeys(("mulf", "muli"), partial(const, 1)),
    **dict.fromkeys(("andi", "minui"), partial(const, -1)),
    **dict.fromkeys(("maxnumf", "minnumf"), partial(const, float("nan"))),
    "maximumf": partial(identity, "max"),
    "minimumf": partial(identity, "min"),
    "maxsi": lambda dtype: identity("min" if dtype == BOOL else "max", dtype),  # with a sign, true is the lower one
    "minsi": lambda dtype: identity("max" if dtype == BOOL else "min", dtype),
}


def _affine_parallel(translation: Translation, cursor: Cursor) -> list[Value]:
    names = cursor.bracketed("(", read_name)
    cursor.expect("=")
    starts = cursor.bracketed("(", partial(_bound, translation, "max"))
    cursor.expect("to")
    stops = cursor.bracketed("(", partial(_bound, translation, "min"))
    steps = cursor.bracketed("(", read_index) if cursor.accept("step") else [index(1)] * len(names)
    kinds = cursor.bracketed("(", _kind) if cursor.accept("reduce") else []
    types = read_types(cursor) if cursor.accept("->") else []
    if len(kinds) != len(types):
        raise cursor.error(f"the loop has {len(kinds)} reductions, but {len(types)} results")
    totals = [_total(translation, cursor, kind, result) for kind, result in zip(kinds, types, strict=True)]
    _nest(translation, cursor, names, (starts, stops, steps), totals, "affine.yield")
    return [total for total, _ in totals]


def _bound(translation: Translation, extreme: str, cursor: Cursor) -> Expr:
    if not cursor.accept(extreme):
        return read_inline(translation, cursor)
    if not (values := cursor.bracketed("(", partial(read_inline, translation))):
        raise cursor.error(f"'{extreme}' needs an operand")
    return combined(cursor, extreme, values)


def _kind(cursor: Cursor) -> str:
    """The operation that a reduction applies."""
    name = cursor.next('a reduction such as "addf"').text.strip('"')
    operation = plain_operation(name + "i" * (name in ("maxs", "maxu", "mins", "minu")))
    if operation not in _NEUTRAL:
        raise Refusal(cursor.line, f"the reduction '{name}' is not supported")
    return operation


def _total(translation: Translation, cursor: Cursor, kind: str, result: Type) -> tuple[Read, Formula]:
    if not isinstance(result, DType) or result.is_float != (kind in floats.FUNCTIONS):
        raise cursor.error(f"the reduction '{kind}' does not fit the type of its result")
    formula = floats.FUNCTIONS[kind][1] if result.is_float else integers.BINARY[kind]
    return translation.holding("total", _NEUTRAL[kind](result))(), formula


def _scf_parallel(translation: Translation, cursor: Cursor) -> list[Value]:
    names = cursor.bracketed("(", read_name)
    spans = []
    for word in "=", "to", "step":
        cursor.expect(word)
        spans.append(cursor.bracketed("(", translation.subscript))
    if cursor.ahead == "init":
        raise Refusal(translation.line, "a reduction in 'scf.parallel' is not supported")
    _nest(translation, cursor, names, spans, [], "scf.yield")
    return []


def _nest(
    translation: Translation,
    cursor: Cursor,
    names: Sequence[str],
    spans: Sequence[Sequence[Expr]],
    totals: Sequence[tuple[Read, Formula]],
    terminator: str,
) -> None:
    """`spans` holds the starts, the stops and the steps."""
    if any(len(values) != len(names) for values in spans):
        raise cursor.error(f"each of the loop's {len(names)} counters needs a start, a stop and a step")
    if len(names) > _MOST_COUNTERS:
        raise Refusal(translation.line, f"a loop has more than {_MOST_COUNTERS} counters")
    counters = [translation.variable(name, INDEX) for name in names]
    arguments = {name: counter() for name, counter in zip(names, counters, strict=True)}
    with translation.block() as body:
        terms = translation.region(cursor.expect("{"), arguments, terminator)
        check_types(cursor, terms, [total.dtype for total, _ in totals])
        for (total, formula), term in zip(totals, terms, strict=True):
            translation.emit(Store(translation.line, total, formula(total, term)))
    emit_nest(translation, cursor, counters, list(zip(*spans, strict=True)), body)


PARALLEL: dict[str, Operation] = {"affine.parallel": _affine_parallel, "scf.parallel": _scf_parallel}
