"""Reading a model. Weights in external files stay on disk until their bytes are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import numpy_helper

from tc_onnx.errors import InputError
from tc_onnx.graph.external_data import LFS_POINTER, is_external, place_of
from tc_onnx.nodes.protos import (
    FIRST_IR_WITH_INITIALIZERS_THAT_ARE_NO_INPUTS,
    all_nodes,
    own_values,
    standard_opset,
    subgraphs,
)
from tc_onnx.nodes.reading import is_layer

Array = NDArray[Any]

_PROTOBUF_LIMIT = 1 << 31  # bytes


@dataclass(frozen=True, eq=False)
class Node:
    number: int  # its position in the file
    proto: onnx.NodeProto
    opset: int  # of the standard operators; a function's may differ from the model's

    @property
    def label(self) -> str:
        name: str | bytes = self.proto.name  # protobuf gives bytes where a name is not UTF-8
        return (
            name.decode(errors="replace") if isinstance(name, bytes) else name or f"{self.proto.op_type} #{self.number}"
        )

    @property
    def is_standard(self) -> bool:
        return not self.proto.domain

    def is_a(self, *operators: str) -> bool:
        """Whether it is one of these standard operators."""
        return self.is_standard and self.proto.op_type in operators

    @property
    def is_layer(self) -> bool:
        """Whether it carries TC source."""
        return is_layer(self.proto.domain, self.proto.op_type)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Every value that the node needs, with those that its subgraphs capture."""
        return tuple(dict.fromkeys(_needs(self.proto)))

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(filter(None, self.proto.output))


class Model:
    def __init__(self, path: Path, proto: onnx.ModelProto | None = None) -> None:
        """A `proto` stands for what the file holds. External weights are beside the file either way."""
        self.path, self.is_as_in_its_file = path, proto is None
        self.proto = _parse(path) if proto is None else proto
        graph = self.proto.graph
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        places = [place_of(tensor, path) for tensor in graph.initializer if is_external(tensor)]
        self.is_self_contained = self.is_as_in_its_file and not places
        for tensor in filter(is_external, _inner_tensors(self.proto)):
            self.is_self_contained = False
            tensor.raw_data = self.data(tensor).tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
        for node in graph.node:
            if node.domain == "ai.onnx":
                node.ClearField("domain")  # its usual spelling, and the only one that works in a function
        self.opset = standard_opset(self.proto)
        self.nodes = _in_running_order([Node(number, node, self.opset) for number, node in enumerate(graph.node)])
        self._functions = {(each.domain, each.name, each.overload): each for each in self.proto.functions}
        self.outputs = [value.name for value in graph.output]
        self.required_inputs = [value for value in graph.input if value.name not in self.initializers]
        is_modern = self.proto.ir_version >= FIRST_IR_WITH_INITIALIZERS_THAT_ARE_NO_INPUTS
        # These may be fed, so an initializer among them is only a default.
        self.inputs = list(graph.input) if is_modern else self.required_inputs

    @cached_property
    def unused_prefix(self) -> str:
        """No value's name starts with it, so new values can."""
        taken = [*self.initializers, *(value.name for value in self.inputs)]
        taken += [name for node in self.nodes for name in node.outputs]
        prefixes = (f"tc_onnx{number or ''}/" for number in count())
        return next(prefix for prefix in prefixes if not any(name.startswith(prefix) for name in taken))

    def function_of(self, call: onnx.NodeProto) -> onnx.FunctionProto | None:
        return self._functions.get(_callee(call))

    def nodes_within(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """Those in its subgraphs and in the function that it calls, at any depth."""
        waiting, uncalled = [node], dict(self._functions)  # each is entered once, even if it calls itself
        while waiting:
            outer = waiting.pop()
            inner = [each for body in subgraphs(outer) for each in body.node]
            if function := uncalled.pop(_callee(outer), None):
                inner += function.node
            yield from inner
            waiting += inner

    def data(self, tensor: onnx.TensorProto) -> NDArray[np.uint8]:
        """The bytes of a tensor that is stored raw, in the model or beside it."""
        return place_of(tensor, self.path).mapped() if is_external(tensor) else np.frombuffer(tensor.raw_data, np.uint8)

    def array(self, tensor: onnx.TensorProto) -> Array:
        if not is_external(tensor):
            return numpy_helper.to_array(tensor)
        return (
            self.data(tensor).view(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(tuple(tensor.dims))
        )


def has_raw_data(tensor: onnx.TensorProto) -> bool:
    return tensor.HasField("raw_data") or is_external(tensor)


def read_file(path: Path, kind: str) -> bytes:
    """The bytes of a model or a net, as `kind` names it."""
    try:
        if path.stat().st_size >= _PROTOBUF_LIMIT:
            raise InputError(f"'{path}' is past the limit of 2 GiB for one file; an ONNX model can have external data")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}") from None
    if not content:
        raise InputError(f"'{path}' is empty")
    if content.startswith(LFS_POINTER):
        raise InputError(f"'{path}' is a Git LFS pointer, not a {kind}; fetch the {kind} with 'git lfs pull'")
    return content


def _parse(path: Path) -> onnx.ModelProto:
    content = read_file(path, "model")
    try:
        proto = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise InputError(f"'{path}' is not an ONNX model, or it is truncated") from None
    if not proto.graph.output or not proto.opset_import:
        raise InputError(f"'{path}' is not an ONNX model, or it is truncated: it has no outputs or no opset")
    return proto


def _callee(node: onnx.NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def _inner_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """The tensors in attributes and subgraphs."""
    for node in all_nodes(model):
        for attribute in node.attribute:
            yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
        for graph in subgraphs(node):
            yield from graph.initializer


def _needs(node: onnx.NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = own_values(graph)
        needed = [*(name for inner in graph.node for name in _needs(inner)), *(value.name for value in graph.output)]
        yield from (name for name in needed if name not in own)


def _in_running_order(nodes: list[Node]) -> list[Node]:
    producers = {name: node.number for node in nodes for name in node.outputs}
    flow: nx.DiGraph[int] = nx.DiGraph()
    flow.add_nodes_from(range(len(nodes)))
    flow.add_edges_from((producers[name], node.number) for node in nodes for name in node.inputs if name in producers)
    try:
        return [nodes[number] for number in nx.lexicographical_topological_sort(flow)]
    except nx.NetworkXUnfeasible:
        raise InputError(f"the graph has a cycle through '{nodes[nx.find_cycle(flow)[0][0]].label}'") from None
