"""Gives each layer in a model a body, as a model-local function."""

import hashlib
import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import onnx
from onnx import helper

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Expr, Var, index
from tc_onnx.nodes.protos import (
    FIRST_IR_WITH_FUNCTIONS,
    SMALL,
    all_nodes,
    at_any_depth,
    subgraphs,
)
from tc_onnx.nodes.reading import (
    ATTRIBUTES,
    DOMAIN,
    OP_TYPE,
    VERSION,
    blamed,
    comprehension_of,
    element_type,
    fit_of,
    is_layer,
    require_type,
)
from tc_onnx.nodes.standard.function import as_function

_DEFAULT_OPSET = 18  # for a model that has nothing but layers


def has_layers(model: onnx.ModelProto) -> bool:
    return any(is_layer(node.domain, node.op_type) for node in all_nodes(model))


def with_bodies(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of the model that stock ONNX Runtime can run. Its layers keep their source, and call a function each.

    Bodies that it has already are written anew, since the source is what counts.
    """
    result = onnx.ModelProto()
    result.CopyFrom(model)
    if not has_layers(result):
        return result
    del result.functions[:]
    result.functions.extend(each for each in model.functions if not is_layer(each.domain, each.name))
    result.ir_version = max(model.ir_version, FIRST_IR_WITH_FUNCTIONS)
    opset = _imported(result, "", _DEFAULT_OPSET)
    _imported(result, DOMAIN, VERSION)

    bodies: dict[Comprehension, onnx.FunctionProto] = {}
    owners: list[onnx.GraphProto | onnx.FunctionProto] = [result.graph, *result.functions]
    for owner in owners:
        for node in _layers(owner.node):
            if (comprehension := comprehension_of(node)) not in bodies:
                with blamed(node):
                    bodies[comprehension] = _body(comprehension, opset)
            node.op_type = bodies[comprehension].name
            if isinstance(owner, onnx.FunctionProto):
                _imported(owner, DOMAIN, VERSION)
    result.functions.extend({body.name: body for body in bodies.values()}.values())
    _declare(result.graph)
    _check_inputs(_inferred(result), {})
    return result


def _body(comprehension: Comprehension, opset: int) -> onnx.FunctionProto:
    body = as_function(comprehension, opset)
    body.name = f"{OP_TYPE}_{hashlib.sha256(body.SerializeToString()).hexdigest()[:12]}"
    body.domain = DOMAIN
    body.attribute.extend(ATTRIBUTES)
    return body


def _imported(owner: onnx.ModelProto | onnx.FunctionProto, domain: str, default: int) -> int:
    """The version of a domain, which is imported if it has not been."""
    if versions := [each.version for each in owner.opset_import if each.domain in (domain, domain or "ai.onnx")]:
        return int(max(versions))
    owner.opset_import.append(helper.make_opsetid(domain, default))
    return default


def _declare(graph: onnx.GraphProto) -> None:
    """Layers' outputs get their types and ranks, and so do inputs of the graph that a layer reads."""
    inputs = {value.name: value for value in graph.input}
    declared = {value.name: value for value in (*graph.value_info, *graph.output)}
    for node in graph.node:
        for inner in subgraphs(node):
            _declare(inner)
        if not is_layer(node.domain, node.op_type):
            continue
        comprehension = comprehension_of(node)
        values = [inputs.get(name) for name in node.input]
        values += [declared.get(name) or graph.value_info.add(name=name) for name in node.output]
        for value, tensor in zip(values, (*comprehension.inputs, *comprehension.outputs), strict=True):
            if value and value.type.WhichOneof("value") in (None, "tensor_type"):
                with blamed(node):
                    require_type(value.name, value.type, tensor.name, tensor.dtype)
                if not value.type.tensor_type.HasField("shape"):
                    open_shape = [None] * len(tensor.shape)
                    value.type.CopyFrom(helper.make_tensor_type_proto(element_type(tensor.dtype), open_shape))


def _inferred(model: onnx.ModelProto) -> onnx.GraphProto:
    """The graph with the types that ONNX can tell, and without its weights' bytes."""
    whole, light = model.graph, onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    light.functions.extend(model.functions)
    light.graph.MergeFrom(
        onnx.GraphProto(node=whole.node, input=whole.input, output=whole.output, value_info=whole.value_info)
    )
    fed = {value.name for value in whole.input}
    for tensor in whole.initializer:
        if tensor.name not in fed and math.prod(tensor.dims) <= SMALL:
            light.graph.initializer.append(tensor)
        elif tensor.name not in fed:
            light.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):  # for the runtime to report
        return onnx.shape_inference.infer_shapes(light).graph
    return light.graph


def _check_inputs(graph: onnx.GraphProto, outer: Mapping[str, onnx.TypeProto]) -> None:
    """A runtime would report a misfit in terms of the body, if at all."""
    own = {tensor.name: helper.make_tensor_type_proto(tensor.data_type, tensor.dims) for tensor in graph.initializer}
    own |= {value.name: value.type for value in (*graph.output, *graph.value_info, *graph.input)}
    types = ChainMap(own, dict(outer))
    for node in graph.node:
        for inner in subgraphs(node):
            _check_inputs(inner, types)
        if is_layer(node.domain, node.op_type):
            ranked = (name for name in node.input if name in types and types[name].tensor_type.HasField("shape"))
            fit_of(node, types, {name: _shape(name, types[name]) for name in ranked})


def _shape(name: str, declared: onnx.TypeProto) -> list[Expr]:
    return [
        index(each.dim_value) if each.HasField("dim_value") and each.dim_value >= 0 else Var(f"{name}.{axis}", INDEX)
        for axis, each in enumerate(declared.tensor_type.shape.dim)
    ]


def _layers(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    return (node for node in at_any_depth(nodes) if is_layer(node.domain, node.op_type))
