"""A model at pinned shapes: each value's type, with shape arithmetic and constants folded away."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tc_onnx.errors import RunError
from tc_onnx.graph.model import Array, Model, Node, has_raw_data, subgraphs
from tc_onnx.graph.pinning import shape_of
from tc_onnx.graph.probes import observe_shapes
from tc_onnx.graph.sessions import Feed, explained, open_session, session_options
from tc_onnx.lang.dtypes import BY_NAME, FLOAT, DType

DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in BY_NAME.values()}

# Random results must stay random, and ONNX Runtime must still see a quantised pattern.
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear", "QuantizeLinear")
_SMALL = 1024  # elements of a constant that could be a shape, an axis or a bound
_MOST_GROWTH = 1 << 18  # elements that folding a node may add to the model
_MOST_FOLDED = 1 << 27  # elements, which keeps a folded tensor within protobuf's limit


@dataclass(frozen=True)
class Graph:
    model: Model
    nodes: list[Node]  # those that are still needed, in running order
    types: dict[str, onnx.TypeProto]  # where known
    constants: dict[str, onnx.TensorProto]

    def sizes(self, name: str) -> tuple[int, ...] | None:
        """A value's shape, if all of it is known."""
        shape = shape_of(self.types[name]) if name in self.types else None
        sizes = tuple(extent for extent in shape or () if isinstance(extent, int))
        return sizes if sizes == shape else None

    @property
    def significant_bits(self) -> int:
        """The precision of the coarsest float type that its nodes write, and at most that of `float`."""
        known = (self.types[name] for node in self.nodes for name in node.outputs if name in self.types)
        dtypes = {FLOAT, *(DTYPES.get(each.tensor_type.elem_type, FLOAT) for each in known)}
        return min(dtype.significant_bits for dtype in dtypes if dtype.is_float)

    def array(self, name: str) -> Array:
        return self.model.array(self.constants[name])


def analyse(model: Model, given_types: Mapping[str, onnx.TypeProto]) -> Graph:
    """Infers types from those of the inputs. A type that is given for any other value overrules inference."""
    graph = Graph(model, [], dict(given_types), {})
    folder = _Folder(graph)
    for name, tensor in model.initializers.items():
        if name not in given_types:
            folder.define(name, tensor)
    remaining = [node for node in model.nodes if not folder.fold(node)]
    needed = set(model.outputs)
    for node in reversed(remaining):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            graph.nodes.append(node)
    graph.nodes.reverse()
    for name in graph.constants.keys() - needed:
        del graph.constants[name]
    return graph


def held_against_a_run(graph: Graph, feed: Feed) -> Graph:
    """The graph with ONNX Runtime's shapes wherever ONNX infers others, as it does for some pools."""
    inferred = [name for node in graph.nodes for name in node.outputs if graph.sizes(name) is not None]
    with explained(RunError, "the model's shapes cannot be observed"):
        observed = observe_shapes(graph.model, inferred, feed)
    if all(graph.sizes(name) == shape for name, shape in observed.items()):
        return graph
    types = {value.name: graph.types[value.name] for value in graph.model.inputs}
    for name, shape in observed.items():
        types[name] = helper.make_tensor_type_proto(graph.types[name].tensor_type.elem_type, shape)
    return analyse(graph.model, types)


class _Folder:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.model = graph, graph.model
        self.opsets = [helper.make_opsetid("", self.model.opset)]
        self._small_results: dict[bytes, list[Array]] = {}

    def define(self, name: str, tensor: onnx.TensorProto) -> None:
        self.graph.constants[name] = tensor
        self.graph.types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)

    def fold(self, node: Node) -> bool:
        """Infers the node's types, and turns its outputs into constants if they are known by now."""
        if not node.is_standard or any(subgraphs(node.proto)):
            return False
        if node.proto.op_type == "Constant" and node.proto.attribute[0].name == "value":
            self.define(node.outputs[0], node.proto.attribute[0].t)
            return True
        self._infer(node)
        with suppress(RunError):
            if (arrays := self._values(node)) is not None:
                for name, array in zip(node.outputs, arrays, strict=True):
                    self.define(name, numpy_helper.from_array(array))
                return True
        return False

    def _infer(self, node: Node) -> None:
        graph = self.graph
        if not all(name in graph.types for name in node.inputs):
            return
        if node.proto.op_type == "GroupNormalization":  # for which onnx 1.23 infers nothing
            graph.types.setdefault(node.outputs[0], graph.types[node.inputs[0]])
        small = [
            name for name in node.inputs if name in graph.constants and math.prod(graph.constants[name].dims) <= _SMALL
        ]
        data = {name: self._inlined(name) for name in small}
        # A node that ONNX cannot infer has outputs of unknown type, and so stays with ONNX Runtime.
        with suppress(onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            schema = onnx.defs.get_schema(node.proto.op_type, self.model.opset)
            types = {name: graph.types[name] for name in node.inputs}
            inferred = onnx.shape_inference.infer_node_outputs(schema, node.proto, types, data, None, self.opsets)
            graph.types.update({name: found for name, found in inferred.items() if name not in graph.types})

    def _values(self, node: Node) -> list[Array] | None:
        graph, op = self.graph, node.proto.op_type
        if op in ("Shape", "Size") and (sizes := graph.sizes(node.inputs[0])) is not None:
            ends = {attribute.name: attribute.i for attribute in node.proto.attribute}
            return [
                np.array(sizes[ends.get("start") : ends.get("end")] if op == "Shape" else math.prod(sizes), np.int64)
            ]
        if op.startswith(_NEVER_FOLDED) or not all(name in graph.constants for name in node.inputs):
            return None
        shapes = [graph.sizes(name) for name in node.outputs]
        read = sum(math.prod(graph.constants[name].dims) for name in node.inputs)
        written = sum(math.prod(shape or ()) for shape in shapes)
        is_tensor = all(name in graph.types and graph.types[name].HasField("tensor_type") for name in node.outputs)
        if not is_tensor or written > read + _MOST_GROWTH or max(read, written) > _MOST_FOLDED:
            return None
        alone = self._alone(node)
        results = self._small_results.get(alone) or self._run(alone)
        if read + written <= _SMALL:
            self._small_results[alone] = results
        expected = [helper.tensor_dtype_to_np_dtype(graph.types[name].tensor_type.elem_type) for name in node.outputs]
        return results if [array.dtype for array in results] == expected else None

    def _alone(self, node: Node) -> bytes:
        """The node and its inputs as a model of their own, under neutral names."""
        names = {name: f"v{number}" for number, name in enumerate((*node.inputs, *node.outputs))} | {"": ""}
        copy = helper.make_node(
            node.proto.op_type, [names[n] for n in node.proto.input], [names[n] for n in node.proto.output]
        )
        copy.attribute.extend(node.proto.attribute)
        outputs = [helper.make_empty_tensor_value_info(names[name]) for name in node.outputs]
        graph = helper.make_graph([copy], "constant", [], outputs, [self._inlined(name) for name in node.inputs])
        for tensor, name in zip(graph.initializer, node.inputs, strict=True):
            tensor.name = names[name]
        ir_version = max(self.model.proto.ir_version, 4)
        return bytes(helper.make_model(graph, opset_imports=self.opsets, ir_version=ir_version).SerializeToString())

    def _inlined(self, name: str) -> onnx.TensorProto:
        tensor = self.graph.constants[name]
        if not has_raw_data(tensor):
            return tensor
        return onnx.TensorProto(
            data_type=tensor.data_type, dims=tensor.dims, raw_data=self.model.data(tensor).tobytes()
        )

    @staticmethod
    def _run(model: bytes) -> list[Array]:
        """ONNX Runtime itself computes constants, so that they are what the original model would have seen."""
        with explained(RunError, "cannot fold a node"):
            return list(open_session(model, session_options(threads=1, optimised=False)).run(None, {}))
