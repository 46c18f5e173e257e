"""Computes an expression at all points of a statement at once."""

from collections.abc import Mapping, Sequence
from itertools import chain, dropwhile
from typing import NamedTuple

from tc_onnx.lang.algebra import Simplifier, product, ravel
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var, call, const
from tc_onnx.lang.traverse import walk
from tc_onnx.nodes.checks import is_inside
from tc_onnx.nodes.standard.eager import eager
from tc_onnx.nodes.standard.formulas import expansion
from tc_onnx.nodes.standard.operators import write_call
from tc_onnx.nodes.standard.writer import Writer, carrier

Axes = tuple[Var, ...]


class _Array(NamedTuple):
    """An expression's values. It has a dimension for each index that the expression uses, and for no other."""

    name: str
    axes: Axes


class Grid:
    """Its expressions must be `eager`. `known` has a value for each tensor and each size variable."""

    def __init__(self, writer: Writer, known: Mapping[Tensor | Var, str], extents: Mapping[Var, Expr]) -> None:
        self.writer, self.known, self.extents = writer, known, extents
        self._arrays: dict[Expr, _Array] = {}

    def value(self, expr: Expr, axes: Sequence[Var]) -> str:
        """With just these dimensions, among which are all the indices that it uses."""
        array = self._array(expr)
        aligned = self._aligned(array, axes)
        if len(array.axes) == len(axes):
            return aligned
        return self.writer.add("Expand", aligned, self.writer.vector(self.shape(axes)))

    def axes(self, expr: Expr) -> Axes:
        """The indices that it uses, in the order that takes no transposing."""
        return self._array(expr).axes

    def element(self, value: str, dtype: DType, axes: Sequence[Var]) -> Expr:
        """An expression for what other nodes have computed."""
        read = Tensor(f"#{value}", dtype, tuple(self.extents[axis] for axis in axes))(*axes)
        self._arrays[read] = _Array(value, tuple(axes))
        return read

    def size(self, extent: Expr) -> str:
        return self.value(eager(extent, {}), ())

    def shape(self, axes: Sequence[Var]) -> list[str]:
        return [self.size(self.extents[axis]) for axis in axes]

    def _array(self, expr: Expr) -> _Array:
        if expr not in self._arrays:
            for node in walk(expr, lambda node: () if node in self._arrays else node.operands):
                if node not in self._arrays:
                    self._arrays[node] = self._compute(node)
        return self._arrays[expr]

    def _compute(self, expr: Expr) -> _Array:
        writer = self.writer
        match expr:
            case Const(value):
                return _Array(writer.constant(const(value, carrier(expr.dtype)).value, carrier(expr.dtype)), ())
            case Var() if expr in self.extents:
                start, stop, step = writer.constant(0), self.size(self.extents[expr]), writer.constant(1)
                return _Array(writer.add("Range", start, stop, step), (expr,))
            case Var():
                return _Array(self.known[expr], ())
            case Read(subscripts=subscripts):
                used = list(chain.from_iterable(map(self.axes, subscripts)))
                return self._by_dimension(expr) if len(used) == len(set(used)) else self._by_position(expr)
        assert isinstance(expr, Call)
        if (simpler := expansion(expr)) is not None:
            return self._array(simpler)
        operands = list(map(self._array, expr.args))
        widest = max((operand.axes for operand in operands), key=len)
        every = tuple(axis for axis in self.extents if axis in expr.variables)
        axes = widest if len(widest) == len(every) else every
        return _Array(write_call(writer, expr, [self._aligned(operand, axes) for operand in operands]), axes)

    def _by_dimension(self, read: Read) -> _Array:
        """No two subscripts share an index, so each picks along its own dimension. A plain index needs no node."""
        value, shape, places = self.known[read.tensor], read.tensor.shape, list(map(self._array, read.subscripts))
        ranks = [1] * len(shape)  # how many dimensions each has become
        for dimension in sorted(range(len(shape)), key=lambda n: len(places[n].axes)):
            subscript, axis = read.subscripts[dimension], sum(ranks[:dimension])
            if isinstance(subscript, Var) and self.extents.get(subscript) is shape[dimension]:
                continue
            if self._needs_a_spare(subscript, shape[dimension]):
                value = self._with_a_spare(value, axis, sum(ranks))
            value = self.writer.add("Gather", value, places[dimension].name, axis=axis)
            ranks[dimension] = len(places[dimension].axes)
        return _Array(value, tuple(axis for place in places for axis in place.axes))

    def _by_position(self, read: Read) -> _Array:
        shape = [eager(extent, {}) for extent in read.tensor.shape]
        value, position = self.writer.flattened(self.known[read.tensor]), ravel(read.subscripts, shape)
        if any(map(self._needs_a_spare, read.subscripts, read.tensor.shape)):
            count = eager(product(read.tensor.shape), {})
            value, position = self._with_a_spare(value, 0, 1), call("min", position, count)
        places = self._array(position)
        return _Array(self.writer.add("Gather", value, places.name), places.axes)

    def _needs_a_spare(self, subscript: Expr, extent: Expr) -> bool:
        """Where a read does not count, it takes the first element, which an empty dimension lacks."""
        simplify = Simplifier.over(self.extents)
        return simplify.bounds(extent)[0] < 1 and not is_inside(subscript, extent, simplify)

    def _with_a_spare(self, value: str, axis: int, rank: int) -> str:
        return self.writer.add("Pad", value, self.writer.constant([int(n == rank + axis) for n in range(2 * rank)]))

    def _aligned(self, array: _Array, axes: Sequence[Var]) -> str:
        """So that it broadcasts to these dimensions."""
        value, order = array.name, [array.axes.index(axis) for axis in axes if axis in array.axes]
        if order != sorted(order):
            value = self.writer.add("Transpose", value, perm=order)
        trailing = dropwhile(lambda axis: axis not in array.axes, axes)
        if missing := [number for number, axis in enumerate(trailing) if axis not in array.axes]:
            value = self.writer.add("Unsqueeze", value, self.writer.constant(missing))
        return value
