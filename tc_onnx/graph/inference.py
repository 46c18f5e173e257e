"""Types and shapes, node by node. ONNX infers what it can, and where there is a rule of ours, that counts."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import onnx
from onnx import helper

from tc_onnx.graph.constants import inlined
from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import NodeView, Unknown
from tc_onnx.graph.pinning import is_name, shape_of
from tc_onnx.graph.shape_rules import RULES, OpenNode, Shape
from tc_onnx.graph.sizes import RANK, Origin
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.ir import Call, Const, Expr, OpenExtent, index
from tc_onnx.nodes.protos import SMALL
from tc_onnx.nodes.reading import comprehension_of, element_type, fit_of

# ONNX may get the first one's rank wrong, and gives the others no shape before opset 16.
_MISINFERRED = ("ConvTranspose", "GreaterOrEqual", "LessOrEqual")


class Inference:
    """Starts from the types that the graph is given. Each distrusted dimension gets a variable of its own."""

    def __init__(self, graph: Graph, distrusted: Collection[Origin]) -> None:
        self.graph, self.distrusted = graph, distrusted
        self._named: dict[str, Expr] = {}
        for name, value_type in graph.types.items():
            if (shape := shape_of(value_type)) is not None:
                graph.shapes[name] = tuple(self._given(Origin(name, n), d) for n, d in enumerate(shape))

    def infer(self, node: Node) -> None:
        graph = self.graph
        if not all(name in graph.types for name in node.inputs):
            return
        shapes = (graph.shape(name) or () for name in node.inputs)
        labels = {e: f"e{n}" for n, e in enumerate(e for shape in shapes for e in shape if e.variables)}
        if not (inferred := self._by_onnx(node, labels)):
            return  # a rule takes the node to be valid
        is_open = bool(labels) or any(name in graph.arithmetic for name in node.inputs)
        ruled = self._by_rule(node) if is_open or node.proto.op_type in _MISINFERRED else None
        extents = {label: extent for extent, label in labels.items()}
        for name, found in inferred.items():
            shape = ruled
            if shape is None and (dimensions := shape_of(found)) is not None:
                shape = [index(d) if isinstance(d, int) else extents.get(d) for d in dimensions]
            if name not in graph.types:
                self._record(node, name, found, shape)

    def infer_layer(self, node: Node) -> None:
        """A layer's source gives its outputs' types and ranks, whatever is known of its inputs."""
        graph, fitted = self.graph, fit_of(node.proto, self.graph.types, self.graph.shapes)
        if fitted is None:
            graph.opaque.add(node)
        elif fitted.conditions:
            graph.conditions[node] = fitted.conditions
            for condition in fitted.conditions:
                if isinstance(condition, Call) and condition.op == "eq":
                    graph.variables.require_equal(*condition.args)
        for name, tensor in zip(node.outputs, comprehension_of(node.proto).outputs, strict=True):
            if name not in graph.types:
                shape: Shape = fitted.shape(tensor.shape) if fitted else [None] * len(tensor.shape)
                self._record(node, name, helper.make_tensor_type_proto(element_type(tensor.dtype), None), shape)

    def infer_joined(self, node: Node) -> None:
        """A ConcatFromSequence of pieces that lie in a stack."""
        view, stack = NodeView(node, self.graph), self.graph.stacks[node.inputs[0]]
        if self.graph.shape(stack) is None:
            return
        count, *shape = self.graph.shapes[stack]
        if view.attribute("new_axis"):
            shape.insert(view.attribute("axis") % (len(shape) + 1), count)
        elif -len(shape) <= view.attribute("axis") < len(shape):
            shape[view.attribute("axis")] *= count
        else:
            return
        self.record(node, node.outputs[0], self.graph.element(stack), shape)

    def record(self, node: Node, name: str, element: int, shape: Sequence[Expr]) -> None:
        """An output whose shape was worked out elsewhere. If runs have shown another, the node is opaque."""
        if name not in self.graph.types:
            self._record(node, name, helper.make_tensor_type_proto(element, None), shape)
        if self.graph.shape(name) != tuple(map(self.graph.variables.simplify, shape)):
            self.graph.opaque.add(node)

    def _given(self, origin: Origin, dimension: int | str) -> Expr:
        """Dimensions with one name are one size."""
        if isinstance(dimension, int):
            return index(dimension)
        if origin in self.distrusted or not is_name(dimension):
            return self.graph.variables.at(origin)
        if dimension not in self._named:
            self._named[dimension] = self.graph.variables.at(origin)
        return self._named[dimension]

    def _by_onnx(self, node: Node, labels: Mapping[Expr, str]) -> dict[str, onnx.TypeProto]:
        """With each open extent under a label. What ONNX cannot infer has no type, and so stays with ONNX Runtime."""
        graph = self.graph

        def typed(name: str) -> onnx.TypeProto:
            if graph.sizes(name) is not None or (shape := graph.shape(name)) is None:
                return graph.types[name]
            dimensions = [extent.value if isinstance(extent, Const) else labels[extent] for extent in shape]
            return helper.make_tensor_type_proto(graph.element(name), dimensions)

        if node.proto.op_type == "GroupNormalization":  # for which onnx 1.23 infers nothing
            return {node.outputs[0]: typed(node.inputs[0])}
        small = [name for name in node.inputs if name in graph.constants and graph.elements(name) <= SMALL]
        data = {name: inlined(graph.constants[name], graph.model) for name in small}
        with suppress(onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            schema, types = onnx.defs.get_schema(node.proto.op_type, node.opset), {n: typed(n) for n in node.inputs}
            opsets = [helper.make_opsetid("", node.opset)]
            return onnx.shape_inference.infer_node_outputs(schema, node.proto, types, data, None, opsets)
        return {}

    def _by_rule(self, node: Node) -> Shape | None:
        if node.proto.op_type not in RULES:
            return None
        view = OpenNode(node, self.graph)
        try:
            shape = RULES[node.proto.op_type](view)
        except (Unknown, OpenExtent):
            shape, view.is_opaque = None, True
        if view.is_opaque:
            self.graph.opaque.add(node)
        elif view.conditions:
            self.graph.conditions[node] = view.conditions
        return shape

    def _record(self, node: Node, name: str, found: onnx.TypeProto, shape: Shape | None) -> None:
        graph, element = self.graph, found.tensor_type.elem_type
        if shape is None:
            graph.types[name] = found
        elif Origin(name, RANK) in self.distrusted:
            graph.types[name] = helper.make_tensor_type_proto(element, None)
        else:
            graph.shapes[name] = own = tuple(self._extent(node, Origin(name, n), e) for n, e in enumerate(shape))
            numbers = [extent.value if isinstance(extent, Const) else None for extent in own]
            graph.types[name] = helper.make_tensor_type_proto(element, numbers)

    def _extent(self, node: Node, origin: Origin, inferred: Expr | None) -> Expr:
        if inferred is None or origin in self.distrusted:
            self.graph.opaque.add(node)
            return self.graph.variables.at(origin)
        return self.graph.variables.extent(inferred)
