"""A model's values: each one's type and shape, with constants folded away and open sizes as variables."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tc_onnx.errors import RunError
from tc_onnx.graph.functions import body_of
from tc_onnx.graph.model import Array, Model, Node, has_raw_data, subgraphs
from tc_onnx.graph.open_node import OpenNode, Unknown
from tc_onnx.graph.pinning import shape_of
from tc_onnx.graph.sessions import explained, open_session, session_options
from tc_onnx.graph.shape_rules import RULES, Shape
from tc_onnx.graph.size_arithmetic import INDEX_TYPES, MOVES, computed, expressions
from tc_onnx.graph.sizes import Extents, Origin, Sizes
from tc_onnx.lang.dtypes import BY_NAME, FLOAT, DType
from tc_onnx.lang.ir import Const, Expr, Var, const, index

DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in BY_NAME.values()}

# Random results must stay random, and ONNX Runtime must still see a quantised pattern.
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear", "QuantizeLinear")
_MISINFERRED = ("ConvTranspose",)  # for which ONNX may even get the rank wrong
_SMALL = 1024  # elements of a constant that could be a shape, an axis or a bound
_MOST_SIZES = 64  # elements of a tensor that is followed as expressions of sizes
_MOST_PASSES = 4
_MOST_GROWTH = 1 << 18  # elements that folding a node may add to the model
_MOST_FOLDED = 1 << 27  # elements, which keeps a folded tensor within protobuf's limit


@dataclass(frozen=True)
class Graph:
    model: Model
    nodes: list[Node]  # those that are still needed, in running order
    types: dict[str, onnx.TypeProto]  # where known; only an input's open dimensions have names
    constants: dict[str, onnx.TensorProto]
    variables: Sizes = field(default_factory=Sizes)
    shapes: dict[str, Extents] = field(default_factory=dict)  # where the rank is known
    arithmetic: dict[str, Array] = field(default_factory=dict)  # the tensors that are functions of open sizes
    opaque: set[Node] = field(default_factory=set)  # the nodes whose inputs' shapes do not settle what they do
    bodies: dict[Node, list[Node]] = field(default_factory=dict)  # the nodes that each call of a function stands for

    def shape(self, name: str) -> Extents | None:
        return self.shapes.get(name)

    def sizes(self, name: str) -> tuple[int, ...] | None:
        """A value's shape, if all of it is numbers."""
        shape = self.shape(name)
        sizes = tuple(extent.value for extent in shape or () if isinstance(extent, Const))
        return sizes if shape is not None and len(sizes) == len(shape) else None

    def expressions(self, name: str) -> Array | None:
        """A small tensor of integers or bools as expressions, if it is a constant or a function of sizes."""
        if name not in self.constants:
            return self.arithmetic.get(name)
        tensor = self.constants[name]
        if tensor.data_type not in INDEX_TYPES or math.prod(tensor.dims) > _MOST_SIZES:
            return None
        values = [const(value, INDEX_TYPES[tensor.data_type]) for value in self.array(name).flat]
        return expressions(values, tensor.dims)

    def variables_of(self, name: str) -> frozenset[Var]:
        """Those in a value's shape, and in the value itself if it is arithmetic on sizes."""
        exprs = [*(self.shape(name) or ()), *(self.arithmetic[name].flat if name in self.arithmetic else ())]
        return frozenset().union(*(expr.variables for expr in exprs))

    def origins_of(self, node: Node) -> list[str]:
        """The values whose dimensions give the sizes that a node works with."""
        used = frozenset().union(*map(self.variables_of, (*node.inputs, *node.outputs)))
        found = {self.variables.origins[variable].value for variable in used}
        return sorted(found.difference(node.outputs))

    @property
    def significant_bits(self) -> int:
        """The precision of the coarsest float type that its nodes write, and at most that of `float`."""
        known = (self.types[name] for node in self.nodes for name in node.outputs if name in self.types)
        dtypes = {FLOAT, *(DTYPES.get(each.tensor_type.elem_type, FLOAT) for each in known)}
        return min(dtype.significant_bits for dtype in dtypes if dtype.is_float)

    def is_inner(self, name: str) -> bool:
        """Whether a value is in the body of a function, so that the model does not have it."""
        return name[: len(self.model.unused_prefix)] == self.model.unused_prefix

    def array(self, name: str) -> Array:
        return self.model.array(self.constants[name])


def analyse(model: Model, given_types: Mapping[str, onnx.TypeProto], distrusted: Collection[Origin] = ()) -> Graph:
    """Infers types from those of the inputs. A type that is given for any other value overrules inference.

    Each distrusted dimension gets a variable of its own.
    """
    variables = Sizes()
    for _ in range(_MOST_PASSES):
        graph = Graph(model, [], dict(given_types), {}, variables)
        folder = _Folder(graph, distrusted)
        for name, tensor in model.initializers.items():
            if name not in given_types:
                folder.define(name, tensor)
        remaining = [node for node in model.nodes if not folder.fold(node)]
        if not variables.next_pass():
            break
    needed = set(model.outputs)
    for node in reversed(remaining):
        if needed.intersection(node.outputs):
            needed.update(node.inputs, graph.origins_of(node))
            graph.nodes.append(node)
    graph.nodes.reverse()
    needed.update(name for node in graph.nodes for inner in graph.bodies.get(node, ()) for name in inner.inputs)
    for name in graph.constants.keys() - needed:
        del graph.constants[name]
    return graph


class _Folder:
    def __init__(self, graph: Graph, distrusted: Collection[Origin]) -> None:
        self.graph, self.model, self.distrusted = graph, graph.model, distrusted
        self._small_results: dict[bytes, list[Array]] = {}
        self._deciding = _deciding_values(self.model)
        named: dict[str, Expr] = {}
        for name, value_type in graph.types.items():
            if (shape := shape_of(value_type)) is not None:
                graph.shapes[name] = tuple(self._given(Origin(name, n), d, named) for n, d in enumerate(shape))

    def define(self, name: str, tensor: onnx.TensorProto) -> None:
        self.graph.constants[name] = tensor
        self.graph.types[name] = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        self.graph.shapes[name] = tuple(map(index, tensor.dims))

    def fold(self, node: Node) -> bool:
        """Infers the node's types, and turns its outputs into constants if they are known by now."""
        self._expand(node)
        if not node.is_standard or any(subgraphs(node.proto)):
            return False
        if node.proto.op_type == "Constant" and node.proto.attribute[0].name == "value":
            self.define(node.outputs[0], node.proto.attribute[0].t)
            return True
        self._infer(node)
        if node.proto.op_type == "Size" and node.outputs[0] in self._deciding:
            return False  # else ONNX Runtime would inline a branch that it otherwise keeps, and check it more strictly
        with suppress(RunError):
            if (arrays := self._values(node) or self._follow_sizes(node)) is not None:
                for name, array in zip(node.outputs, arrays, strict=True):
                    self.define(name, numpy_helper.from_array(array))
                return True
        return False

    def _expand(self, call: Node) -> None:
        """Folds the body of a function. It stands for the call only if all its shapes follow from the inputs'."""
        graph = self.graph
        inner = next(filter(graph.is_inner, call.outputs), None)  # a call within a call has no number of its own
        scope = f"{inner}/" if inner else f"{self.model.unused_prefix}{call.number}/"
        if (body := body_of(call, graph, scope)) is None:
            return
        remaining = [node for node in body.nodes if not self.fold(node)]
        needed, nodes = set(call.outputs), list[Node]()
        for node in reversed(remaining + body.results):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes += reversed(graph.bodies.get(node, [node]))
        if graph.opaque.isdisjoint(remaining) and needed - set(call.outputs) <= graph.shapes.keys():
            for result in body.results:
                self._infer(result)
            if all(graph.shape(result.inputs[0]) == graph.shape(result.outputs[0]) for result in body.results):
                graph.bodies[call] = nodes[::-1]

    def _given(self, origin: Origin, dimension: int | str, named: dict[str, Expr]) -> Expr:
        """Dimensions with one name are one size."""
        if isinstance(dimension, int):
            return index(dimension)
        if origin in self.distrusted or not any(map(str.isalpha, dimension)):
            return self.graph.variables.at(origin)
        return named.get(dimension) or named.setdefault(dimension, self.graph.variables.at(origin))

    def _infer(self, node: Node) -> None:
        """ONNX infers what it can, with each open extent under a name. Where it has a rule of ours, that counts."""
        graph = self.graph
        if not all(name in graph.types for name in node.inputs):
            return
        names = {e: f"e{n}" for n, e in enumerate(e for x in node.inputs for e in graph.shape(x) or () if e.variables)}
        extents = {label: extent for extent, label in names.items()}
        is_open = bool(names or graph.arithmetic.keys() & set(node.inputs))
        ruled = self._by_rule(node) if is_open or node.proto.op_type in _MISINFERRED else None
        for name, found in self._by_onnx(node, names).items():
            shape: Shape | None = ruled
            if shape is None and (inferred := shape_of(found)) is not None:
                shape = [index(d) if isinstance(d, int) else extents.get(d) for d in inferred]
            if name in graph.types:
                continue
            graph.types[name] = found
            if shape is not None:
                graph.shapes[name] = own = tuple(self._extent(node, Origin(name, n), e) for n, e in enumerate(shape))
                numbers = [extent.value if isinstance(extent, Const) else None for extent in own]
                graph.types[name] = helper.make_tensor_type_proto(found.tensor_type.elem_type, numbers)

    def _by_rule(self, node: Node) -> Shape | None:
        if node.proto.op_type not in RULES:
            return None
        with suppress(Unknown, onnx.defs.SchemaError):
            view = OpenNode(node, self.graph)
            shape = RULES[node.proto.op_type](view)
            self.graph.opaque.update([node] * view.is_opaque)
            return shape
        self.graph.opaque.add(node)
        return None

    def _by_onnx(self, node: Node, names: Mapping[Expr, str]) -> dict[str, onnx.TypeProto]:
        graph = self.graph

        def typed(name: str) -> onnx.TypeProto:
            if graph.sizes(name) is not None or (shape := graph.shape(name)) is None:
                return graph.types[name]
            dimensions = [extent.value if isinstance(extent, Const) else names[extent] for extent in shape]
            return helper.make_tensor_type_proto(graph.types[name].tensor_type.elem_type, dimensions)

        if node.proto.op_type == "GroupNormalization":  # for which onnx 1.23 infers nothing
            return {node.outputs[0]: typed(node.inputs[0])}
        small = [n for n in node.inputs if n in graph.constants and math.prod(graph.constants[n].dims) <= _SMALL]
        data = {name: self._inlined(name) for name in small}
        # A node that ONNX cannot infer has outputs of unknown type, and so stays with ONNX Runtime.
        with suppress(onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            schema, types = onnx.defs.get_schema(node.proto.op_type, node.opset), {n: typed(n) for n in node.inputs}
            return onnx.shape_inference.infer_node_outputs(schema, node.proto, types, data, None, _opsets(node))
        return {}

    def _extent(self, node: Node, origin: Origin, inferred: Expr | None) -> Expr:
        if inferred is None or origin in self.distrusted:
            self.graph.opaque.add(node)
            return self.graph.variables.at(origin)
        return self.graph.variables.extent(inferred)

    def _follow_sizes(self, node: Node) -> list[Array] | None:
        """Notes the node's results if they are functions of sizes. Returns them if they turn out to be constant."""
        graph, op = self.graph, node.proto.op_type
        is_of_sizes = op in ("Shape", "Size") or graph.arithmetic.keys() & set(node.inputs)
        if not is_of_sizes or not all(name in graph.types for name in node.outputs):
            return None
        results = None
        with suppress(Unknown):
            results = self._moved(node) if op in MOVES else [computed(OpenNode(node, graph))]
        arrays = [array for array in results or () if array is not None and array.size <= _MOST_SIZES]
        if len(arrays) < len(node.outputs):
            return None
        if any(value.variables for array in arrays for value in array.flat):
            graph.arithmetic.update(zip(node.outputs, arrays, strict=True))
            return None
        dtypes = (helper.tensor_dtype_to_np_dtype(graph.types[name].tensor_type.elem_type) for name in node.outputs)
        return [np.reshape([v.value for v in a.flat], a.shape).astype(t) for a, t in zip(arrays, dtypes, strict=True)]

    def _moved(self, node: Node) -> Sequence[Array | None]:
        """ONNX Runtime rearranges tags that stand for the expressions."""
        graph, tags = self.graph, {}
        moved = node.inputs if node.proto.op_type == "Concat" else node.inputs[:1]
        values: list[Expr] = []
        for name in node.inputs:
            if name in moved and (array := graph.expressions(name)) is not None:
                tags[name] = numpy_helper.from_array(np.arange(array.size).reshape(array.shape) + len(values))
                values += array.flat
            elif name in moved or name not in graph.constants:
                raise Unknown
        if any(math.prod(graph.sizes(name) or ()) > _MOST_SIZES for name in node.outputs):
            raise Unknown
        alone = self._alone(node, tags)
        results = self._small_results.get(alone) or self._small_results.setdefault(alone, self._run(alone))
        return [expressions([values[tag] for tag in result.flat], result.shape) for result in results]

    def _values(self, node: Node) -> list[Array] | None:
        graph, op = self.graph, node.proto.op_type
        if op in ("Shape", "Size") and (sizes := graph.sizes(node.inputs[0])) is not None:
            ends = {attribute.name: attribute.i for attribute in node.proto.attribute}
            return [
                np.array(sizes[ends.get("start") : ends.get("end")] if op == "Shape" else math.prod(sizes), np.int64)
            ]
        if op.startswith(_NEVER_FOLDED) or not all(name in graph.constants for name in node.inputs):
            return None
        shapes = [graph.sizes(name) for name in node.outputs]
        read = sum(math.prod(graph.constants[name].dims) for name in node.inputs)
        written = sum(math.prod(shape or ()) for shape in shapes)
        is_tensor = all(name in graph.types and graph.types[name].HasField("tensor_type") for name in node.outputs)
        if not is_tensor or written > read + _MOST_GROWTH or max(read, written) > _MOST_FOLDED:
            return None
        if read + written > _SMALL and any(map(graph.is_inner, node.outputs)):
            return None  # the call keeps its weights, which would then be stored twice
        alone = self._alone(node, {})
        results = self._small_results.get(alone) or self._run(alone)
        if read + written <= _SMALL:
            self._small_results[alone] = results
        expected = [helper.tensor_dtype_to_np_dtype(graph.types[name].tensor_type.elem_type) for name in node.outputs]
        return results if [array.dtype for array in results] == expected else None

    def _alone(self, node: Node, stand_ins: Mapping[str, onnx.TensorProto]) -> bytes:
        """The node and its inputs as a model of their own, under neutral names."""
        names = {name: f"v{number}" for number, name in enumerate((*node.inputs, *node.outputs))} | {"": ""}
        copy = helper.make_node(
            node.proto.op_type, [names[n] for n in node.proto.input], [names[n] for n in node.proto.output]
        )
        copy.attribute.extend(node.proto.attribute)
        outputs = [helper.make_empty_tensor_value_info(names[name]) for name in node.outputs]
        inputs = [stand_ins[name] if name in stand_ins else self._inlined(name) for name in node.inputs]
        graph = helper.make_graph([copy], "constant", [], outputs, inputs)
        for tensor, name in zip(graph.initializer, node.inputs, strict=True):
            tensor.name = names[name]
        ir_version = max(self.model.proto.ir_version, 4)
        return bytes(helper.make_model(graph, opset_imports=_opsets(node), ir_version=ir_version).SerializeToString())

    def _inlined(self, name: str) -> onnx.TensorProto:
        tensor = self.graph.constants[name]
        if not has_raw_data(tensor):
            return tensor
        return onnx.TensorProto(
            data_type=tensor.data_type, dims=tensor.dims, raw_data=self.model.data(tensor).tobytes()
        )

    @staticmethod
    def _run(model: bytes) -> list[Array]:
        """ONNX Runtime itself computes constants, so that they are what the original model would have seen."""
        with explained(RunError, "cannot fold a node"):
            return list(open_session(model, session_options(threads=1, optimised=False)).run(None, {}))


def _deciding_values(model: Model) -> set[str]:
    """Those on which the condition of an If depends."""
    deciding = {node.inputs[0] for node in model.nodes if node.is_standard and node.proto.op_type == "If"}
    for node in reversed(model.nodes):
        if deciding.intersection(node.outputs):
            deciding.update(node.inputs)
    return deciding


def _opsets(node: Node) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid("", node.opset)]
