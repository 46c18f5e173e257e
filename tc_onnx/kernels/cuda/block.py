"""What the stages of one block share: its place in the grid, its memory, and the cells of its threads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tc_onnx.kernels.cuda.builder import ThreadBuilder, blend
from tc_onnx.kernels.cuda.dimensions import Dimension, Point
from tc_onnx.kernels.cuda.frame import Frame
from tc_onnx.kernels.cuda.spreads import Spread
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.kernels.cuda.tiling import Home, Tiling
from tc_onnx.kernels.layouts import Layout, Storage, lower_reads
from tc_onnx.kernels.loops import Buffer, Counter, Load, Scope
from tc_onnx.lang.algebra import Simplifier, ceil_div, is_call, product, ravel, unravel
from tc_onnx.lang.conditions import TRUE, all_of
from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.ir import Call, Expr, Statement, Tensor, Var, call, const, index
from tc_onnx.lang.traverse import fresh_names, reads, rewrite, substitute, walk


@dataclass(frozen=True)
class Cell:
    """One position of a tile along one side. Past the extent's end it repeats a position that is inside."""

    position: Expr
    point: Point
    is_inside: Expr = TRUE


@dataclass(frozen=True)
class Temporary:
    """A block's rows of a temporary. Its subscripts are found by their place, since each stage has its own names."""

    home: Home
    buffer: Buffer
    start: Expr
    row: int | None  # the place of the rows' first index
    columns: tuple[int, ...]

    def element(self, subscripts: Sequence[Expr]) -> Load:
        home = self.home
        row = index(0) if self.row is None else position_of(subscripts[self.row])
        if home.is_by_position and self.columns:
            column: Expr = position_of(subscripts[self.columns[0]])
        else:
            column = ravel([subscripts[n] for n in self.columns], [home.tensor.shape[n] for n in self.columns])
        offset = home.lines.offset(column, row) if home.is_transposed else home.lines.offset(row, column)
        return Load(self.buffer, self.start + offset, self.buffer.dtype)


def position_of(variable: Expr) -> Var:
    """Stands for the position in its tile of the dimension that starts with this index."""
    assert isinstance(variable, Var)
    return Counter(f"@{variable.name}", INDEX)


class Block:
    def __init__(self, frame: Frame, tiling: Tiling, copies_asynchronously: bool) -> None:
        self.frame, self.tiling, self.copies_asynchronously = frame, tiling, copies_asynchronously
        self.builder = builder = ThreadBuilder(tiling.threads)
        self.buffers: list[Buffer] = []  # in shared memory or scratch
        self.last: Buffer | None = None
        comprehension, first = frame.workload.comprehension, tiling.nests[0]
        self._taken = [tensor.name for tensor in (*comprehension.inputs, *comprehension.outputs)]

        column_tiles = index(1) if frame.has_own_columns else tiles(first.roles.columns, first.columns)
        counts = [tiles(first.roles.rows, tiling.rows), column_tiles]
        # The side with fewer tiles runs fastest, so that blocks that run together share the most of their factors.
        order = sorted(range(2), key=lambda side: -frame.workload.estimate(counts[side]))
        shape = [first.roles.batch.extent, *(counts[side] for side in order), index(tiling.splits)]
        self.count = product(shape)
        self.number = builder.from_hardware("block", self.count)
        parts = unravel(self.number, shape) if self.count is not index(0) else [index(0)] * len(shape)
        names = ["batch", *(("row_tile", "column_tile")[side] for side in order), "split"]
        self.batch, *sides, self.split = map(builder.let_index, names, parts, shape)
        self.row_tile, self.column_tile = (sides[order.index(side)] for side in range(2))

        groups: tuple[tuple[Scope, Sequence[Tensor]], ...] = (
            ("input", comprehension.inputs),
            ("output", comprehension.outputs),
        )
        self.tensors = {
            tensor: Layout(Buffer(tensor.name, tensor.dtype, product(tensor.shape), scope), tensor.shape)
            for scope, tensors in groups
            for tensor in tensors
        }
        self.temporaries = {home.tensor: self._temporary(home) for home in tiling.homes}

    def allocate(self, stem: str, dtype: DType, size: Expr | int, scope: Scope) -> Buffer:
        name = stem if stem not in self._taken else next(fresh_names(stem, self._taken))
        self._taken.append(name)
        buffer = Buffer(name, dtype, self.builder.simplify(index(size)), scope)
        self.buffers += [buffer] * (scope != "registers")
        return buffer

    def allocate_last(self, stem: str, dtype: DType, size: int) -> Buffer:
        """Shared memory for when all tiles and partial results are dead, which takes their place."""
        self.last = self.allocate(stem, dtype, size, "shared")
        self.buffers.remove(self.last)
        return self.last

    def cell(self, dimension: Dimension, start: Expr, position: Expr, *, wraps: bool = True) -> Cell:
        """A position in the tile that begins at `start`. Unless it wraps, it must be used only where it is inside."""
        simplify = self.builder.simplify
        at = simplify(start + position)
        point = dimension.point(simplify(dimension.wrapped(at)) if wraps else at)
        point = {variable: simplify(value) for variable, value in point.items()}
        point |= {position_of(variable): position for variable in dimension.variables[:1]}
        return Cell(position, point, simplify(at < dimension.extent))

    def cells(self, dimension: Dimension, spread: Spread, tile: Expr) -> list[Cell]:
        """This thread's positions in a tile."""
        if not dimension:
            return [Cell(index(0), {})]
        return [self.cell(dimension, tile * spread.size, position) for position in self.builder.positions(spread)]

    def lowered(self, value: Expr, statement: Statement) -> Expr:
        """The value with loads for its reads. A gather that is out of range gives NaN, or 0 for an integer."""
        storage: dict[Tensor, Storage] = {**self.tensors, **self.temporaries}
        return rewrite(lower_reads(value, storage, Simplifier.over(statement.extents), _picks_a_read), _guarded)

    def at(self, value: Expr, *cells: Cell) -> Expr:
        return self.builder.simplify(substitute(value, {v: at for cell in cells for v, at in cell.point.items()}))

    def element_at(self, element: Load, *cells: Cell) -> Load:
        return Load(element.buffer, self.at(element.offset, *cells), element.dtype)

    def _temporary(self, home: Home) -> Temporary:
        writer, element = self.frame.temporaries[home.tensor]
        roles, dtype = self.frame.roles[writer], home.tensor.dtype
        size, start = home.lines.offset(index(home.count), index(0)), index(0)
        if home.scope == "scratch":
            lanes = WIDEST_ACCESS // dtype.itemsize
            share = ceil_div(size, lanes) * lanes
            size, start = self.count * share, self.number * share
        row = element.subscripts.index(roles.rows.variables[0]) if roles.rows else None
        columns = tuple(map(element.subscripts.index, roles.columns.variables))
        return Temporary(home, self.allocate(home.tensor.name, dtype, size, home.scope), start, row, columns)


def tiles(dimension: Dimension, spread: Spread) -> Expr:
    return ceil_div(dimension.extent, spread.size)


def _picks_a_read(choice: Expr) -> bool:
    """Such a choice stays a branch, which spares the traffic of the arm that is not taken."""
    return not choice.operands[0].depends_on_data and bool(reads(choice))


def _guarded(node: Expr) -> Expr:
    if not isinstance(node, Load):
        return node
    parts = walk(node.offset, lambda part: part.operands if is_call(part, "add", "mul", "div") else ())
    checks = [part.operands for part in parts if is_call(part, "checked")]
    if not checks:
        return node
    nothing = const(math.nan if node.dtype.is_float else 0, node.dtype)
    value = blend(all_of(call("and", at >= 0, at < extent) for at, extent in checks), node, nothing)
    # A subscript that is out of range is replaced by 0, which an empty tensor lacks too.
    return Call("select", (node.buffer.size >= 1, value, Call("out_of_range", (nothing,), node.dtype)), node.dtype)
