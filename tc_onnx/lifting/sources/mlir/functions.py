"""Finds a file's functions, without reading their bodies."""

from collections.abc import Iterator
from dataclasses import dataclass

from tc_onnx.errors import InputError
from tc_onnx.lifting.sources.choice import Candidate
from tc_onnx.lifting.sources.mlir.floats import library_function
from tc_onnx.lifting.sources.mlir.tokens import Cursor, Token, tokenize

_FUNCTIONS = ("func.func", "func", "builtin.func", "llvm.func")
_MODULES = ("module", "builtin.module")
_LOOPS = ("affine.for", "affine.parallel", "scf.for", "scf.parallel", "scf.while")


@dataclass(frozen=True)
class Function:
    name: str
    parameters: Token
    body: Token


def defined_functions(source: str) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    for function in _functions_in(Token("", 1, tokenize(source))):
        if functions.setdefault(function.name, function) is not function:
            raise InputError(f"line {function.parameters.line}: '{function.name}' is defined twice")
    return functions


def candidates(functions: dict[str, Function]) -> list[Candidate]:
    found = []
    for name, function in functions.items():
        words = list(_words(function.body))
        calls = {_symbol_name(word) for word in words if word.startswith("@")}
        reaches_outside = any(not library_function(callee) for callee in calls.difference(functions))
        found.append(Candidate(name, any(word in _LOOPS for word in words), calls, reaches_outside))
    return found


def read_symbol(cursor: Cursor) -> str:
    return _symbol_name(cursor.next("a function's name", "@.+").text)


def _symbol_name(text: str) -> str:
    return text[1:].strip('"')


def _words(region: Token) -> Iterator[str]:
    for token in region.inside:
        yield from _words(token) if token.text == "{" else [token.text]


def _functions_in(module: Token) -> Iterator[Function]:
    cursor = Cursor(module)
    while cursor.ahead:
        word = cursor.next("an operation").text
        if word in _MODULES:
            if cursor.ahead.startswith("@"):
                read_symbol(cursor)
            _skip_attributes(cursor)
            yield from _functions_in(cursor.expect("{"))
        elif word in _FUNCTIONS:
            yield from _definition(cursor)
        elif word.startswith('"') and word.strip('"') in (*_MODULES, *_FUNCTIONS) and cursor.ahead == "(":
            raise cursor.error("this is MLIR's generic form; pass the file through mlir-opt to get the usual one")


def _definition(cursor: Cursor) -> Iterator[Function]:
    """Nothing for a mere declaration."""
    while cursor.ahead.isidentifier():
        cursor.next("its visibility or linkage")
    name, parameters = read_symbol(cursor), cursor.expect("(")
    if cursor.accept("->"):
        cursor.next("the type of the results")
    _skip_attributes(cursor)
    if cursor.ahead == "{":
        yield Function(name, parameters, cursor.expect("{"))


def _skip_attributes(cursor: Cursor) -> None:
    if cursor.accept("attributes"):
        cursor.expect("{")
