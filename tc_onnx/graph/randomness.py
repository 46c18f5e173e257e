"""Which of a model's values are random, and how to make them repeat."""

import numpy as np
import onnx

from tc_onnx.graph.model import Model
from tc_onnx.nodes.protos import all_nodes

_SOURCES = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
_TRAINING_MODE = 2  # the position of that input of Dropout
_MOST_SEEDS = 1 << 24  # a seed is a float


def draws(model: Model) -> list[str]:
    """The outputs of the nodes that draw random numbers, themselves or in a subgraph or a function."""
    constants = model.initializers | {
        node.outputs[0]: node.proto.attribute[0].t for node in model.nodes if node.proto.op_type == "Constant"
    }
    for value in model.inputs:
        constants.pop(value.name, None)

    def is_random(node: onnx.NodeProto) -> bool:
        if _may_train(node):
            mode = constants.get(node.input[_TRAINING_MODE])
            return mode is None or bool(model.array(mode).any())
        return node.op_type in _SOURCES

    needed = {*model.outputs, *(name for node in model.nodes for name in node.inputs)}
    drawing = (node for node in model.nodes if any(map(is_random, (node.proto, *model.nodes_within(node.proto)))))
    return [name for node in drawing for name in node.outputs if name in needed]


def seed_nodes(model: onnx.ModelProto, seed: int) -> None:
    """Gives a seed of its own to each random node that has none. ONNX Runtime's would hold for the whole process."""
    random = np.random.default_rng(seed)
    for node in all_nodes(model):
        is_unseeded = not node.domain and all(attribute.name != "seed" for attribute in node.attribute)
        if is_unseeded and (node.op_type in _SOURCES or _may_train(node)):
            own = int(random.integers(_MOST_SEEDS))
            node.attribute.append(onnx.helper.make_attribute("seed", own if _may_train(node) else float(own)))


def _may_train(node: onnx.NodeProto) -> bool:
    return node.op_type == "Dropout" and any(node.input[_TRAINING_MODE:])
