"""A sequence that a loop fills is the stack of its pieces, so it can only be joined."""

from collections.abc import Mapping

from tc_onnx.graph.model import Node
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.ir import Expr
from tc_onnx.patterns.operator import Operator, Point, replaced


def concat_from_sequence(op: Operator) -> None:
    stack, axis = op.tensors[op.graph.stacks[op.node.proto.input[0]]], op.axis(len(op.output().shape))

    def value(at: Point) -> Expr:
        if op.attribute("new_axis"):
            return stack(at[axis], *at[:axis], *at[axis + 1 :])
        length = stack.shape[1 + axis]
        return stack(at[axis] // length, *replaced(at, [axis], [at[axis] % length]))

    op.result(value)


def with_sequences_whole(refusals: Mapping[Node, str], graph: Graph) -> dict[Node, str]:
    """No kernel takes or gives a sequence, so the node that makes one and its readers are refused together."""
    result = dict(refusals)
    for maker in graph.nodes:
        if sequences := graph.stacks.keys() & maker.outputs:
            readers = [node for node in graph.nodes if not sequences.isdisjoint(node.inputs)]
            if not sequences.isdisjoint(graph.model.outputs):
                result.setdefault(maker, "its sequence is an output of the model")
            for reader in filter(result.__contains__, readers):
                result.setdefault(maker, f"its sequence goes to a {reader.proto.op_type} that stays with ONNX Runtime")
            for reader in readers if maker in result else ():
                result.setdefault(reader, "its sequence comes from a node that stays with ONNX Runtime")
    return result
