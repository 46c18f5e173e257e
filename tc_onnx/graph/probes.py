"""Looks inside a real run of a model, and runs parts of it."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tc_onnx.graph.external_data import follow_links
from tc_onnx.graph.flow import needed_nodes
from tc_onnx.graph.model import Model
from tc_onnx.graph.sessions import CPU, Feed, Provider, Session, open_session, session_options
from tc_onnx.nodes.protos import (
    FIRST_IR_WITH_INITIALIZERS_THAT_ARE_NO_INPUTS,
)


def observe_values(model: Model, names: Sequence[str], given: Feed) -> dict[str, Any]:
    """Values from one run. Inner values may be given as well as inputs."""
    names = list(dict.fromkeys(names))
    session = open_variant(model, excerpt(model, given, names), session_options(optimised=False))
    return dict(zip(names, session.run(names, given), strict=True))


def observe_shapes(model: Model, names: Sequence[str], feed: Feed) -> dict[str, tuple[int, ...]]:
    probes = [onnx.helper.make_node("Shape", [name], [f"{model.unused_prefix}{n}"]) for n, name in enumerate(names)]
    if not probes:
        return {}
    part = excerpt(model, feed, names)
    part.graph.node.extend(probes)
    part.graph.value_info.extend(value for value in part.graph.output if value.HasField("type"))
    del part.graph.output[:]
    part.graph.output.extend(onnx.ValueInfoProto(name=probe.output[0]) for probe in probes)
    shapes = open_variant(model, part, session_options(optimised=False)).run(None, feed)
    return {name: tuple(shape.tolist()) for name, shape in zip(names, shapes, strict=True)}


def excerpt(model: Model, given: Feed, outputs: Sequence[str]) -> onnx.ModelProto:
    """The part of a model that computes some of its values from the given ones, which become its inputs."""
    whole, nodes = model.proto, needed_nodes(model.nodes, outputs, given)
    read = {*outputs, *(name for node in nodes for name in node.inputs)}.difference(given)
    written = {name for node in nodes for name in node.outputs}.difference(given)
    inputs = {value.name: value for value in model.inputs}
    declared = {value.name: value for value in (*whole.graph.value_info, *whole.graph.output)}
    part = onnx.ModelProto(
        ir_version=max(whole.ir_version, FIRST_IR_WITH_INITIALIZERS_THAT_ARE_NO_INPUTS),
        opset_import=whole.opset_import,
        functions=whole.functions,
    )
    graph = part.graph
    graph.node.extend(node.proto for node in nodes)
    graph.input.extend(inputs.get(name) or helper.make_value_info(name, _type_of(given[name])) for name in given)
    graph.output.extend(declared.get(name) or onnx.ValueInfoProto(name=name) for name in outputs)
    graph.value_info.extend(value for name, value in declared.items() if name in written)
    graph.initializer.extend(tensor for name, tensor in model.initializers.items() if name in read)
    graph.sparse_initializer.extend(each for each in whole.graph.sparse_initializer if each.values.name in read)
    for node in graph.node:  # it may be needed for one output although another is given
        node.output[:] = [f"{model.unused_prefix}unread/{name}" if name in given else name for name in node.output]
    return part


def open_model(model: Model, options: Any, provider: Provider = CPU) -> Session:
    if model.is_as_in_its_file:
        return open_session(model.path, options, provider)
    return open_variant(model, deepcopy(model.proto), options, provider)


def open_variant(model: Model, variant: onnx.ModelProto, options: Any, provider: Provider = CPU) -> Session:
    """A session for a changed model that still has its weights in the original's files."""
    if folder := follow_links(variant.graph.initializer, model.path):
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    return open_session(variant.SerializeToString(), options, provider)


def _type_of(value: Any) -> onnx.TypeProto:
    """With no shape, so that it fits the same value in another run."""
    if isinstance(value, list):
        return helper.make_sequence_type_proto(_type_of(value[0] if value else np.float32(0)))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), None)
