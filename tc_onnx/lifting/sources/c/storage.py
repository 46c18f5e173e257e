"""Makes the arrays that declarations and `malloc` ask for."""

from collections.abc import Mapping

from tc_onnx.lang.ir import Call, Expr, Tensor, const, index
from tc_onnx.lifting.program import Parameter
from tc_onnx.lifting.sources.c.arithmetic import ZERO, exact_quotient, operation
from tc_onnx.lifting.sources.c.builder import Builder, in_sizes
from tc_onnx.lifting.sources.c.datatypes import (
    ArrayOf,
    PointerTo,
    Type,
    element_count,
    element_type,
    has_pointers,
    levels,
)
from tc_onnx.lifting.sources.c.faults import Obstacle
from tc_onnx.lifting.sources.c.library import fill
from tc_onnx.lifting.sources.c.pointers import Pointer, Reshaped
from tc_onnx.lifting.sources.c.values import Memory, Value

Layouts = Mapping[str, Expr | None]  # by array: the length of the rows that it is given, or None if it must be flat


class Storage:
    def __init__(self, builder: Builder, layouts: Layouts) -> None:
        self.builder, self.layouts = builder, layouts
        self._tables: set[Tensor] = set()  # local arrays of pointers to rows

    def of_caller(self, name: str, of: ArrayOf | PointerTo) -> tuple[Parameter, Pointer]:
        """The name comes from the builder. `A[n * m]` is as flat as a pointer."""
        stated = [level.extent if isinstance(level, ArrayOf) else None for level in levels(of)]
        if name in self.layouts or (len(stated) == 1 and isinstance(stated[0], Call) and stated[0].op == "mul"):
            stated = [None]
        shape = tuple(self.builder.size(name, axis) if extent is None else extent for axis, extent in enumerate(stated))
        array = Tensor(name, element_type(of), shape)
        start = Pointer.to_start(array, of.inner, not has_pointers(of.inner))
        return Parameter(array, is_flat=stated == [None]), start

    def local(self, name: str, of: ArrayOf) -> Pointer:
        """Gives a pointer to the whole array."""
        name, count = self.builder.name(name), element_count(of)
        if has_pointers(of):
            return Pointer.to_start(self._table(name, of.inner, count), of, is_dense=False)
        extents = [level.extent for level in levels(of) if isinstance(level, ArrayOf) and level.extent is not None]
        array = self.builder.allocate(name, element_type(of), [count] if name in self.layouts else extents)
        return Pointer.to_start(array, of)

    def allocated(self, name: str, target: Type, memory: Memory) -> Pointer:
        name = self.builder.name(name)
        if has_pointers(target):
            return Pointer.to_start(self._table(name, target, _count(memory, 8)), target, is_dense=False)
        dtype = element_type(target)
        return Pointer.to_start(self.builder.allocate(name, dtype, [_count(memory, dtype.itemsize)]), target)

    def _table(self, name: str, row: Type, count: Expr) -> Tensor:
        if len(levels(row)) != 1:
            raise Obstacle(f"'{name}' has more than two dimensions, and pointers for some of them")
        table = self.builder.allocate(name, element_type(row), [count, self.layouts.get(name) or ZERO])
        self._tables.add(table)
        return table

    def set_row(self, row: Pointer, value: Value) -> None:
        """`table[i] = malloc(...)`. If all rows are equally long, the table is an array of rank 2."""
        table = row.array
        if table not in self._tables or not isinstance(value, Memory):
            raise Obstacle(f"a pointer in '{table.name}' is changed, so its rows may be anywhere")
        count = _count(value, table.dtype.itemsize)
        length = in_sizes(count)
        if not self.builder.is_fixed(count) or self.layouts.get(table.name, length) is not length:
            raise Obstacle(f"the rows of '{table.name}' may have different lengths")
        if table.name not in self.layouts:
            raise Reshaped(table.name, length)
        if value.is_cleared:
            fill(self.builder, Pointer(table, row.subscripts, table.dtype, False), count, const(0, table.dtype))


def _count(memory: Memory, itemsize: int) -> Expr:
    return exact_quotient(memory.size, itemsize) or operation("div", memory.size, index(itemsize))
