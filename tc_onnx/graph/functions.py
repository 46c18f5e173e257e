"""The nodes that a call stands for: those of a model-local function, or of an operator that ONNX defines as one."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import onnx
from onnx import helper

from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.tables import Graph
from tc_onnx.nodes.protos import (
    standard_opset,
    subgraphs,
)

# ONNX defines these as functions too, but each has a pattern that fuses better or keeps more precision.
PRIMITIVE = frozenset(
    """CastLike Clip DepthToSpace Elu Gelu Gemm GreaterOrEqual GroupNormalization HardSigmoid HardSwish
    LayerNormalization LeakyRelu LessOrEqual LogSoftmax PRelu RMSNormalization Range ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare Relu Selu Softmax Softplus Softsign SpaceToDepth""".split()  # noqa: SIM905
)
_LEFT_ALONE = ("Bernoulli", "DynamicQuantizeLinear")
_DOMAINS_WITH_KERNELS = ("ai.onnx", "com.microsoft")  # where ONNX Runtime prefers its own to a model's function


class Body(NamedTuple):
    """Its nodes have the call's number, and its values have names that the model does not use."""

    nodes: list[Node]
    results: list[Node]  # an Identity for each of the call's outputs


def body_of(call: Node, graph: Graph, scope: str) -> Body | None:
    """The names of the body's own values start with `scope`."""
    function = _standard_function(call, graph.types) if call.is_standard else _local_function(call, graph.model)
    if function is None or dispute(call, graph) or any(any(subgraphs(node)) for node in function.node):
        return None
    opset = standard_opset(function) or call.opset
    attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *call.proto.attribute)}
    names = dict.fromkeys(["", *function.input], "") | dict(zip(function.input, call.proto.input, strict=False))

    def renamed(name: str) -> str:
        return names.setdefault(name, f"{scope}{len(names)}")

    def instance(node: onnx.NodeProto) -> Node:
        copy = helper.make_node(node.op_type, [*map(renamed, node.input)], [*map(renamed, node.output)])
        copy.domain, copy.overload = "" if node.domain == "ai.onnx" else node.domain, node.overload
        for attribute in node.attribute:
            if given := attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                copy.attribute.append(given)
                copy.attribute[-1].name = attribute.name
        return Node(call.number, copy, opset)

    nodes, outputs = list(map(instance, function.node)), zip(function.output, call.proto.output, strict=False)
    copies = [helper.make_node("Identity", [renamed(inner)], [outer]) for inner, outer in outputs if outer]
    return Body(nodes, [Node(call.number, copy, opset) for copy in copies])


def dispute(call: Node, graph: Graph) -> str | None:
    """Where ONNX Runtime's own kernel for the call may depart from ONNX's function."""
    if call.is_standard and call.proto.op_type == "MeanVarianceNormalization":
        return "values that do not vary"
    if not call.is_standard or call.proto.op_type != "Attention":
        return None
    queries, keys, _, mask, past, *_ = *call.proto.input, "", ""
    if any(call.proto.output[3:]):
        return "the scores that are masked"
    if mask in graph.types and graph.element(mask) != onnx.TensorProto.BOOL:
        return "a row that a mask fills with the lowest float"
    is_causal = any(attribute.name == "is_causal" and attribute.i for attribute in call.proto.attribute)
    if is_causal and past and len({(graph.shape(name) or ())[-2:-1] for name in (queries, keys)}) > 1:
        return "one causal query with several new keys"
    return None


def _standard_function(call: Node, types: Mapping[str, onnx.TypeProto]) -> onnx.FunctionProto | None:
    op = call.proto.op_type
    if op in PRIMITIVE or op in _LEFT_ALONE or not onnx.defs.has(op, call.opset):
        return None
    schema = onnx.defs.get_schema(op, call.opset)
    if fixed := schema.function_opset_versions:  # type: ignore[attr-defined]
        source = schema.get_function_with_opset_version(min(fixed))  # type: ignore[attr-defined]
    elif built := schema.context_dependent_function_opset_versions:  # type: ignore[attr-defined]
        inputs, source = [types.get(name, onnx.TypeProto()).SerializeToString() for name in call.proto.input], b""
        with suppress(ValueError, RuntimeError):  # ONNX has no body for such inputs
            build = schema.get_context_dependent_function_with_opset_version  # type: ignore[attr-defined]
            source = build(min(built), call.proto.SerializeToString(), inputs)
    else:
        return None
    function = onnx.FunctionProto.FromString(source)
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.type)
    return function if function.node else None


def _local_function(call: Node, model: Model) -> onnx.FunctionProto | None:
    """ONNX Runtime reads a body in the model's opset, so that must mean the same as the function's own."""
    function = model.function_of(call.proto)
    if function is None or call.proto.domain.startswith(_DOMAINS_WITH_KERNELS):
        return None
    for op in {node.op_type for node in function.node if not node.domain}:
        opsets = (standard_opset(function) or model.opset, model.opset)
        if len({onnx.defs.has(op, opset) and onnx.defs.get_schema(op, opset).since_version for opset in opsets}) > 1:
            return None
    return function
