"""The least that one run of a model must do."""

from dataclasses import dataclass
from math import prod
from pathlib import Path

import onnx

from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.observation import Shapes
from tc_onnx.graph.probes import observe_shapes
from tc_onnx.graph.sessions import Feed

_PRODUCTS = ("MatMul", "Gemm", "Conv", "ConvTranspose")


@dataclass(frozen=True)
class Work:
    multiply_adds: int  # of the products, by the direct algorithm
    weight_bytes: int


def work_of(path: Path, feed: Feed) -> Work:
    """From the shapes in a real run, since some depend on the inputs' values. Subgraphs are left out."""
    model, varying, nodes = Model(path), set(feed), []
    for node in model.nodes:
        if varying.intersection(node.inputs):  # the others can be computed once, beforehand
            varying.update(node.outputs)
            nodes.append(node)
    products = [node for node in nodes if node.proto.op_type in _PRODUCTS]
    lookups = [node for node in nodes if node.proto.op_type == "Gather" and node.inputs[0] in model.initializers]
    shapes = {name: tuple(tensor.dims) for name, tensor in model.initializers.items()}
    shapes |= {name: array.shape for name, array in feed.items()}
    needed = {name for node in (*products, *lookups) for name in (*node.inputs, *node.outputs)}
    shapes |= observe_shapes(model, sorted(needed - shapes.keys()), feed)
    return Work(sum(_multiply_adds(node, shapes) for node in products), _weight_bytes(model, lookups, shapes))


def _multiply_adds(node: Node, shapes: Shapes) -> int:
    left, right, result = (shapes[name] for name in (*node.proto.input[:2], node.outputs[0]))
    match node.proto.op_type:
        case "MatMul":
            return prod(result) * left[-1]
        case "Gemm":  # however its operands are transposed
            return prod(left) * result[1]
        case "Conv":
            return prod(result) * prod(right[1:])
        case _:  # each input element meets each tap once; the zeros between them need no multiplying
            return prod(left) * prod(right[1:])


def _weight_bytes(model: Model, lookups: list[Node], shapes: Shapes) -> int:
    """Each weight counts once, and a table only with the rows that are looked up."""
    read = dict.fromkeys(model.initializers, 0)
    for node in model.nodes:
        for name in read.keys() & node.inputs:
            is_table = node in lookups and name == node.inputs[0]
            read[name] += prod(shapes[node.outputs[0] if is_table else name])
    return sum(
        min(read[name], prod(tensor.dims)) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for name, tensor in model.initializers.items()
    )
