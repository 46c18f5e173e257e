"""Translates types and declarations, and keeps the scopes that they are in."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod

from pycparser import c_ast

from tc_onnx.lang.dtypes import INT32, DType
from tc_onnx.lang.ir import Const, Expr, const, index
from tc_onnx.lifting.sources.c.arithmetic import as_index, binary, converted
from tc_onnx.lifting.sources.c.datatypes import (
    ArrayOf,
    Opaque,
    PointerTo,
    Struct,
    Type,
    basic_type,
    element_type,
    levels,
)
from tc_onnx.lifting.sources.c.expressions import Expressions
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.pointers import Place, Pointer, PointerVariable
from tc_onnx.lifting.sources.c.syntax import definitions_in
from tc_onnx.lifting.sources.c.values import Meaning, Record, Value, as_number


@dataclass
class Frame:
    """The state of one function's translation. Declarations at the level of the file have an empty one."""

    changed: set[str] = field(default_factory=set)
    names: ChainMap[str, Meaning | Type] = field(default_factory=ChainMap)
    result: Place | PointerVariable | None = None
    loops: int = 0  # that are open
    spare: dict[tuple[str, Type], Place] = field(default_factory=dict)  # scalars whose scope has ended


class Declarations(Expressions):
    frame: Frame

    @abstractmethod
    def look_up_in_file(self, name: str) -> Meaning | Type: ...

    @contextmanager
    def entered(self, frame: Frame) -> Iterator[None]:
        outer, line, self.frame = self.frame, self.builder.line, frame
        yield
        self.frame, self.builder.line = outer, line

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.frame.names = self.frame.names.new_child()
        yield
        self.frame.names = self.frame.names.parents

    def release_scalars(self) -> None:
        """Those of the innermost scope, so that the counter of each `for (int i ...)` can be called `i`."""
        for name, meaning in self.frame.names.maps[0].items():
            if isinstance(meaning, Place) and isinstance(meaning.address.target, DType):
                self.frame.spare[name, meaning.address.target] = meaning

    def _find(self, name: str) -> Meaning | Type:
        return self.frame.names[name] if name in self.frame.names else self.look_up_in_file(name)

    def look_up(self, name: str) -> Meaning:
        if isinstance(found := self._find(name), Type):
            raise Mistake(f"'{name}' is a type")
        return found

    def _named_type(self, name: str) -> Type:
        if not isinstance(found := self._find(name), Type):
            raise Mistake(f"'{name}' is no type")
        return found

    def type_of(self, node: c_ast.Node) -> Type:
        match node:
            case c_ast.Typename(type=inner) | c_ast.TypeDecl(type=inner):
                return self.type_of(inner)
            case c_ast.IdentifierType(names=words):
                return basic_type(words) or self._named_type(words[0])
            case c_ast.PtrDecl(type=inner):
                return PointerTo(self.type_of(inner))
            case c_ast.ArrayDecl(type=inner, dim=written):
                extent = self.builder.extent(as_index(self.number(written)), "extent") if written else None
                return ArrayOf(self.type_of(inner), extent)
            case c_ast.Struct(name=name, decls=members):
                return Struct(tuple(members)) if members is not None else self._named_type(f"struct {name}")
            case c_ast.Enum():
                return INT32
        return Opaque("function" if isinstance(node, c_ast.FuncDecl) else type(node).__name__.lower())

    def define(self, name: str, node: c_ast.Node) -> None:
        """Defines a type or a constant."""
        if isinstance(node, c_ast.Enum):
            value: Expr = const(-1, INT32)
            for enumerator in node.values:
                value = self.number(enumerator.value) if enumerator.value else binary("+", value, const(1, INT32))
                self.frame.names[enumerator.name] = value
        else:
            self.frame.names[name] = self.type_of(node.type if isinstance(node, c_ast.Typedef) else node)

    def declare(self, declaration: c_ast.Node) -> None:
        for name, node in definitions_in(declaration):
            if not isinstance(node, c_ast.Decl):
                self.define(name, node)
            elif "extern" in node.storage:
                self.frame.names[name] = self.look_up_in_file(name)
            elif "static" in node.storage and not is_constant(node):
                raise Obstacle(f"'{name}' is static, so it keeps its value from one call to the next")
            else:
                self.declare_variable(node)

    def declare_variable(self, declaration: c_ast.Decl) -> None:
        name, of, initial = declaration.name, self.type_of(declaration.type), declaration.init
        if isinstance(of, ArrayOf):
            self.frame.names[name] = self._array(name, of, initial)
        elif initial is None:
            self.frame.names[name] = self.variable(name, of)
        else:
            if isinstance(of, PointerTo):  # as in `p = malloc(n * sizeof *p)`
                self.frame.names[name] = PointerVariable(self.builder, name, of.inner, moves=False)
            value = self.value(initial)
            is_known = isinstance(value, Expr) and self.builder.is_fixed(value)
            self.bind(name, of, value, in_place=is_known and name not in self.frame.changed)

    def variable(self, name: str, of: Type) -> Place | PointerVariable:
        if isinstance(of, PointerTo | ArrayOf):
            return PointerVariable(self.builder, name, of.inner, moves=name in self.frame.changed)
        spare = self.frame.spare.pop((name, of), None)
        return spare or Place(Pointer.to_scalar(self.builder.scalar(name, element_type(of))))

    def bind(self, name: str, of: Type, value: Value, *, in_place: bool) -> None:
        """Makes a variable with that value. `in_place` lets the name of a number stand for the value itself."""
        if isinstance(value, Record) and isinstance(of, PointerTo) and isinstance(of.inner, Struct):
            self.frame.names[name] = value
        elif isinstance(of, DType) and in_place:
            self.frame.names[name] = converted(as_number(value), of)
        else:
            self.frame.names[name] = variable = self.variable(name, of)
            self.assign(variable, value)

    def _array(self, name: str, of: ArrayOf, initial: c_ast.Node | None) -> Place:
        if initial is None:
            return Place(self.storage.local(name, of))
        inner = [level.extent if isinstance(level, ArrayOf) else None for level in levels(of.inner)]
        shape = [extent.value for extent in inner if isinstance(extent, Const) and extent.value > 0]
        if not isinstance(initial, c_ast.InitList) or len(shape) < len(inner):
            raise Obstacle(f"the initialiser of '{name}' is no list of numbers")
        elements = dict(_positions(initial, shape))
        rows = max(elements, default=0) // prod(shape) + 1
        if isinstance(of.extent, Const) and rows > of.extent.value:
            raise Mistake(f"'{name}' has too many initialisers")
        whole = Place(self.storage.local(name, ArrayOf(of.inner, of.extent or index(rows))))
        array = whole.address.array
        strides = [prod(shape[axis:]) for axis in range(len(shape) + 1)][-len(array.shape) :]
        for position, node in elements.items():
            if (value := converted(self.number(node), array.dtype)) is not const(0, array.dtype):
                subscripts = [position // strides[0], *(position % a // b for a, b in pairwise(strides))]
                self.builder.store(array(*subscripts), value)
        return whole


def is_constant(declaration: c_ast.Decl) -> bool:
    return "const" in declaration.quals and bool(declaration.init) and not isinstance(declaration.type, c_ast.PtrDecl)


def _positions(initial: c_ast.InitList, row: Sequence[int]) -> Iterator[tuple[int, c_ast.Node]]:
    """Each number of an initialiser, with its row-major position. Inner braces are optional."""
    position = 0
    for item in initial.exprs:
        if not isinstance(item, c_ast.InitList):
            yield position, item
            position += 1
            continue
        shape = next(row[axis:] for axis in range(len(row) + 1) if position % prod(row[axis:]) == 0)
        for offset, node in _positions(item, shape[1:]):
            if offset >= prod(shape):
                raise Mistake("a row has too many initialisers")
            yield position + offset, node
        position += prod(shape)
