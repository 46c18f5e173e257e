"""What goes into a bundle."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tc_onnx.fuse.plan import KernelCall, Plan
from tc_onnx.graph.model import Array, Node
from tc_onnx.graph.open_dimensions import OpenDimensions, Point
from tc_onnx.graph.regions import Region
from tc_onnx.graph.tables import Graph
from tc_onnx.kernels.layouts import Panels
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension
from tc_onnx.lang.transform import value_of
from tc_onnx.tune.tuner import Tuned


@dataclass(frozen=True)
class Packing:
    panels: Panels
    shape: tuple[int, ...]  # as the kernel sees the constant, before it is packed


@dataclass(frozen=True)
class Recipe:
    """A constant that is computed from others."""

    comprehension: Comprehension
    ingredients: tuple[str, ...]  # the graph's name for each input

    def array(self, graph: Graph) -> Array:
        shapes = (tensor.sizes for tensor in self.comprehension.inputs)
        arrays = [graph.array(value).reshape(shape) for value, shape in zip(self.ingredients, shapes, strict=True)]
        return evaluate(self.comprehension, arrays)[0]


@dataclass(frozen=True)
class Operand:
    """An input of a custom op: a value of the graph or a constant from a recipe. A constant may be in panels."""

    value: str | Recipe
    packing: Packing | None = None

    @property
    def name(self) -> str | None:
        """That of the graph's value, if the operand is just that."""
        return self.value if isinstance(self.value, str) and not self.packing else None


@dataclass(frozen=True, eq=False)
class CustomOp:
    name: str
    region: Region
    plan: Plan


@dataclass(frozen=True)
class Contents:
    graph: Graph
    parts: list[CustomOp | Node]  # in running order
    values: dict[str, str]  # the graph's name for each tensor that it has
    tuned: dict[Workload, Tuned]
    refusals: dict[Node, str]
    points: Sequence[Point] = ({},)  # the sizes that were tuned for, the most typical first

    @cached_property
    def ops(self) -> list[CustomOp]:
        return [part for part in self.parts if isinstance(part, CustomOp)]

    @cached_property
    def calls(self) -> list[KernelCall]:
        return [call for op in self.ops for call in op.plan.calls]

    @cached_property
    def uses(self) -> Counter[Workload]:
        return Counter(call.workload for call in self.calls)

    @property
    def input_shapes(self) -> dict[str, list[int]]:
        """Those that are pinned."""
        shapes = {value.name: self.graph.sizes(value.name) for value in self.graph.model.required_inputs}
        return {name: list(shape) for name, shape in shapes.items() if shape is not None}

    @property
    def typical_shapes(self) -> dict[str, list[int]]:
        """Those of the other inputs whose rank is known, at the first point."""
        graph = self.graph
        return {
            name: [value_of(extent, self.points[0]) for extent in graph.shapes[name]]
            for name in (value.name for value in graph.model.required_inputs)
            if name in graph.shapes and graph.sizes(name) is None
        }

    @property
    def open_dimensions(self) -> dict[str, list[int]]:
        """The sizes that each is tuned for."""
        labels = OpenDimensions(self.graph, {}).labels
        return {label: sorted({point[name] for point in self.points}) for name, label in labels.items()}

    @property
    def node_counts(self) -> dict[str, int]:
        return {"before": len(self.graph.model.nodes), "after": len(self.parts if self.ops else self.graph.model.nodes)}

    @property
    def labels_by_kernel(self) -> dict[Workload, list[list[str]]]:
        """The original nodes of each of a kernel's calls."""
        labels: dict[Workload, list[list[str]]] = {workload: [] for workload in self.uses}
        for call in self.calls:
            labels[call.workload].append([node.label for node in self.nodes_of(call)])
        return labels

    @property
    def listed_refusals(self) -> list[dict[str, str]]:
        return [{"node": n.label, "operator": n.proto.op_type, "reason": why} for n, why in self.refusals.items()]

    def nodes_of(self, call: KernelCall) -> list[Node]:
        return [self._numbered[number] for number in sorted(call.origins)]

    def operands(self, op: CustomOp) -> list[Operand]:
        """All that the op's original nodes take at run time, and the constants that its kernels read."""
        fed = [Operand(value) for value in op.region.inputs if value not in self.graph.constants]
        written = op.plan.written
        read = [
            source
            for call in op.plan.calls
            for name, source in zip(call.inputs, self.sources(op, call), strict=True)
            if name not in written
        ]
        there = {operand.value for operand in read}
        recipes = (operand.value for operand in read if isinstance(operand.value, Recipe))
        ingredients = [Operand(value) for recipe in recipes for value in recipe.ingredients if value not in there]
        return list(dict.fromkeys([*fed, *read, *ingredients]))

    def value_of(self, op: CustomOp, name: str) -> str | Recipe:
        """What a tensor of the op's plan stands for. It is "" for one that only kernels know."""
        if (recipe := op.plan.recipes.get(name)) is None:
            return self.values.get(name, "")
        return Recipe(recipe, tuple(self.values[tensor.name] for tensor in recipe.inputs))

    def sources(self, op: CustomOp, call: KernelCall) -> Iterator[Operand]:
        """The form in which a kernel takes each of its inputs."""
        packed = self.tuned[call.workload].kernel.packed
        for name, tensor in zip(call.inputs, call.workload.comprehension.inputs, strict=True):
            yield Operand(self.value_of(op, name), Packing(packed[tensor], tensor.sizes) if tensor in packed else None)

    @cached_property
    def _numbered(self) -> dict[int, Node]:
        return {node.number: node for node in self.graph.nodes}
