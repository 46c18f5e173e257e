"""The bundle's two graphs: the rewritten one, and the original over the same weights."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tc_onnx.bundle.contents import Contents, CustomOp, Operand
from tc_onnx.bundle.devices import cuda_kernels
from tc_onnx.bundle.weights import Weights
from tc_onnx.graph.model import Model
from tc_onnx.nodes.protos import FIRST_IR_WITH_FUNCTIONS, STANDARD_DOMAINS, at_any_depth


def rewritten_model(contents: Contents, weights: Weights, domain: str) -> onnx.ModelProto:
    graph, model = contents.graph, contents.graph.model
    nodes, functions = [], []
    operands = [Operand(value.name) for value in model.inputs] + [Operand(name) for name in model.outputs]
    for part in contents.parts:
        if isinstance(part, CustomOp):
            operands += contents.operands(part)
            functions.append(function := _function(contents, part, weights, domain))
            nodes.append(
                helper.make_node(part.name, function.input, function.output, f"{domain}.{part.name}", domain=domain)
            )
        else:
            operands += map(Operand, part.inputs)
            nodes.append(part.proto)
    stored = [
        o for o in dict.fromkeys(operands) if not o.name or o.name in graph.constants or o.name in model.initializers
    ]

    def typed(value: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        is_known = graph.sizes(value.name) is not None or value in model.inputs or not value.HasField("type")
        return _copy(value, type=graph.types[value.name]) if is_known and value.name in graph.types else value

    # ONNX Runtime needs the types of a custom op's outputs, and fuses what follows only if it has their shapes.
    declared = {value.name: value for value in model.proto.graph.value_info}
    declared |= {name: onnx.ValueInfoProto(name=name) for op in contents.ops for name in op.region.outputs}
    inner = [name for node in nodes for name in node.output if name in declared and name not in model.outputs]
    workspaces = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None])
        for op in contents.ops
        for name in _workspace_outputs(contents, op)
    ]
    result = _with_graph(
        model,
        node=nodes,
        initializer=map(weights.initializer, stored),
        input=map(typed, model.inputs),
        output=map(typed, model.proto.graph.output),
        value_info=[*(typed(declared[name]) for name in inner), *workspaces],
    )
    result.functions.extend(functions)
    result.opset_import.append(helper.make_opsetid(domain, 1))
    return result


def original_model(model: Model, weights: Weights) -> onnx.ModelProto:
    """The user's graph, with its open dimensions. A weight that is stored only packed is unpacked in it."""
    packed = {operand.value: operand for operand in weights.stored if Operand(operand.value) not in weights.stored}
    forms = [packed.get(name, Operand(name)) for name in model.initializers]
    unpacking = [node for operand in forms if operand.packing for node in weights.unpack(operand)]
    nodes = [*unpacking, *(node.proto for node in model.nodes)]
    return _with_graph(model, node=nodes, initializer=map(weights.initializer, forms), input=model.inputs)


def _function(contents: Contents, op: CustomOp, weights: Weights, domain: str) -> onnx.FunctionProto:
    """The op's original nodes, which ONNX Runtime runs in its place where the library is absent."""
    operands = contents.operands(op)
    forms = {operand.value: operand for operand in operands if operand.packing}
    plain = {operand.value for operand in operands if not operand.packing}
    body: list[onnx.NodeProto] = []
    for value in op.region.inputs:
        if value not in plain:
            body += (
                weights.unpack(forms[value]) if value in forms else weights.constant(value, contents.graph.array(value))
            )
    body += [node.proto for node in op.region.nodes]
    workspaces = _workspace_outputs(contents, op)
    body += [node for name in workspaces for node in weights.constant(name, np.zeros(1, np.float32))]
    inputs = [operand.name or weights.initializer(operand).name for operand in operands]
    model, called = contents.graph.model, {node.domain for node in at_any_depth(body)}.difference(STANDARD_DOMAINS)
    opsets = [
        helper.make_opsetid("", model.opset),
        *(each for each in model.proto.opset_import if each.domain in called),
    ]
    return helper.make_function(domain, op.name, inputs, [*op.region.outputs, *workspaces], body, opsets)


def _workspace_outputs(contents: Contents, op: CustomOp) -> list[str]:
    """On a GPU the workspace is an output that nothing reads, which ONNX Runtime allocates in its stream's order."""
    return [f"{contents.graph.model.unused_prefix}{op.name}"] if cuda_kernels(contents) else []


def _with_graph(model: Model, **fields: Iterable[Any]) -> onnx.ModelProto:
    """The model with some lists of its graph replaced, and all its metadata kept."""
    graph = _copy(model.proto.graph, **{name: list(items) for name, items in fields.items()})
    result: onnx.ModelProto = _copy(
        model.proto, graph=graph, ir_version=max(model.proto.ir_version, FIRST_IR_WITH_FUNCTIONS)
    )
    return result


def _copy(message: Any, **changes: Any) -> Any:
    """A copy that never touches the fields it replaces, which may hold all the weights."""
    return type(message)(**{field.name: value for field, value in message.ListFields()} | changes)
