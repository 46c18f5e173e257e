"""One file of weights that the rewritten model and the original graph share."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tc_onnx.bundle.contents import Operand, Recipe
from tc_onnx.graph.model import Array, has_raw_data
from tc_onnx.graph.tables import Graph

FILE_NAME = "model.onnx.data"

_SMALLEST_EXTERNAL = 1 << 14  # bytes; ONNX Runtime's shape inference cannot read external tensors
_ALIGNMENT = 4096
_FIRST_OPSET_WITH_INTEGER_CONSTANTS = 9
_FIRST_OPSET_WITH_SLICE_INPUTS = 10


class Weights:
    def __init__(self, graph: Graph, folder: Path) -> None:
        self.graph, self.model, self.path = graph, graph.model, folder / FILE_NAME
        self.stored: dict[Operand, onnx.TensorProto] = {}
        self._names = (f"{self.model.unused_prefix}{number}" for number in count())

    def initializer(self, operand: Operand) -> onnx.TensorProto:
        """A constant or default in the given form. Each form is written once."""
        if operand not in self.stored:
            self.stored[operand] = self._store(operand)
        return self.stored[operand]

    def unpack(self, operand: Operand) -> Iterator[onnx.NodeProto]:
        """Standard nodes that turn a packed constant back into its value. ONNX Runtime folds them as it loads."""
        assert operand.packing
        assert isinstance(operand.value, str)
        panels, shape, packed = operand.packing.panels, operand.packing.shape, self.initializer(operand)
        axis, rank = panels.axis, len(shape)
        padded = [*shape[:axis], shape[axis] + -shape[axis] % panels.width, *shape[axis + 1 :]]
        places = [panels.dimensions(rank).index(dimension) for dimension in range(rank)]
        steps: list[tuple[str, dict[str, Sequence[int]]]] = [
            ("Transpose", {"perm": [*places[: axis + 1], rank, *places[axis + 1 :]]})
        ]
        if padded != list(shape):
            steps += [("Reshape", {"shape": padded}), ("Slice", {"starts": [0], "ends": [shape[axis]], "axes": [axis]})]
        steps += [("Reshape", {"shape": self.graph.constants[operand.value].dims})]

        value = packed.name
        for step, (op, lists) in enumerate(steps, 1):
            node = helper.make_node(op, [value], [value := operand.value if step == len(steps) else next(self._names)])
            for name, integers in lists.items():
                if op == "Reshape" or (op == "Slice" and self.model.opset >= _FIRST_OPSET_WITH_SLICE_INPUTS):
                    node.input.append(next(self._names))
                    yield from self.constant(node.input[-1], np.array(integers, np.int64))
                else:
                    node.attribute.append(helper.make_attribute(name, integers))
            yield node

    def constant(self, name: str, array: Array) -> Iterator[onnx.NodeProto]:
        """Nodes that give a small constant inside a function, which cannot have initializers."""
        if array.dtype.kind == "f" or self.model.opset >= _FIRST_OPSET_WITH_INTEGER_CONSTANTS:
            yield helper.make_node("Constant", [], [name], value=numpy_helper.from_array(array))
        else:
            yield from self.constant(wide := next(self._names), array.astype(np.float64))
            yield helper.make_node("Cast", [wide], [name], to=helper.np_dtype_to_tensor_dtype(array.dtype))

    def _store(self, operand: Operand) -> onnx.TensorProto:
        if isinstance(operand.value, Recipe):
            return self._made(operand.value.array(self.graph), operand)
        source = self.graph.constants.get(operand.value) or self.model.initializers[operand.value]
        if operand.packing:
            return self._made(self.model.array(source), operand)
        if has_raw_data(source):
            return self._tensor(operand.value, source.data_type, source.dims, self.model.data(source))
        renamed = onnx.TensorProto()
        renamed.CopyFrom(source)
        renamed.name = operand.value
        return renamed

    def _made(self, array: Array, operand: Operand) -> onnx.TensorProto:
        """A constant that the model does not have."""
        if operand.packing:
            array = operand.packing.panels.pack(array.reshape(operand.packing.shape))
        return self._tensor(next(self._names), helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array)

    def _tensor(self, name: str, element: int, shape: Sequence[int], data: Array) -> onnx.TensorProto:
        tensor = onnx.TensorProto(name=name, data_type=element, dims=shape)
        if data.nbytes < _SMALLEST_EXTERNAL:
            tensor.raw_data = data.tobytes()
            return tensor
        with self.path.open("ab") as file:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            file.write(data.data)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": FILE_NAME, "offset": offset, "length": data.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor
