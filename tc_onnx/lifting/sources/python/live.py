"""A function that is already running in this process, and the objects that it can see."""

import ast
import builtins
import dis
import itertools
import linecache
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.lifting.sources.python.files import parse
from tc_onnx.lifting.sources.python.subscripts import stacked
from tc_onnx.lifting.sources.python.values import Function, Named, Obstacle, Value, number

_MISSING = object()
_MOST_ELEMENTS = 64  # of a global array, whose contents each call compares


class Surroundings:
    """Remembers each global and each cell of a closure that is looked at."""

    def __init__(self) -> None:
        self._watched: dict[tuple[int, str], tuple[Callable[[], object], object]] = {}
        self._contents: dict[int, tuple[object, object]] = {}

    def have_changed(self) -> bool:
        for fetch, seen in self._watched.values():
            if fetch() is not seen:
                return True
        return bool(self._contents) and any(_contents(array) != seen for array, seen in self._contents.values())

    def function(self, function: FunctionType) -> Function:
        node = _definition(function)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}

        def lookup(name: str) -> object:
            fetch = (
                partial(_inside, cells[name]) if name in cells else partial(function.__globals__.get, name, _MISSING)
            )
            self._watched[id(cells.get(name, function.__globals__)), name] = fetch, (found := fetch())
            if found is _MISSING and (name in cells or not hasattr(builtins, name)):
                raise Obstacle(f"'{name}' is not defined")
            return Named(f"builtins.{name}") if found is _MISSING else self.meaning(name, found)

        return Function(node, lookup, lambda name: self.meaning(name, defaults[name]), frozenset(defaults))

    def meaning(self, name: str, found: Any) -> object:
        found = getattr(found, "py_func", found)  # which is where Numba keeps what it compiles
        if found is None or isinstance(found, str):
            return found
        if type(found) in (bool, int, float) or isinstance(found, np.number | np.bool):
            return number(found)
        if type(found) is tuple:
            return tuple(self.meaning(name, item) for item in found)
        if type(found) is list or (type(found) is np.ndarray and found.ndim and found.size <= _MOST_ELEMENTS):
            self._contents[id(found)] = found, _contents(found)
            items = stacked([self.meaning(name, item) for item in found])
            return items if type(found) is list else Value(items.element, items.shape)
        if path := _path_of(found):
            return Named(path)
        if isinstance(found, FunctionType):
            return self.function(found)
        raise Obstacle(f"'{name}' is of type {type(found).__name__}, and no constant; make it an argument")


def _contents(array: Any) -> object:
    return repr(array) if type(array) is list else (array.dtype, array.shape, array.tobytes())


def _inside(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _path_of(found: Any) -> str | None:
    if isinstance(found, ModuleType):
        return found.__name__
    if isinstance(found, np.dtype):
        return f"numpy.{found.name}"
    name = str(getattr(found, "__name__", ""))
    for module in (builtins, math, np, np.linalg, itertools):
        if vars(module).get(name) is found:
            return f"{module.__name__}.{name}"
    return "numba.prange" if name == "prange" and found.__module__.startswith("numba.") else None


def _definition(function: FunctionType) -> ast.FunctionDef | ast.Lambda:
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text:
        raise InputError(f"the source of '{function.__name__}' cannot be found; define it in a file")
    module = _parsed(text)
    found = [
        node for node in ast.walk(module) if isinstance(node, ast.FunctionDef | ast.Lambda) and _starts(node, code)
    ]
    if len(found) > 1:
        raise InputError(f"line {code.co_firstlineno}: the line has several lambdas")
    if not found or not _is_unchanged(found[0], code):
        raise InputError(
            f"'{code.co_filename}' does not hold the plain function '{code.co_name}' that was loaded from it"
        )
    return found[0]


_parsed = lru_cache(4)(parse)


def _starts(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    first = [*getattr(node, "decorator_list", ()), node][0]
    return (getattr(node, "name", "<lambda>"), first.lineno) == (code.co_name, code.co_firstlineno)


def _is_unchanged(node: ast.FunctionDef | ast.Lambda, loaded: CodeType) -> bool:
    """The file may have been edited since. Test runners rewrite assertions, so those cannot be compared."""
    if any(isinstance(part, ast.Assert) for part in ast.walk(node)):
        return True
    statement = node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)
    try:
        compiled = compile(ast.Module([statement], []), "", "exec", dont_inherit=True)
    except SyntaxError:  # as for `nonlocal`, which is refused in any case
        return True
    codes = [each for each in compiled.co_consts if isinstance(each, CodeType)]
    return any([*_words(code)] == [*_words(loaded)] for code in codes)


def _words(code: CodeType) -> Iterator[object]:
    """Its names, literals and operators, which do not depend on what it was compiled with."""
    yield from sorted({*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars})
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("BINARY_OP", "COMPARE_OP"):
            yield instruction.argrepr
        elif instruction.opcode in dis.hasconst and isinstance(instruction.argval, int | float):
            yield repr(instruction.argval)
