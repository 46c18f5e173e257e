"""What a shape rule sees of a node whose inputs have open sizes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import onnx

from tc_onnx.graph.model import Node
from tc_onnx.graph.sizes import Extents
from tc_onnx.lang.ir import Const, Expr, index

if TYPE_CHECKING:
    from tc_onnx.graph.analysis import Graph


class Unknown(Exception):
    """The rule needs something that is not known before the model runs."""


class OpenNode:
    def __init__(self, node: Node, graph: Graph) -> None:
        self.proto, self.graph, self.sizes = node.proto, graph, graph.variables
        self.schema = onnx.defs.get_schema(node.proto.op_type, node.opset)
        self.is_opaque = False  # whether the shapes alone fail to show that it runs, and how

    def shape(self, position: int = 0) -> Extents:
        if (shape := self.graph.shape(self.proto.input[position])) is None:
            raise Unknown
        return shape

    @property
    def shapes(self) -> list[Extents]:
        return [self.shape(position) for position, name in enumerate(self.proto.input) if name]

    def attribute(self, name: str) -> Any:
        return attribute_of(self.proto, self.schema, name)

    def extents(self, name: str, default: Iterable[int] | None = None) -> list[Expr]:
        """A list that is an input or, in older opsets, an attribute."""
        if source := self._source(name):
            if (values := self.graph.expressions(source)) is None:
                raise Unknown
            return list(values.flat)
        if (numbers := self.attribute(name) or default) is None:
            raise Unknown
        return list(map(index, numbers))

    def numbers(self, name: str, default: Iterable[int] | None = None) -> list[int]:
        extents = self.extents(name, default)
        if len(numbers := [extent.value for extent in extents if isinstance(extent, Const)]) < len(extents):
            raise Unknown
        return numbers

    def floats(self, name: str) -> list[float]:
        if (source := self._source(name)) not in self.graph.constants:
            raise Unknown
        return list(map(float, self.graph.array(source).flat))

    def length(self, name: str) -> int:
        """Of a list, whose values need not be known."""
        sizes = self.graph.sizes(source) if (source := self._source(name)) else (len(self.extents(name)),)
        if not sizes:
            raise Unknown
        return sizes[0]

    def lowest(self, extent: Expr) -> float:
        return self.sizes.lowest(extent)

    def _source(self, name: str) -> str:
        given = zip(self.schema.inputs, self.proto.input, strict=False)
        return next((source for parameter, source in given if parameter.name == name), "")


def attribute_of(node: onnx.NodeProto, schema: onnx.defs.OpSchema, name: str) -> Any:
    """The attribute's value, or else its default at the schema's opset, or else None."""
    found = [attribute for attribute in node.attribute if attribute.name == name]
    if name in schema.attributes and schema.attributes[name].default_value.type:
        found.append(schema.attributes[name].default_value)
    value = onnx.helper.get_attribute_value(found[0]) if found else None
    return value.decode() if isinstance(value, bytes) else value
