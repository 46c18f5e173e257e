"""What a pattern sees of its node, and how it writes statements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

import onnx

from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import NodeView
from tc_onnx.graph.tables import DTYPES, Graph
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.ir import Expr, Reduction, Statement, Tensor, Var, cast, index, select, widen

Point = Sequence[Expr]  # a subscript for each dimension


class Refused(Exception):
    """The node stays with ONNX Runtime, for the reason given."""


class Tensors:
    """The tensor that stands for each value. Names are numbered, so a model's own never reach generated code."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.values: dict[str, str] = {}  # by tensor name
        self._tensors: dict[str, Tensor] = {}
        self._origins: dict[Tensor, str] = {}
        self._serials = count()

    def __getitem__(self, value: str) -> Tensor:
        if value not in self._tensors:
            self._tensors[value] = self._describe(value, f"V{len(self._tensors)}")
            self._origins[self._tensors[value]] = value
            if value in self.graph.constants or not self.graph.is_inner(value):
                self.values[self._tensors[value].name] = value
        return self._tensors[value]

    def value_of(self, tensor: Tensor) -> str | None:
        """The value that it stands for, be that only one in a body."""
        return self._origins.get(tensor)

    def temporary(self, dtype: DType, shape: Sequence[Expr]) -> Tensor:
        return Tensor(f"T{next(self._serials)}", dtype, tuple(shape))

    def require(self, value: str) -> None:
        """Refuses unless the value can be a tensor."""
        self[value]

    def _describe(self, value: str, name: str) -> Tensor:
        if (value_type := self.graph.types.get(value)) is None or (shape := self.graph.shape(value)) is None:
            raise Refused("the shape of one of its values is unknown")
        if (element := value_type.tensor_type.elem_type) not in DTYPES:
            raise Refused(f"the type {onnx.TensorProto.DataType.Name(element).lower()} is not supported")
        return Tensor(name, DTYPES[element], shape)


class Operator(NodeView):
    def __init__(self, node: Node, tensors: Tensors) -> None:
        super().__init__(node, tensors.graph)
        self.tensors = tensors
        self.statements: list[Statement] = []
        self.dispensable: set[str] = set()  # outputs that have no statement, and no bearing on the others

    def input(self, position: int = 0) -> Tensor:
        return self.tensors[self.node.proto.input[position]]

    @property
    def inputs(self) -> list[Tensor]:
        return [self.tensors[name] for name in self.node.proto.input if name]

    def output(self, position: int = 0) -> Tensor:
        return self.tensors[self.node.proto.output[position]]

    def has_output(self, position: int) -> bool:
        return position < len(self.node.proto.output) and bool(self.node.proto.output[position])

    def settled_by_output(self, *attributes: str) -> None:
        """Passes over attributes whose whole effect shows in the outputs' types and shapes."""
        self.unread_attributes.difference_update(attributes)

    def ignore(self, *attributes: str) -> None:
        """Passes over attributes that have no effect on what the pattern accepts."""
        self.unread_attributes.difference_update(attributes)

    def require_equal(self, extents: Sequence[Expr], others: Sequence[Expr]) -> None:
        """Where ONNX Runtime would raise an error, a kernel must not read a part of a tensor instead."""
        if list(map(Simplifier(), extents)) != list(map(Simplifier(), others)):
            raise Refused("the shapes of its inputs may disagree")

    def axis(self, rank: int) -> int:
        return int(self.attribute("axis")) % rank

    def result(self, value: Callable[[Point], Expr], position: int = 0) -> None:
        """Defines an output, element by element. A narrow one is rounded here, and nowhere before."""
        target = self.output(position)
        indices = numbered("i", len(target.shape))
        element = value(indices)
        last = self.statements[-1] if self.statements else None
        simplify = Simplifier.over(dict(zip(indices, target.shape, strict=True)))
        if target.dtype.is_narrow and element.dtype == target.dtype.widened:
            self._add(Statement(target, indices, cast(element, target.dtype), rounding_is_optional=True))
        elif last and last.target.shape == target.shape and simplify(element) is simplify(last.target(*indices)):
            # In place of a copy the last temporary becomes the output, so kernels write values that the model has.
            self._add(replace(self.statements.pop(), target=target))
        else:
            self._add(Statement(target, indices, element))

    def map(self, shape: Sequence[Expr], value: Callable[[Point], Expr]) -> Tensor:
        """Defines a temporary, element by element."""
        return self.fold(None, shape, (), lambda at, _: value(at))

    def fold(
        self,
        reduction: Reduction | None,
        shape: Sequence[Expr],
        over: Sequence[Expr],
        value: Callable[[Point, Point], Expr],
    ) -> Tensor:
        """Defines a temporary, each element of which folds `value` over a box with the extents `over`."""
        indices, reduced = numbered("i", len(shape)), numbered("r", len(over))
        term = widen(value(indices, reduced))
        target = self.tensors.temporary(term.dtype, shape)
        self._add(Statement(target, indices, term, reduction if over else None, tuple(zip(reduced, over, strict=True))))
        return target

    def _add(self, statement: Statement) -> None:
        if statement.value.dtype != statement.target.dtype:
            raise Refused("its inputs have different types")
        self.statements.append(replace(statement, origins=frozenset([self.node.number])))


Pattern = Callable[[Operator], None]


def broadcast(tensor: Tensor, at: Point) -> Expr:
    """The element that NumPy's broadcasting pairs with `at`."""
    if len(tensor.shape) > len(at):
        raise Refused("an input has more dimensions than the output")
    trailing = at[len(at) - len(tensor.shape) :]
    return tensor(*(0 if extent is index(1) else i for i, extent in zip(trailing, tensor.shape, strict=True)))


def scalar(tensor: Tensor) -> Expr:
    """The only element."""
    return tensor(*[0] * len(tensor.shape))


def from_the_end(position: Expr, extent: Expr | int) -> Expr:
    """A negative position counts from the end."""
    return select(position < 0, position + extent, position)


def replaced(at: Point, axes: Sequence[int], subscripts: Point) -> list[Expr]:
    """`at` with other subscripts along some axes."""
    others = dict(zip(axes, subscripts, strict=True))
    return [others.get(axis, subscript) for axis, subscript in enumerate(at)]


def indices_of(tensor: Tensor) -> dict[Var, Expr]:
    """Those of a statement that defines it, each with its extent."""
    return dict(zip(numbered("i", len(tensor.shape)), tensor.shape, strict=True))


def numbered(stem: str, count: int) -> tuple[Var, ...]:
    return tuple(Var(f"{stem}{number}", INDEX) for number in range(count))
