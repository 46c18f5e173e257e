"""From source text to checked comprehensions, in which each tensor is written once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from types import MappingProxyType
from typing import Any

from lark import Token

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.expressions import Scope
from tc_onnx.lang.header import Header
from tc_onnx.lang.ir import Comprehension, Const, Expr, Tensor, Var, index
from tc_onnx.lang.statements import Body
from tc_onnx.lang.syntax import Syntax, blame, plain_text, read_syntax
from tc_onnx.lang.transform import map_tensors
from tc_onnx.lang.traverse import fresh_names


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: DType
    rank: int


class Definition:
    """One `def`, checked as far as it can be without the values of its scalars."""

    name: str
    parameters: tuple[Parameter, ...]
    outputs: tuple[str, ...]
    static_scalars: tuple[str, ...]  # the integer scalars that decide shapes
    accumulators: tuple[str, ...]  # the outputs whose first statement is `op=` without `!`
    general: Comprehension  # in which the static scalars are size variables

    def __init__(self, source: str, tree: Syntax) -> None:
        parts: list[Any] = tree.children
        name, inputs, outputs, *self._statements = parts
        self._source, self._header = source, Header.read(source, inputs, outputs)
        self._taken = {str(token) for token in tree.scan_values(lambda value: isinstance(value, Token))}
        self.name = str(name)
        self.parameters = tuple(Parameter(n, d.dtype, len(d.dimensions)) for n, d in self._header.inputs.items())
        self.outputs = tuple(self._header.outputs)
        self.static_scalars = self._header.static_scalars(self._statements)
        first = {str(s.children[0]): s.children[2] for s in reversed(self._statements)}
        self.general = self._build({name: Var(name, INDEX) for name in self.static_scalars}, {})
        self.accumulators = tuple(name for name in self.outputs if first[name] != "=" and first[name][-1] != "!")

    def comprehension(
        self, scalars: Mapping[str, int] = MappingProxyType({}), *, accumulates: bool = False
    ) -> Comprehension:
        """With the static scalars' values in it. Its inputs are the other parameters.

        If it `accumulates`, the old contents of each accumulator follow as further inputs.
        """
        values = {name: self._value(name, scalars) for name in self.static_scalars}
        afresh = self._build(values, {}) if values else self.general
        if not (accumulates and self.accumulators):
            return afresh
        buffers = {
            output.name: Tensor(next(fresh_names(f"{output.name}_old", self._taken)), output.dtype, output.shape)
            for output in afresh.outputs
            if output.name in self.accumulators
        }
        return self._build(values, buffers)

    def _value(self, name: str, scalars: Mapping[str, int]) -> Expr:
        dtype = self._header.inputs[name].dtype
        if name not in scalars:
            raise InputError(f"'{self.name}' needs a value for '{name}', which decides its shapes")
        lowest, highest = dtype.limits[0], min(dtype.limits[1], INDEX.limits[1])
        value: Any = scalars[name]
        if not (isinstance(value, Integral) and lowest <= int(value) <= highest):
            raise InputError(f"'{name}' must be a whole number from {lowest} to {highest}, not {value!r}")
        return index(int(value))

    def _build(self, scalars: Mapping[str, Expr], buffers: Mapping[str, Tensor]) -> Comprehension:
        inputs, sizes = self._inputs(scalars)
        taken = self._taken | {buffer.name for buffer in buffers.values()}
        body = Body(self._source, inputs, sizes, self._header.annotations, buffers, taken)
        for statement in self._statements:
            body.add(statement)
        for name, place in self._header.outputs.items():
            if name not in body.written:
                with blame(self._source, place):
                    raise InputError(f"the output '{name}' is never assigned; write to it, or remove it")
        outputs = tuple(body.written[name] for name in self.outputs)
        versioned = Comprehension(self.name, (*inputs.values(), *buffers.values()), outputs, tuple(body.statements))
        latest = {tensor: name for name, tensor in body.written.items()}
        return map_tensors(versioned, lambda t: Tensor(latest.get(t, t.name), t.dtype, t.shape))

    def _inputs(self, scalars: Mapping[str, Expr]) -> tuple[dict[str, Tensor], dict[str, Expr]]:
        """The tensors, and the sizes: the static scalars and each new name in a dimension."""
        tensors: dict[str, Tensor] = {}
        scope = Scope(self._source, tensors, dict(scalars))
        for name, declaration in self._header.inputs.items():
            if name not in scalars:
                shape = tuple(_dimension(scope, tree) for tree in declaration.dimensions)
                tensors[name] = Tensor(name, declaration.dtype, shape)
        places = {name: self._header.inputs[name].place for name in tensors} | self._header.outputs
        for name in filter(scope.values.__contains__, places):
            with blame(self._source, places[name]):
                raise InputError(f"'{name}' is declared twice, since it is also a size; choose another name")
        return tensors, scope.values


def _dimension(scope: Scope, tree: Syntax) -> Expr:
    extent = scope.size(tree, "a dimension")
    if isinstance(extent, Const) and extent.value < 0:
        with blame(scope.source, tree):
            raise InputError(f"a dimension must be at least 0, not {extent.value}")
    return extent


def definitions(source: str) -> dict[str, Definition]:
    """Every `def` in the text, by name."""
    source = plain_text(source)
    found: dict[str, Definition] = {}
    trees: list[Any] = read_syntax(source, "program").children
    for tree in trees:
        with blame(source, name := tree.children[0]):
            if name in found:
                raise InputError(f"'{name}' is defined twice; choose another name")
            found[str(name)] = Definition(source, tree)
    return found


def definition_in(source: str, name: str | None) -> Definition:
    """A source with one def needs no name."""
    found = definitions(source)
    if name is None and len(found) == 1:
        return next(iter(found.values()))
    if name is None or name not in found:
        lack = "a name must choose a def" if name is None else f"the source has no def named '{name}'"
        raise InputError(f"{lack}; it has {', '.join(map(repr, found)) or 'none'}")
    return found[name]


@lru_cache(256)
def comprehension_in(
    source: str, name: str | None, scalars: tuple[int, ...], *, accumulates: bool = False
) -> Comprehension:
    """`scalars` has the values of the static ones, in the order of the parameters."""
    definition = definition_in(source, name)
    if len(scalars) != len(definition.static_scalars):
        wanted = ", ".join(definition.static_scalars)
        raise InputError(f"'{definition.name}' has the static scalars ({wanted}), but is given {len(scalars)}")
    return definition.comprehension(dict(zip(definition.static_scalars, scalars, strict=True)), accumulates=accumulates)


def parse(source: str) -> dict[str, Comprehension]:
    """Every `def` in the text, by name, with its static scalars as size variables."""
    return {name: definition.general for name, definition in definitions(source).items()}
