"""What stays the same when a model is trained again, or its values are renamed."""

import hashlib
from collections.abc import Container

from onnx import AttributeProto

from tc_onnx.graph.model import Node
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.printer import format_expression

_STRUCTURAL = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.STRING)  # the others may hold weights


def architecture(graph: Graph, marked: Container[Node]) -> str:
    """A digest of the nodes in running order, their wiring, their values' types and shapes, and which are marked."""
    numbers: dict[str, int] = {}

    def value(name: str) -> object:
        if name in graph.constants:  # an exporter merges weights that happen to be equal
            return graph.constants[name].data_type, list(graph.constants[name].dims)
        element = graph.element(name) if name in graph.types else None
        shape = list(map(format_expression, graph.shape(name) or ()))
        return numbers.setdefault(name, len(numbers)), element, shape, name in graph.model.outputs

    digest = hashlib.sha256()
    for node in graph.nodes:
        proto = node.proto
        attributes = sorted((a.name, a.i, list(a.ints), a.s) for a in proto.attribute if a.type in _STRUCTURAL)
        values = [[value(name) for name in names] for names in (proto.input, proto.output)]
        digest.update(repr((proto.domain, proto.op_type, attributes, values, node in marked)).encode())
    return digest.hexdigest()[:32]
