"""The loops of one stage: register tiles over a box of its indices, then the remainders."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial

from tc_onnx.kernels.bands import within
from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.band_loops import Corners
from tc_onnx.kernels.cpu.families import Family
from tc_onnx.kernels.cpu.guards import Fillers
from tc_onnx.kernels.cpu.lookahead import CACHE_LINE, Lookahead
from tc_onnx.kernels.cpu.space import Nest
from tc_onnx.kernels.cpu.spans import Block, Span, blocks
from tc_onnx.kernels.cpu.transposes import transposed
from tc_onnx.kernels.cpu.vector_math import EXPANSIONS, op, splat
from tc_onnx.kernels.cpu.vectorise import Vectoriser, lane_of
from tc_onnx.kernels.layouts import Layout, lower_reads
from tc_onnx.kernels.loops import Either, Load, Local
from tc_onnx.lang.algebra import Simplifier, ceil_div, product, ravel
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var, call, identity, index
from tc_onnx.lang.traverse import rewrite, rewrite_reads, substitute, walk

Point = dict[Var, Expr]

_CHAINS_IN_FLIGHT = 4  # vectors that are finished in lockstep; more would spill
_RARE_UNROLL = 2
_ONE = index(1)


@dataclass(frozen=True)
class _Cell:
    """What one register holds: a point, whose lane index runs over `count` values."""

    point: Point
    count: Expr = _ONE


class StageLoops:
    def __init__(
        self,
        builder: Builder,
        nest: Nest,
        spans: Mapping[Var, Span],
        layouts: Mapping[Tensor, Layout],
        fillers: Fillers,
        lookahead: Lookahead | None,
    ) -> None:
        self.builder, self.nest, self.layouts = builder, nest, layouts
        self.root, self.roles = nest.stage.root, nest.roles
        self.spans, self.lookahead = spans, lookahead if self.roles.contraction else None
        self.lane = builder.new_index("lane", index(nest.lanes))
        self.vectoriser = cache(partial(Vectoriser, builder, self.lane, nest.vector, nest.has_masks))  # for a count
        self._unroll = nest.unroll  # in the block that is being emitted
        self._share = self._open_share()

        simplify = Simplifier.over(self.root.extents)
        self.result = Local("result", self.root.target.dtype)
        self.destinations = [layouts[element.tensor].element(element.subscripts) for element, _ in nest.stage.stores]
        # As one expression, so that what the values have in common is worked on once.
        stored: Expr = Call("together", tuple(value for _, value in nest.stage.stores), self.result.dtype)
        if self.root.reduction:
            stored = rewrite_reads(stored, lambda read: self.result if read.tensor is self.root.target else read)
        self.stored = lower_reads(stored, layouts, simplify)
        self.value = lower_reads(self.root.value, layouts, simplify) if self.root.reduction else self.result
        inside = within(nest.band.left, self.root)
        self.inner_value = lower_reads(inside(self.root.value), layouts, inside) if nest.band.left else None
        self.gathers = [lower_reads(read, layouts, simplify) for read in nest.gathers]
        if self.roles.family is Family.CONTRACTION:
            self.value = fillers.through_pointers(self.value, *self.root.reduced[-1], simplify)
        elif self.roles.family is Family.MAP and self.roles.lane and not self.root.reduction:
            self.stored = fillers.through_pointers(
                self.stored, self.roles.lane, spans[self.roles.lane].extent, simplify
            )

    def emit(self) -> None:
        row, lane = self.roles.row, self.roles.lane
        with self._loops([v for v in self.root.indices if v not in (row, lane)]) as point:
            if self.roles.family is Family.REDUCTION:
                for rows in self._rows(point):
                    self._reduce_along_lanes(rows)
            elif self.roles.family in (Family.CONTRACTION, Family.COPY):
                # Rows run inside columns, so that a panel stays in cache while all rows use it.
                for columns in self._columns():
                    for rows in self._rows(point):
                        self._tile(rows, columns)
            else:
                for rows in self._rows(point):
                    self._find_pointers(self.stored, rows)
                    for columns in self._columns():
                        self._tile(rows, columns)

    def _tile(self, rows: Sequence[Point], columns: Sequence[_Cell]) -> None:
        cells = [_Cell(row | column.point, column.count) for row in rows for column in columns]
        if self.root.reduction is None:
            self._finish(cells)
            return
        if self.lookahead:
            self.lookahead.advance()
        accumulators = [self._accumulator() for _ in cells]
        *outer, innermost = (variable for variable, _ in self.root.reduced)
        corners = self._corners(cells[0].point, cells[-1].point)
        with self.nest.band.if_needed(self.builder, corners), self._loops(outer) as outer_point:
            self._find_pointers(self.value, [row | outer_point for row in rows])
            for block, value in self._terms(innermost, {**corners, **self._corners(outer_point, outer_point)}):
                if self.nest.prefetch:
                    self._prefetch(cells[0].point | outer_point | {innermost: block.start}, block.size)
                for step in range(block.size):
                    here = outer_point | {innermost: block.start + step}
                    self._fetch_gathers([cell.point | here for cell in cells])
                    for cell, accumulator in zip(cells, accumulators, strict=True):
                        self._accumulate(accumulator, self._register(value, cell.point | here, cell.count))
        results = [lane_of(total, self.lane) if self.roles.lane else total for total in accumulators]
        self._finish([_Cell(c.point | {self.result: r}, c.count) for c, r in zip(cells, results, strict=True)])

    def _corners(self, first: Point, last: Point) -> Corners:
        lowest, highest = {self.lane: index(0)}, {self.lane: index(self.nest.lanes - 1)}
        return {v: (substitute(first[v], lowest), substitute(last[v], highest)) for v in first}

    def _terms(self, variable: Var, corners: Corners) -> Iterator[tuple[Block, Expr]]:
        """The steps that count for a register tile, each with its term."""
        band, depth = self.nest.band, self.spans[variable].extent
        if not (band.left or band.right):
            yield from ((block, self.value) for block in self._steps(variable))
            return
        for block, is_inside in band.steps(self.builder, corners, variable, depth, self._unroll):
            yield block, self.inner_value if is_inside and self.inner_value else self.value

    def _steps(self, variable: Var) -> Iterator[Block]:
        """The innermost loop of a reduction. Each turn of it takes some steps along each strand."""
        span, strands = self.spans[variable], self.nest.strands
        if strands == 1 or not isinstance(span.extent, Const):
            yield from blocks(self.builder, span, self._unroll, stem=variable.name, halves=False)
            return
        length, rest = divmod(span.extent.value, strands)
        strand = Span(index(length), index(0), index(length), index(length), length)
        for block in blocks(self.builder, strand, max(1, self._unroll // strands), stem=variable.name):
            yield from (Block(block.start + number * length, block.size) for number in range(strands))
        if rest:
            yield Block(span.extent - rest, rest)

    def _find_pointers(self, value: Expr, points: Sequence[Point]) -> None:
        """Ahead of the loop that reads through them."""
        pointers = [node for node in walk(value) if isinstance(node, Either)]
        for point in points:
            for pointer in pointers:
                if pointer.variables.isdisjoint(self.spans.keys() - point.keys()):
                    self.builder.value(self._at(pointer, point))

    def _reduce_along_lanes(self, rows: Sequence[Point]) -> None:
        accumulators = [[self._accumulator() for _ in range(self.nest.vectors)] for _ in rows]
        with self._loops([v for v, _ in self.root.reduced if v is not self.roles.lane]) as outer_point:
            for columns in self._columns():
                for row, partials in zip(rows, accumulators, strict=True):
                    values = [self._padded(_Cell(row | outer_point | c.point, c.count)) for c in columns]
                    self.builder.values([operand for value in values for operand in _operands_to_overlap(value)])
                    for accumulator, value in zip(partials, values, strict=False):
                        self._accumulate(accumulator, value)
        totals = self.builder.values([self._fold(partials) for partials in accumulators])
        for row, total in zip(rows, totals, strict=True):
            for destination, value in self._stores_at(row | {self.result: total}):
                self.builder.store(destination, value)

    def _padded(self, cell: _Cell) -> Expr:
        """The reduced values, with the identity in the lanes that do not count."""
        return self.vectoriser(cell.count).padded(self._register(self.value, cell.point, cell.count), self._identity())

    def _fold(self, partials: Sequence[Expr]) -> Expr:
        """All lanes of all vectors as one value, in a tree."""
        while len(partials) > 1:
            partials = [*partials[2:], self._combine(partials[0], partials[1])]
        total, lanes = partials[0], self.nest.lanes
        for bit in reversed(range(lanes.bit_length() - 1)):
            swapped = tuple(lane_of(total, n ^ 1 << bit) for n in range(lanes))
            total = self._combine(total, Call("vector", swapped, total.dtype))
        return lane_of(total, 0)

    def _identity(self) -> Expr:
        assert self.root.reduction
        start = identity(self.root.reduction, self.root.target.dtype)
        return splat(start, self.nest.lanes) if self.roles.lane else start

    def _accumulator(self) -> Local:
        return self.builder.declare("acc", self._identity())

    def _accumulate(self, accumulator: Local, value: Expr) -> None:
        match self.root.reduction, value:
            case "add", Call("mul", factors) if self.roles.lane:
                self.builder.assign(accumulator, op("accumulate", *factors, accumulator))
            case _:
                self.builder.assign(accumulator, self._combine(accumulator, value))

    def _combine(self, a: Expr, b: Expr) -> Expr:
        name = self.root.reduction
        assert name
        if self.roles.lane is None:
            return call(name, a, b)
        return EXPANSIONS[self.root.target.dtype].get(name, partial(op, name))(a, b)

    def _finish(self, cells: Sequence[_Cell]) -> None:
        """Runs the epilogue and stores its values."""
        scalars = [(cell, store) for cell in cells for store in self._stores_at(cell.point)]
        whole = [value for cell, (_, value) in scalars if cell.count is index(self.nest.lanes)]
        if self.roles.lane and (columns := transposed(whole, self.lane, self.nest.vector, self.builder.simplify)):
            scalars = [(cell, (place, rewrite(x, lambda n: columns.get(n, n)))) for cell, (place, x) in scalars]
        groups = math.ceil(len(scalars) / _CHAINS_IN_FLIGHT / len({d.buffer for d in self.destinations}))
        for group in range(groups):
            stores: list[tuple[Load, Expr]] = []
            for cell, scalar in scalars[group * len(scalars) // groups : (group + 1) * len(scalars) // groups]:
                stores += self.vectoriser(cell.count).stores(*scalar) if self.roles.lane else [scalar]
            self.builder.values([value for _, value in stores])
            for destination, value in stores:
                self.builder.store(destination, value)

    def _stores_at(self, point: Point) -> Iterator[tuple[Load, Expr]]:
        elements = (self._element(destination, point) for destination in self.destinations)
        return zip(elements, self._at(self.stored, point).operands, strict=True)

    def _prefetch(self, point: Point, steps: int) -> None:
        """Fetches what later tiles will read, a little with each step of the reduction."""
        contraction, lane, row = self.roles.contraction, self.roles.lane, self.roles.row
        assert contraction
        assert lane
        reduced, extents = zip(*self.root.reduced, strict=True)
        done = ravel([point[variable] for variable in reduced], extents)

        def fetch(operand: Expr, start: Point, step: Expr, per_step: Expr, most: int) -> None:
            """`most` is the largest `per_step` for which no line is left out."""
            if isinstance(operand, Read) and not any(s.depends_on_data for s in operand.subscripts):
                element = self.layouts[operand.tensor].element(operand.subscripts)
                first = self._at(element.offset, point | dict.fromkeys(reduced, index(0)) | start) + step * per_step
                lines = math.ceil(steps * most * element.dtype.itemsize / CACHE_LINE)
                for line in range(lines):
                    self.builder.prefetch(Load(element.buffer, first + line * steps * per_step // lines, element.dtype))

        # Each row tile fetches its share of the next panel.
        row_tile, row_tiles = index(0), 1
        if row:
            span = self.spans[row]
            # Fetching a line twice costs little, so an open extent counts on half of its usual rows.
            height = span.usual / 2 if span.extent.variables else span.usual
            row_tile = (point[row] - span.start) // self.nest.rows
            row_tiles = max(1, math.ceil(height / self.nest.rows))
        most = math.ceil(self.nest.width / row_tiles)
        next_panel = {lane: point[lane] - self.lane + self.nest.width}
        fetch(contraction.right, next_panel, row_tile * product(extents) + done, self._share or index(most), most)
        if row and self.nest.prefetch > 1:
            fetch(contraction.left, {row: point[row] + self.nest.rows}, done, index(self.nest.rows), self.nest.rows)

    def _fetch_gathers(self, points: Sequence[Point]) -> None:
        """What the next row will read at these points. A bad subscript stops the kernel here, as it would there."""
        for element in self.gathers:
            assert self.roles.row
            assert isinstance(element, Load)
            row, per_line = self.roles.row, CACHE_LINE // element.dtype.itemsize
            for point in points[:: max(1, per_line // self.nest.lanes)]:
                offset = self._at(
                    element.offset, point | {row: call("min", point[row] + 1, self.root.extents[row] - 1)}
                )
                first = self._at(offset, {self.lane: index(0)})
                self.builder.prefetch(Load(element.buffer, first, element.dtype), is_urgent=True)

    def _open_share(self) -> Expr | None:
        """A panel's width over its row tiles, where only the running kernel knows how many there are."""
        if not (self.nest.prefetch and self.roles.row and self.spans[self.roles.row].extent.variables):
            return None
        row_tiles = call("max", ceil_div(self.spans[self.roles.row].count, self.nest.rows), 1)
        return self.builder.let_size("share", self.builder.simplify((row_tiles + self.nest.width - 1) // row_tiles))

    def _register(self, value: Expr, point: Point, count: Expr) -> Expr:
        scalar = self._at(value, point)
        return self.vectoriser(count)(scalar) if self.roles.lane else scalar

    def _at(self, value: Expr, point: Point) -> Expr:
        return self.builder.simplify(substitute(value, point))

    def _element(self, element: Load, point: Point) -> Load:
        return Load(element.buffer, self._at(element.offset, point), element.dtype)

    @contextmanager
    def _loops(self, variables: Sequence[Var]) -> Iterator[Point]:
        with ExitStack() as nest:
            yield {
                v: self.spans[v].start + nest.enter_context(self.builder.loop(v.name, self.spans[v].count))
                for v in variables
            }

    def _rows(self, point: Point) -> Iterator[list[Point]]:
        if (row := self.roles.row) is None:
            yield [point]
            return
        for block in self._blocks(row, self.nest.rows, spreads=self.nest.spreads_rows):
            yield [point | {row: block.start + n * block.stride} for n in range(block.size)]

    def _columns(self) -> Iterator[list[_Cell]]:
        if (lane := self.roles.lane) is None:
            yield [_Cell({})]
            return
        lanes = self.nest.lanes
        for block in self._blocks(lane, self.nest.width, lanes):
            yield [
                _Cell({lane: block.start + n + self.lane}, block.count or index(min(lanes, block.size - n)))
                for n in range(0, block.size, lanes)
            ]

    def _blocks(self, variable: Var, size: int, unit: int = 1, *, spreads: bool = False) -> Iterator[Block]:
        outer = self._unroll
        for block in blocks(self.builder, self.spans[variable], size, unit, stem=variable.name, spreads=spreads):
            self._unroll = min(outer, _RARE_UNROLL) if block.is_rare else outer
            yield block
        self._unroll = outer


def _operands_to_overlap(value: Expr) -> tuple[Expr, ...]:
    """What can be computed ahead of accumulating: a product's factors, since the product itself is fused."""
    return value.args if isinstance(value, Call) and value.op == "mul" else (value,)
