"""A file's functions and constants, as far as its text alone shows them."""

import ast
import builtins
import math
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.choice import Candidate
from tc_onnx.lifting.sources.python.library import named
from tc_onnx.lifting.sources.python.lists import Collector
from tc_onnx.lifting.sources.python.statements import Findings, Frame, imported_path
from tc_onnx.lifting.sources.python.values import Function, Named, Obstacle, Value, defaults_of, parameters_of
from tc_onnx.lifting.sources.python.webs import bound_names, imported_name
from tc_onnx.lifting.sources.python.writer import Writer

# These leave what a function computes as it is.
_DECORATORS = (
    *("numba.jit", "numba.njit", "numba.extending.register_jitable", "cython.", "dace.program"),
    *("tc_onnx.lift", "torch.jit.script", "line_profiler.profile"),
)
_EXPORTS = {"math": dir(math), "numpy": np.__all__, "itertools": ["product"], "numba": ["jit", "njit", "prange"]}
_HARNESS_WORDS = {"print", "open", "input", "random", "default_rng", "time", "timeit", "perf_counter", "argv"}
_HARNESS_WORDS |= {"ArgumentParser", "assert_allclose"}
_LOOPS = (ast.For, ast.While, ast.comprehension)


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.removeprefix("\ufeff").encode(errors="replace").decode())
    except SyntaxError as error:
        raise InputError(f"line {error.lineno or 1}: {error.msg}") from None
    except (MemoryError, RecursionError):
        raise InputError("line 1: the file is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"line 1: {error}") from None


class File:
    def __init__(self, module: ast.Module) -> None:
        statements = list(_run_on_import(module.body))
        self._definitions: dict[str, ast.FunctionDef | ast.expr | str] = {}
        self._starred: dict[str, str] = {}
        self._open: set[str] = set()
        self._known: dict[str, object] = {}
        for statement in statements:
            self._note(statement)
        counts = Counter(bound_names([s for s in statements if not isinstance(s, ast.Import | ast.ImportFrom)]))
        counts.update(name for node in ast.walk(module) if isinstance(node, ast.Global) for name in node.names * 2)
        is_stated = {name: not isinstance(meaning, str) for name, meaning in self._definitions.items()}
        self._variables = {name for name, count in counts.items() if count > is_stated.get(name, 0)}
        self._touched = set(_touched(module))

    @property
    def candidates(self) -> list[Candidate]:
        found = []
        for name, function in self._definitions.items():
            if isinstance(function, ast.FunctionDef):
                nodes = [node for statement in function.body for node in ast.walk(statement)]
                own = {*bound_names(function.body), *(parameter.arg for parameter in parameters_of(function))}
                names = {node.id for node in nodes if isinstance(node, ast.Name)} - own
                words = names | {node.attr for node in nodes if isinstance(node, ast.Attribute)}
                has_loops = any(isinstance(node, _LOOPS) for node in nodes)
                found.append(Candidate(name, has_loops, names, not words.isdisjoint(_HARNESS_WORDS)))
        return found

    def function(self, name: str) -> Function:
        """The last of that name."""
        node = self._definitions[name]
        assert isinstance(node, ast.FunctionDef)
        for decorator in node.decorator_list:
            try:
                meaning = self._evaluate(decorator.func if isinstance(decorator, ast.Call) else decorator)
            except Obstacle:
                meaning = None
            if not (isinstance(meaning, Named) and meaning.path.startswith(_DECORATORS)):
                text = ast.unparse(decorator)[:40]
                raise Refusal(decorator.lineno, f"the decorator '{text}' may change what '{name}' does")
        defaults = defaults_of(node)
        return Function(node, self.lookup, lambda parameter: self._evaluate(defaults[parameter]), frozenset(defaults))

    def lookup(self, name: str) -> object:
        if name in self._variables or name in self._open:
            raise Obstacle(f"the global '{name}' is no constant; make it an argument")
        match self._definitions.get(name) or self._starred.get(name):
            case str(path):
                return named(path)
            case ast.FunctionDef():
                return self.function(name)
            case ast.expr() as node:
                return self._constant(name, node)
        if not hasattr(builtins, name):
            raise Obstacle(f"'{name}' is not defined")
        return Named(f"builtins.{name}")

    def _constant(self, name: str, node: ast.expr) -> object:
        if name not in self._known:
            self._open.add(name)
            try:
                self._known[name] = self._evaluate(node)
            except Obstacle:
                raise Obstacle(f"the global '{name}' is no constant; make it an argument") from None
            finally:
                self._open.remove(name)
        thing = self._known[name]
        is_written_out = any(isinstance(part, ast.List | ast.Tuple) and len(part.elts) > 1 for part in ast.walk(node))
        if (
            isinstance(thing, Value)
            and thing.rank
            and (name in self._touched or not is_written_out or _is_filled(thing))
        ):
            raise Obstacle(f"the global '{name}' is an array that may change; make it an argument")
        return thing

    def _evaluate(self, node: ast.expr) -> object:
        """An expression outside all functions, which must need no steps."""
        function = ast.Lambda(ast.arguments([], [], None, [], [], None, []), node, lineno=node.lineno)
        writer, findings = Writer(node.lineno, [], {}), Findings({})
        thing = Frame(writer, findings, Function(function, self.lookup, self.lookup, frozenset())).evaluate(node)
        if writer.steps or findings.obstacles or isinstance(thing, Collector):
            raise Obstacle(f"'{ast.unparse(node)[:40]}' is no constant")
        return thing

    def _note(self, statement: ast.stmt) -> None:
        match statement:
            case ast.FunctionDef(name):
                self._definitions[name] = statement
            case ast.ImportFrom(module, [ast.alias("*")], 0):
                self._starred |= {name: f"{module}.{name}" for name in _EXPORTS.get(module or "", ())}
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                self._definitions |= {imported_name(alias): imported_path(statement, alias) for alias in aliases}
            case ast.Assign(targets, value):
                for target in targets:
                    self._note_assignment(target, value)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._note_assignment(target, value)

    def _note_assignment(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Name(name), _:
                self._definitions[name] = value
            case ast.Tuple(targets), ast.Tuple(values) if len(targets) == len(values):
                for pair in zip(targets, values, strict=True):
                    self._note_assignment(*pair)


def _is_filled(array: Value) -> bool:
    """As by `np.zeros`, for other code to store in."""
    return not array.element.variables


def _run_on_import(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Imports are taken to succeed."""
    for statement in statements:
        match statement:
            case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), _, otherwise):
                yield from _run_on_import(otherwise)
            case ast.Try(body, _, otherwise, last) if isinstance(body[0], ast.Import | ast.ImportFrom):
                yield from _run_on_import([*body, *otherwise, *last])
            case _:
                yield statement


def _touched(module: ast.Module) -> Iterator[str]:
    """The names whose objects something may change: all but those that are only subscripted, measured or run over."""
    harmless: set[ast.AST] = set()
    for node in ast.walk(module):
        match node:
            case ast.Subscript(owner, _, ast.Store() | ast.Del()):
                yield from (part.id for part in ast.walk(owner) if isinstance(part, ast.Name))
            case ast.Subscript(owner) | ast.For(iter=owner) | ast.comprehension(iter=owner):
                harmless.add(owner)
            case ast.Attribute(owner, "shape" | "size") | ast.Call(ast.Name("len" | "enumerate" | "sum"), [owner]):
                harmless.add(owner)
            case ast.BinOp(left, _, right):
                harmless |= {left, right}
            case ast.Name(name, ast.Load()) if node not in harmless:
                yield name
