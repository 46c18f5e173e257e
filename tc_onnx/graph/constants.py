"""Computes constants. ONNX Runtime itself does, so that they are what the original model would have seen."""

import math
from collections.abc import Mapping

import onnx
from onnx import helper

from tc_onnx.errors import RunError
from tc_onnx.graph.model import Array, Model, Node, has_raw_data
from tc_onnx.graph.sessions import explained, open_session, session_options
from tc_onnx.graph.tables import Graph
from tc_onnx.nodes.protos import SMALL

# Random results must stay random, and ONNX Runtime must still see a quantised pattern.
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear", "QuantizeLinear")
_MOST_GROWTH = 1 << 18  # elements that folding a node may add to the model
_MOST_FOLDED = 1 << 27  # elements, which keeps a folded tensor within protobuf's limit


class Evaluator:
    """Runs lone nodes. It remembers small results, since each layer of a model repeats the same arithmetic."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._results: dict[bytes, list[Array]] = {}

    def folded(self, node: Node, graph: Graph) -> list[Array] | None:
        """The node's results, if its inputs are constants and the model is better off with them in its place."""
        if node.proto.op_type.startswith(_NEVER_FOLDED) or not all(name in graph.constants for name in node.inputs):
            return None
        read, written = (sum(map(graph.elements, names)) for names in (node.inputs, node.outputs))
        is_tensor = all(name in graph.types and graph.types[name].HasField("tensor_type") for name in node.outputs)
        if not is_tensor or written > read + _MOST_GROWTH or max(read, written) > _MOST_FOLDED:
            return None
        if read + written > SMALL and any(map(graph.is_inner, node.outputs)):
            return None  # the call keeps its weights, which would then be stored twice
        results = self.run(node, graph.constants)
        expected = list(map(graph.numpy_type, node.outputs))
        return results if [array.dtype for array in results] == expected else None

    def run(self, node: Node, tensors: Mapping[str, onnx.TensorProto]) -> list[Array]:
        """Raises RunError if ONNX Runtime cannot."""
        if (alone := self._alone(node, tensors)) in self._results:
            return self._results[alone]
        with explained(RunError, "cannot fold a node"):
            results = list(open_session(alone, session_options(threads=1, optimised=False)).run(None, {}))
        if sum(math.prod(tensors[name].dims) for name in node.inputs) + sum(a.size for a in results) <= SMALL:
            self._results[alone] = results
        return results

    def _alone(self, node: Node, tensors: Mapping[str, onnx.TensorProto]) -> bytes:
        """The node and its inputs as a model of their own, under neutral names."""
        names = {name: f"v{number}" for number, name in enumerate((*node.inputs, *node.outputs))} | {"": ""}
        copy = helper.make_node(
            node.proto.op_type, [names[n] for n in node.proto.input], [names[n] for n in node.proto.output]
        )
        copy.attribute.extend(node.proto.attribute)
        outputs = [helper.make_empty_tensor_value_info(names[name]) for name in node.outputs]
        inputs = [inlined(tensors[name], self.model) for name in node.inputs]
        graph = helper.make_graph([copy], "constant", [], outputs, inputs)
        for tensor, name in zip(graph.initializer, node.inputs, strict=True):
            tensor.name = names[name]
        opsets, ir_version = [helper.make_opsetid("", node.opset)], max(self.model.proto.ir_version, 4)
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=ir_version).SerializeToString())


def inlined(tensor: onnx.TensorProto, model: Model) -> onnx.TensorProto:
    """The tensor with its bytes in it, wherever the model keeps them."""
    if not has_raw_data(tensor):
        return tensor
    return onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=model.data(tensor).tobytes())
