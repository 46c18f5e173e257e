"""Translates the function that is lifted. Its parameters, and the globals that it uses, are the program's."""

from collections.abc import Mapping
from dataclasses import replace

from pycparser import c_ast

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX, INT32, INT64, DType
from tc_onnx.lang.ir import Const, Expr, Read, Tensor, Var, cast, const
from tc_onnx.lifting.program import Parameter, Program, Refusal, Skip
from tc_onnx.lifting.sources.c.arithmetic import ZERO, converted
from tc_onnx.lifting.sources.c.builder import Builder, stored_in
from tc_onnx.lifting.sources.c.datatypes import ArrayOf, Opaque, PointerTo, Struct, Type, element_type
from tc_onnx.lifting.sources.c.declarations import Frame, is_constant
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.headers import CONSTANTS, TYPEDEFS
from tc_onnx.lifting.sources.c.pointers import NULL, Place, Pointer, Reshaped
from tc_onnx.lifting.sources.c.statements import Statements
from tc_onnx.lifting.sources.c.storage import Layouts, Storage
from tc_onnx.lifting.sources.c.syntax import changed_names, parameters_of
from tc_onnx.lifting.sources.c.unit import Unit
from tc_onnx.lifting.sources.c.values import Meaning, Record, Value, value_of

# Orders the program's parameters: the function's own and then globals, each struct's members in its place.
Rank = tuple[int, ...]


def translate(unit: Unit, name: str, sizes: Mapping[str, int]) -> Program:
    """`sizes` gives values to names that the file does not define."""
    layouts: dict[str, Expr | None] = {}
    while True:
        function = _Function(unit, name, sizes, layouts)
        try:
            return function.program()
        except Reshaped as change:
            layouts[change.array] = change.row_length
        except Obstacle as obstacle:
            raise Refusal(function.builder.line, str(obstacle)) from None
        except Mistake as mistake:
            raise InputError(f"line {function.builder.line}: {mistake}") from None
        except RecursionError:
            raise InputError(f"line {function.builder.line}: this is nested too deeply") from None


class _Function(Statements):
    def __init__(self, unit: Unit, name: str, sizes: Mapping[str, int], layouts: Layouts) -> None:
        self.unit, self.sizes, self.callers = unit, sizes, [name]
        self.definition = unit.function(name)
        self.builder = Builder(self.definition.decl.coord.line)
        self.storage = Storage(self.builder, layouts)
        self.frame, self.file = Frame(changed_names(self.definition.body)), Frame()
        self.parameters: dict[Rank, Parameter] = {}
        self.open_sizes: dict[Var, int] = {}  # names that nothing defines, and where each is first used

    def program(self) -> Program:
        line, declarations = self.builder.line, parameters_of(self.definition)
        self.builder.names.update(declaration.name for declaration in declarations)
        copies = [self._parameter(declaration, (0, position)) for position, declaration in enumerate(declarations)]
        returned = self._returned(self.run_body(self.definition))
        body = (*self.builder.prologue, *self.builder.blocks[0])
        changed = stored_in(body)
        self.builder.line = line
        for record in filter(None, copies):
            record.check_unchanged(changed)
        # The caller sees what is stored in a global, and in a member of a struct that it lends.
        parameters = tuple(
            replace(each, is_value=False, default=None) if each.tensor in changed and rank[:-1] != (0,) else each
            for rank, each in sorted(self.parameters.items())
        )
        self._check_open_sizes(parameters)
        body = body[:-1] if body and isinstance(body[-1], Skip) else body
        return Program(self.callers[0], line, parameters, body, returned)

    def _parameter(self, declaration: c_ast.Decl, rank: Rank) -> Record | None:
        """Gives the struct, if the function gets a copy of one."""
        self.locate(declaration)
        name = declaration.name
        with self.builder.as_on_entry():
            of = self.type_of(declaration.type)
        meaning = self._of_caller(name, of, rank)
        if isinstance(of, ArrayOf | PointerTo):
            self.frame.names[name] = meaning if isinstance(meaning, Record) else self._own_pointer(name, of, meaning)
            return None
        self.frame.names[name] = meaning
        if isinstance(meaning, Place) and name not in self.frame.changed:
            self.builder.unchanging.add(meaning.address.array)
        return meaning if isinstance(meaning, Record) else None

    def _own_pointer(self, name: str, of: Type, meaning: Meaning) -> Meaning:
        variable, start = self.variable(name, of), value_of(meaning)
        assert isinstance(start, Pointer)
        self.assign(variable, start)
        return variable

    def _of_caller(self, name: str, of: Type, rank: Rank, default: Expr | None = None) -> Meaning:
        """Adds a parameter to the program. The name comes from the builder."""
        match of:
            case (Struct() as struct) | PointerTo(Struct() as struct):
                return Record(name, lambda member: self._member(name, struct, member, rank))
            case ArrayOf() | PointerTo():
                self.parameters[rank], start = self.storage.of_caller(name, of)
                if any(extent.depends_on_data for extent in start.array.shape):
                    raise Obstacle(f"the shape of '{name}' depends on more than integer parameters")
                return Place(replace(start, target=of)) if isinstance(of, ArrayOf) else start
        variable = Tensor(name, element_type(of), ())
        initial = converted(default, variable.dtype) if default else None
        self.parameters[rank] = Parameter(variable, True, default=initial.value if isinstance(initial, Const) else None)
        return Place(Pointer.to_scalar(variable()))

    def _member(self, owner: str, struct: Struct, name: str, rank: Rank) -> Meaning:
        for position, member in enumerate(struct.members):
            if member.name == name:
                if member.bitsize:
                    raise Obstacle(f"'{name}' is a bit field")
                with self.entered(self.file):
                    of = self.type_of(member.type)
                return self._of_caller(self.builder.name(f"{owner}_{name}"), of, (*rank, position))
        raise Mistake(f"'{owner}' has no member '{name}'")

    def _returned(self, result: Value) -> tuple[Tensor, ...]:
        if isinstance(result, Read):
            return (result.tensor,)
        if isinstance(result, Pointer) and all(subscript is ZERO for subscript in result.subscripts):
            return (result.array,)
        if result is not None:
            raise Obstacle("the function returns a pointer that may not be to the start of an array")
        return ()

    def look_up_in_file(self, name: str) -> Meaning | Type:
        """A declaration of the file is translated when it is first needed."""
        if name not in self.file.names:
            if name not in self.unit.definitions:
                return self._undeclared(name)
            with self.entered(self.file), self.builder.block(self.builder.prologue):
                self._define_global(name, self.unit.definitions[name])
        return self.file.names[name]

    def _define_global(self, name: str, node: c_ast.Node) -> None:
        self.locate(node)
        if not isinstance(node, c_ast.Decl):
            self.define(name, node)
        elif is_constant(node):
            self.declare_variable(node)
        else:
            of = self.type_of(node.type)
            if isinstance(of, PointerTo) and node.init and self.value(node.init) is not NULL:
                raise Obstacle(f"the global '{name}' points into another")
            default = self.number(node.init) if node.init and isinstance(of, DType) else None
            rank = 1, list(self.unit.definitions).index(name)
            self.file.names[name] = self._of_caller(self.builder.name(name), of, rank, default)

    def _undeclared(self, name: str) -> Meaning | Type:
        if name in self.unit.functions:
            raise Obstacle(f"the function '{name}' is used as a value")
        if name == "NULL":
            return NULL
        if known := TYPEDEFS.get(name) or CONSTANTS.get(name):
            return known
        if name in self.sizes:
            return const(self.sizes[name], INT32 if abs(self.sizes[name]) <= INT32.limits[1] else INT64)
        if name in self.unit.sizes:
            size = Var(self.builder.name(name), INDEX)
            self.open_sizes[size], self.file.names[name] = self.builder.line, cast(size, INT32)
            return self.file.names[name]
        if fault := self.unit.fault_in(name.removeprefix("struct ")):
            raise fault
        if name.startswith("struct "):
            return Opaque(name)
        raise Mistake(self.unit.missing(name))

    def _check_open_sizes(self, parameters: tuple[Parameter, ...]) -> None:
        extents = {extent for parameter in parameters for extent in parameter.tensor.shape}
        for size, line in self.open_sizes.items():
            if size not in extents:
                advice = f"If it is a size, give it with --dim {size.name}=100, for example"
                raise InputError(f"line {line}: {self.unit.missing(size.name)}. {advice}")
