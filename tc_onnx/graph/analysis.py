"""The walk over a model that fills a graph's tables, and folds its constants away."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import onnx
from onnx import numpy_helper

from tc_onnx.errors import RunError
from tc_onnx.graph.branches import deciding_values, without_dead_branch
from tc_onnx.graph.constants import Evaluator
from tc_onnx.graph.flow import needed_nodes
from tc_onnx.graph.functions import body_of
from tc_onnx.graph.inference import Inference
from tc_onnx.graph.loop_analysis import LoopAnalysis
from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.node_view import NodeView
from tc_onnx.graph.size_arithmetic import follow_sizes
from tc_onnx.graph.sizes import Origin, Sizes
from tc_onnx.graph.tables import Graph
from tc_onnx.nodes.protos import subgraphs

_MOST_PASSES = 4


def analyse(model: Model, given_types: Mapping[str, onnx.TypeProto], distrusted: Collection[Origin] = ()) -> Graph:
    """Infers types from those of the inputs. A type that is given for any other value overrules inference.

    Each distrusted dimension gets a variable of its own.
    """
    variables, evaluator = Sizes(), Evaluator(model)
    for _ in range(_MOST_PASSES):
        graph = Graph(model, [], dict(given_types), {}, variables)
        walk = _Walk(graph, Inference(graph, distrusted), evaluator)
        for name, tensor in model.initializers.items():
            if name not in given_types:
                graph.define(name, tensor)
        remaining = [without_dead_branch(node, graph) for node in model.nodes if not walk.fold(node)]
        if not variables.next_pass():
            break
    _keep_needed(graph, remaining)
    return graph


def _keep_needed(graph: Graph, nodes: Sequence[Node]) -> None:
    """The graph gets the nodes that its outputs need, and loses the constants that those do not read."""
    needed = set(graph.model.outputs)
    for node in reversed(nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs, graph.origins_of(node))
            graph.nodes.append(node)
    graph.nodes.reverse()
    needed.update(*map(graph.read_within, graph.nodes))
    for name in graph.constants.keys() - needed:
        del graph.constants[name]


def _unstacks(node: NodeView) -> bool:
    """Whether a SplitToSequence gives the rows of its input, as exporters have it do with a loop's stacked output."""
    return not (node.has_input(1) or node.attribute("axis") or node.attribute("keepdims"))


class _Walk:
    def __init__(self, graph: Graph, inference: Inference, evaluator: Evaluator) -> None:
        self.graph, self.inference, self.evaluator = graph, inference, evaluator
        self._deciding = deciding_values(graph.model)
        self._loops = LoopAnalysis(inference, self.fold)

    def fold(self, node: Node) -> bool:
        """Infers the node's types, and turns its outputs into constants if they are known by now."""
        graph = self.graph
        self._loops.producers |= dict.fromkeys(node.outputs, node)
        if node.is_layer:
            self.inference.infer_layer(node)
            return False
        if node.is_a("Loop", "Scan"):
            self._loops.analyse(node)
            return False
        if node.is_a("ConcatFromSequence") and node.inputs[0] in graph.stacks:
            self.inference.infer_joined(node)
            return False
        if node.is_a("SequenceEmpty"):
            graph.empty_sequences[node.outputs[0]] = node
        if node.is_a("SplitToSequence") and _unstacks(NodeView(node, graph)):
            graph.stacks[node.outputs[0]] = node.inputs[0]
        self._expand(node)
        if not node.is_standard or any(subgraphs(node.proto)):
            return False
        if node.proto.op_type == "Constant" and node.proto.attribute[0].name == "value":
            graph.define(node.outputs[0], node.proto.attribute[0].t)
            return True
        self.inference.infer(node)
        if node.proto.op_type == "Size" and node.outputs[0] in self._deciding:
            return False  # else ONNX Runtime would inline a branch that it otherwise keeps, and check it more strictly
        with suppress(RunError):
            if arrays := follow_sizes(node, graph, self.evaluator) or self.evaluator.folded(node, graph):
                for name, array in zip(node.outputs, arrays, strict=True):
                    graph.define(name, numpy_helper.from_array(array))
                return True
        return False

    def _expand(self, call: Node) -> None:
        """Folds the body of a function. It stands for the call only if all its shapes follow from the inputs'."""
        graph = self.graph
        inner = next(filter(graph.is_inner, call.outputs), None)  # a call within a call has no number of its own
        scope = f"{inner}/" if inner else f"{graph.model.unused_prefix}{call.number}/"
        if (body := body_of(call, graph, scope)) is None:
            return
        remaining = [node for node in body.nodes if not self.fold(node)]
        needed = needed_nodes(remaining + body.results, call.outputs)
        if graph.opaque.isdisjoint(remaining) and all(name in graph.shapes for node in needed for name in node.inputs):
            for result in body.results:
                self.inference.infer(result)
            if all(graph.shape(result.inputs[0]) == graph.shape(result.outputs[0]) for result in body.results):
                graph.bodies[call] = [inner for node in needed for inner in graph.bodies.get(node, [node])]
