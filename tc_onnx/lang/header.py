"""The parameters and outputs of a `def`, and which of its scalars decide shapes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lark import Token, Tree

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BY_NAME, INDEX, MEANT, DType
from tc_onnx.lang.syntax import Syntax, blame


@dataclass(frozen=True)
class Declaration:
    place: Token  # its name
    dtype: DType
    dimensions: Sequence[Syntax]
    is_size: bool  # a bare `int64 N`


@dataclass(frozen=True)
class Header:
    inputs: dict[str, Declaration]
    outputs: dict[str, Token]
    annotations: dict[str, Declaration]  # of the outputs that have a type

    @classmethod
    def read(cls, source: str, inputs: Syntax, outputs: Syntax) -> "Header":
        header = cls({}, {}, {})
        parameters: list[Any] = [*inputs.children, *outputs.children]
        for position, tree in enumerate(parameters):
            is_input, name = position < len(inputs.children), str(place := tree.children[-1])
            with blame(source, place):
                if name in header.inputs or name in header.outputs:
                    raise InputError(f"'{name}' is declared twice; choose another name")
                if is_input and tree.data == "untyped":
                    raise InputError(f"the input '{name}' needs a type, as in 'float(N) {name}'")
            if not is_input:
                header.outputs[name] = place
            if tree.data != "untyped":
                (header.inputs if is_input else header.annotations)[name] = _declaration(source, *tree.children)
        return header

    def static_scalars(self, statements: Sequence[Any]) -> tuple[str, ...]:
        """The integer scalars in a dimension, in a bound, or in a subscript with an index that has no range yet."""
        dimensions = [tree for each in (*self.inputs.values(), *self.annotations.values()) for tree in each.dimensions]
        sizes = {name for tree in dimensions for name in _names(tree, {})}
        tensors = {*self.inputs, *(str(statement.children[0]) for statement in statements)}
        deciding = sizes.union(*(_deciding(statement, tensors, sizes) for statement in statements))
        return tuple(
            name
            for name, each in self.inputs.items()
            if each.is_size or (name in deciding and not each.dimensions and each.dtype.kind in "iu")
        )


def _declaration(source: str, type_name: Token, dimensions: Any, name: Token) -> Declaration:
    if type_name not in BY_NAME:
        with blame(source, type_name):
            meant = [MEANT[type_name]] if type_name in MEANT else BY_NAME
            raise InputError(f"'{type_name}' is not a type; write {' or '.join(meant)}")
    dtype = BY_NAME[type_name]
    return Declaration(name, dtype, dimensions.children if dimensions else (), dtype == INDEX and not dimensions)


def _deciding(statement: Any, tensors: Collection[str], sizes: Collection[str]) -> Iterator[str]:
    """The names on which the extents of a statement may depend."""
    lets: dict[str, set[str]] = {}
    ranged = set()
    for clause in statement.children[-1].children if statement.children[-1] else ():
        name, *parts = clause.children
        if clause.data == "let":
            lets[name] = _names(parts[1], lets)
        elif clause.data == "range":
            ranged.add(name)
            yield from (used for end in parts for used in _names(end, lets))
    for subscript in statement.children[1].children if statement.children[1] else ():  # which may size a scatter
        if subscript.data == "apply" and subscript.children[0] == "checked":
            yield from (name for extent in subscript.children[1].children[1:] for name in _names(extent, lets))
        elif (names := _names(subscript, lets)).difference(tensors, sizes):
            yield from names
    for read in statement.find_data("apply"):
        for subscript in read.children[1].children if read.children[0] in tensors else ():
            if (names := _names(subscript, lets)).difference(tensors, sizes, ranged):
                yield from names


def _names(tree: Any, lets: Mapping[str, set[str]]) -> set[str]:
    """Those that an expression uses outside its reads and its calls, but for `min` and `max`."""
    match tree.data, tree.children:
        case ("name", [name]) | ("apply", [name, Tree(children=[])]):
            return lets.get(name, {str(name)})
        case "apply", [name, _] if name not in ("min", "max"):
            return set()
    return {name for child in tree.children if isinstance(child, Tree) for name in _names(child, lets)}
