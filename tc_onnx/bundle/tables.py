"""One custom op as a `tc_region`, which `regions.h` declares."""

from collections.abc import Iterable, Iterator, Sequence

from onnx import TensorProto

from tc_onnx.bundle.contents import Contents, CustomOp, Operand, Recipe
from tc_onnx.bundle.devices import cuda_kernels
from tc_onnx.bundle.numbers import Numbers
from tc_onnx.bundle.workspace import workspace_of
from tc_onnx.fuse.plan import KernelCall
from tc_onnx.kernels.cuda.intervals import LARGEST_SIZE
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Expr, index

_MOST_ELEMENTS = 1 << 44  # on a CPU; on a GPU an open tensor must be addressed in 32 bits


class Table:
    def __init__(self, contents: Contents, op: CustomOp) -> None:
        self.contents, self.op, self.on_gpu = contents, op, cuda_kernels(contents)
        self.operands = contents.operands(op)
        self.ports = {operand: n for n, operand in enumerate([*self.operands, *map(Operand, op.region.outputs)])}
        self.workspace = workspace_of(contents, op)
        self.numbers = Numbers(list(op.region.sizes))
        self.lines = list(self._lines())

    def function(self) -> list[str]:
        """Works out the numbers that the lines refer to."""
        graph, most = self.contents.graph, LARGEST_SIZE if self.on_gpu else _MOST_ELEMENTS
        shapes = [graph.shape(name) or () for node in self.op.region.nodes for name in (*node.inputs, *node.outputs)]
        shapes += [
            tuple(map(call.at_its_sizes, statement.target.shape))
            for call in self.op.plan.calls
            if call.sizes
            for statement in call.workload.comprehension.statements
        ]
        shapes += [(size,) for call in self.op.plan.calls for size in call.sizes]
        return self.numbers.function(f"{self.op.name}_numbers", shapes, self.op.region.conditions, most)

    def _lines(self) -> Iterator[str]:
        op, number, workspace, inputs = self.op, self.numbers, self.workspace, len(self.operands)
        types = [self._port_type(operand.value) for operand in self.ports]
        if self.on_gpu:
            floats = workspace.nbytes // FLOAT.itemsize
            types.append(self._type(TensorProto.FLOAT, [floats if floats.variables else Simplifier()(floats)]))
        yield f'    {{"{op.name}", {inputs}, {len(types) - inputs}, {_array("tc_type", types)},'
        yield f"     {number(workspace.nbytes)}, {{{', '.join(map(number, workspace.zeroed))}}},"
        yield f"     {len(op.plan.calls)}, (const tc_step[]){{"
        yield from map(self._step, op.plan.calls)
        dimensions = (f"{{{self.ports[Operand(value)]}, {axis}}}" for value, axis in op.region.sizes.values())
        counts = f"{len(number.given)}, {len(number)}"
        yield f"    }}, {{{counts}, {_array('tc_dimension', dimensions)}, {op.name}_numbers}}}},"

    def _step(self, call: KernelCall) -> str:
        contents, name, number = self.contents, call.workload.name, self.numbers
        places = [*map(self._place, call.inputs, contents.sources(self.op, call))]
        places += [self._place(output, Operand(contents.values.get(output, ""))) for output in call.outputs]
        places += [f"{{TC_WORKSPACE, {number(offset)}}}" for offset in self.workspace.extras]
        blocks = call.at_its_sizes(self.on_gpu[call.workload].launch.blocks) if self.on_gpu else index(0)
        sizes = f"{len(call.sizes)}, {_array('tc_number', map(number, call.sizes))}"
        return f'        {{&{name}, "{name}", {len(places)}, {_array("tc_place", places)}, {sizes}, {number(blocks)}}},'

    def _place(self, name: str, operand: Operand) -> str:
        if name in self.workspace.offsets:
            return f"{{TC_WORKSPACE, {self.numbers(self.workspace.offsets[name])}}}"
        return f"{{TC_PORT, {self.ports[operand]}}}"

    def _port_type(self, value: str | Recipe) -> str:
        graph = self.contents.graph
        if isinstance(value, Recipe) or value in graph.constants:
            return "{0}"
        return self._type(graph.element(value), graph.shapes[value])

    def _type(self, element: int, shape: Sequence[Expr]) -> str:
        return f"{{{element}, {len(shape)}, {_array('tc_number', map(self.numbers, shape))}}}"


def _array(element: str, items: Iterable[str]) -> str:
    listed = ", ".join(items)
    return f"(const {element}[]){{{listed}}}" if listed else "NULL"
