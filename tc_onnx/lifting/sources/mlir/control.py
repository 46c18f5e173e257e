"""Branches, plain regions and calls."""

from collections.abc import Sequence
from functools import partial

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import Expr, Tensor
from tc_onnx.lifting.program import Block, Branch, Refusal, Store
from tc_onnx.lifting.sources.mlir.floats import library_function
from tc_onnx.lifting.sources.mlir.functions import Function, read_symbol
from tc_onnx.lifting.sources.mlir.maps import read_set
from tc_onnx.lifting.sources.mlir.tokens import Cursor
from tc_onnx.lifting.sources.mlir.translation import Operation, Translation, Value, check_types, read_colon, read_name
from tc_onnx.lifting.sources.mlir.types import Memref, Type, read_type, read_types


def read_parameters(function: Function) -> dict[str, Type]:
    def parameter(cursor: Cursor) -> tuple[str, Type]:
        name = read_name(cursor)
        cursor.expect(":")
        kind = read_type(cursor)
        cursor.skip_attributes()
        return name, kind

    cursor = Cursor(function.parameters)
    parameters = cursor.separated(parameter) if cursor.ahead else []
    cursor.finish()
    if len(dict(parameters)) < len(parameters):
        raise cursor.error(f"two parameters of '{function.name}' have the same name")
    return dict(parameters)


def _affine_if(translation: Translation, cursor: Cursor) -> list[Value]:
    return _branch(translation, cursor, read_set(translation, cursor), "affine.yield")


def _scf_if(translation: Translation, cursor: Cursor) -> list[Value]:
    condition = translation.number(cursor)
    check_types(cursor, [condition], [BOOL])
    return _branch(translation, cursor, condition, "scf.yield")


def _branch(translation: Translation, cursor: Cursor, condition: Expr, terminator: str) -> list[Value]:
    results = []
    for kind in read_types(cursor) if cursor.accept("->") else []:
        if isinstance(kind, Memref):
            raise Refusal(translation.line, "a choice between memrefs is not supported")
        results.append(translation.variable("chosen", kind))
    then = _arm(translation, cursor, results, terminator)
    if results and cursor.ahead != "else":
        raise cursor.unexpected("'else', since the branch has results")
    otherwise = _arm(translation, cursor, results, terminator) if cursor.accept("else") else ()
    cursor.skip_attributes()
    translation.emit(Branch(translation.line, condition, then, otherwise))
    return [result() for result in results]


def _arm(translation: Translation, cursor: Cursor, results: Sequence[Tensor], terminator: str) -> Block:
    with translation.block() as steps:
        yielded = translation.region(cursor.expect("{"), {}, terminator)
        check_types(cursor, yielded, [result.dtype for result in results])
        for result, value in zip(results, yielded, strict=True):
            assert isinstance(value, Expr)
            translation.emit(Store(translation.line, result(), value))
    return tuple(steps)


def _plain_region(terminator: str, translation: Translation, cursor: Cursor) -> list[Value]:
    types = read_types(cursor) if cursor.accept("->") else []
    yielded = translation.region(cursor.expect("{"), {}, terminator)
    check_types(cursor, yielded, types)
    cursor.skip_attributes()
    return yielded


def _call(translation: Translation, cursor: Cursor) -> list[Value]:
    name, arguments = read_symbol(cursor), cursor.bracketed("(", translation.operand)
    function, known = translation.functions.get(name), library_function(name)
    if not (function or known):
        raise Refusal(translation.line, f"'{name}' is neither defined in the file nor a function of the maths library")
    read_colon(cursor)
    check_types(cursor, arguments, cursor.bracketed("(", read_type))
    cursor.expect("->")
    result_types = read_types(cursor)
    if function:
        parameters = read_parameters(function)
        check_types(cursor, arguments, [*parameters.values()])
        results = translation.region(function.body, dict(zip(parameters, arguments, strict=True)), "return")
    elif known:
        dtypes, formula = known
        check_types(cursor, arguments, dtypes)
        results = [formula(*arguments)]
    check_types(cursor, results, result_types)
    return results


CONTROL: dict[str, Operation] = {
    "affine.if": _affine_if,
    "scf.if": _scf_if,
    "scf.execute_region": partial(_plain_region, "scf.yield"),
    "alloca_scope": partial(_plain_region, "alloca_scope.return"),
    "call": _call,
}
