"""Models with bare Comprehension nodes, and what they should give."""

import numpy as np
from onnx import helper

from tc_onnx.nodes.making import make_node
from tests.support.models import model_from_text, normal

DENSE = """def dense(float(R, K) X, float(U, K) W, float(U) B) -> (Y) {
    T(r, u) +=! X(r, k) * W(u, k)
    Y(r, u) = max(T(r, u) + B(u), 0)
}"""
WEIGHTS, BIAS = normal(96, 64) / 8, normal(96)


def with_layers(text, opset=18, **sources):
    """A model from text, in which a call like `y = dense(x)` becomes a node with the source of that name."""
    constants = {name: value for name, value in sources.items() if not isinstance(value, str)}
    model = model_from_text(text, opset, **constants)

    def replace(nodes):
        for node in nodes:
            for attribute in node.attribute:
                replace(attribute.g.node)
            if node.op_type in sources:
                scalars = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
                node.CopyFrom(make_node(sources[node.op_type], node.input, node.output, scalars=scalars))

    for owner in (model.graph, *model.functions):
        replace(owner.node)
    return model


def network(inputs="float[batch, 64] x", weights=WEIGHTS):
    text = f"g ({inputs}) => (y) {{ a = Neg(x)  d = dense(a, w, b)  y = Tanh(d) }}"
    return with_layers(text, dense=DENSE, w=weights, b=BIAS)


def network_of(x):
    return np.tanh(np.maximum(-x.astype(float) @ WEIGHTS.T + BIAS, 0))
