"""A standard node's parameters, wherever its opset keeps them. Shape rules and patterns both read them here."""

from typing import Any

import onnx

from tc_onnx.graph.model import Array, Node
from tc_onnx.graph.sizes import Extents
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.ir import Expr, index


class Unknown(Exception):
    """Something that is asked for is not known before the model runs."""


class NodeView:
    def __init__(self, node: Node, graph: Graph) -> None:
        self.node, self.graph = node, graph
        self.op_type, self.opset = node.proto.op_type, node.opset
        self.schema = onnx.defs.get_schema(self.op_type, self.opset)
        self.unread_attributes = {attribute.name for attribute in node.proto.attribute}

    def has_input(self, position: int) -> bool:
        return position < len(self.node.proto.input) and bool(self.node.proto.input[position])

    def shape(self, position: int = 0) -> Extents:
        """Of an input."""
        if (shape := self.graph.shape(self.node.proto.input[position])) is None:
            raise Unknown("the shape of one of its values is unknown")
        return shape

    def is_constant(self, position: int) -> bool:
        return self.node.proto.input[position] in self.graph.constants

    def constant(self, position: int) -> Array:
        if not self.is_constant(position):
            raise Unknown(f"its input '{self.schema.inputs[position].name}' is not a constant")
        return self.graph.array(self.node.proto.input[position])

    def attribute(self, name: str, default: Any = None) -> Any:
        """The attribute's value, or else its default at this opset, or else `default`."""
        self.unread_attributes.discard(name)
        found = [attribute for attribute in self.node.proto.attribute if attribute.name == name]
        if name in self.schema.attributes and self.schema.attributes[name].default_value.type:
            found.append(self.schema.attributes[name].default_value)
        value = onnx.helper.get_attribute_value(found[0]) if found else default
        return value.decode() if isinstance(value, bytes) else value

    def numbers(self, name: str) -> list[Any]:
        """A list that older opsets have as an attribute and newer ones as an input. It is empty if left out."""
        if (position := self._position(name)) is None:
            return list(self.attribute(name, ()))
        return list(self.constant(position).ravel().tolist())

    def expressions(self, name: str) -> list[Expr]:
        """Such a list of integers, which may depend on open sizes."""
        position = self._position(name)
        values = None if position is None else self.graph.expressions(self.node.proto.input[position])
        return list(map(index, self.numbers(name) if values is None else values.flat))

    def length(self, name: str) -> int:
        """Of such a list, whose values need not be known."""
        if (position := self._position(name)) is None:
            return len(self.numbers(name))
        if not (sizes := self.graph.sizes(self.node.proto.input[position])):
            raise Unknown(f"the length of its input '{name}' is unknown")
        return sizes[0]

    def _position(self, name: str) -> int | None:
        names = [parameter.name for parameter in self.schema.inputs]
        return names.index(name) if name in names and self.has_input(names.index(name)) else None
