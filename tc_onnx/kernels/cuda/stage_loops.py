"""The loops of one stage: its tiles of columns, the tiles of the depth in each, and the epilogue."""

from collections.abc import Iterator, Sequence

from tc_onnx.kernels.cuda.block import Block, Cell, tiles
from tc_onnx.kernels.cuda.builder import Write, blend
from tc_onnx.kernels.cuda.folds import Accumulators, accumulated, fold_blocks, fold_threads, operands_of
from tc_onnx.kernels.cuda.multiply import Operand, multiply
from tc_onnx.kernels.cuda.relay import Relay
from tc_onnx.kernels.cuda.staging import Pipeline, Run, StagedFactor
from tc_onnx.kernels.cuda.tiling import Nest
from tc_onnx.kernels.loops import Comment, Local
from tc_onnx.lang.algebra import ceil_div
from tc_onnx.lang.conditions import TRUE, all_of
from tc_onnx.lang.ir import Expr, Read, const, identity, index
from tc_onnx.lang.traverse import rewrite_reads

Results = Sequence[Sequence[Expr]]  # by row and column


class StageLoops:
    def __init__(self, block: Block, nest: Nest) -> None:
        self.block, self.builder, self.nest, self.roles = block, block.builder, nest, nest.roles
        self.root = root = nest.roles.stage.root
        self.batch = Cell(index(0), self.roles.batch.point(block.batch))
        self.rows = block.cells(self.roles.rows, block.tiling.rows, block.row_tile)
        self.staged = [
            StagedFactor(
                block, tile, self.roles, self.batch, "left" if tile.factor.side is self.roles.rows else "right"
            )
            for tile in nest.tiles
        ]
        self._result = Local("@result", root.target.dtype)
        self.stores = [
            (element, block.lowered(rewrite_reads(value, self._as_result), root))
            for element, value in self.roles.stage.stores
        ]
        self._column_tiles = tiles(self.roles.columns, nest.columns) if block.frame.has_own_columns else index(1)
        self._steps = ceil_div(tiles(self.roles.depth, nest.depth), block.tiling.splits)
        self._started: Pipeline | None = None

    def start(self) -> None:
        """Starts fetching the first tiles, which can be done before the earlier stages run."""
        if self.staged and self._column_tiles is index(1):
            self._started = self._start_pipeline(self.block.column_tile)

    def run(self) -> None:
        self.announce()
        for tile in self._loop("columns", self._column_tiles):
            self.run_tile(tile + self.block.column_tile)
            if self.staged and not self._started:
                self.builder.do("barrier")  # the next tile's copies overwrite what this one reads
        self.publish()

    def announce(self) -> None:
        names = ", ".join(element.tensor.name for element, _ in self.roles.stage.stores)
        self.builder.steps.append(Comment(f"{names}: {self.nest.family.value}"))

    def run_tile(self, tile: Expr) -> None:
        if (reduction := self.root.reduction) is None:
            self.finish(tile, None)
            return
        accumulators = self.accumulators()
        if self.staged:
            with (self._started or self._start_pipeline(tile)).loop("depth") as step:
                self.accumulate(accumulators, tile, self._depth_tile(step), step)
        else:
            for step in self._loop("depth", self._steps):
                self.accumulate(accumulators, tile, self._depth_tile(step), step)
        results = self.fold(accumulators)
        if self.block.tiling.splits == 1:
            self.finish(tile, results)
            return
        with fold_blocks(self.block, reduction, [value for row in results for value in row], self._owns) as totals:
            width = len(results[0])
            self.finish(tile, [totals[start : start + width] for start in range(0, len(totals), width)])

    def accumulators(self) -> Accumulators:
        assert self.root.reduction
        start = identity(self.root.reduction, self.root.target.dtype)
        return [[self.builder.declare("acc", start) for _ in range(self.nest.columns.slots)] for _ in self.rows]

    def copies(self, factor: StagedFactor, step: Expr, column_tile: Expr, depth_tile: Expr) -> list[Run]:
        is_left = factor.tile.factor.side is self.roles.rows
        return list(factor.runs(step, self.block.row_tile if is_left else column_tile, depth_tile))

    def accumulate(self, accumulators: Accumulators, column_tile: Expr, depth_tile: Expr, step: Expr) -> None:
        """Adds one tile of the depth. Its staged factors are those of a pipeline's `step`."""
        if not self.staged:
            self._accumulate_directly(accumulators, column_tile, depth_tile)
            return
        operands = [_staged_operand(factor, step) for factor in self.staged]
        if len(operands) == 1:
            operands.insert(0, self._operand_at_hand(depth_tile))
        multiply(self.builder, self.nest, self.block.tiling.rows, operands, accumulators)

    def fold(self, partials: Results) -> Results:
        if self.roles.columns:
            return partials
        assert self.root.reduction
        totals = fold_threads(self.block, self.root.reduction, self.nest.depth, self.rows, [row[0] for row in partials])
        return [[total] for total in totals]

    def finish(self, column_tile: Expr, results: Results | None) -> None:
        """Runs the epilogue, and stores its values."""
        block, lines = self.block, self.block.tiling.relay
        relay = Relay(block, self.nest, lines) if lines and self.nest is block.tiling.nests[-1] else None
        if relay:
            self.builder.do("barrier")
        columns, writes = block.cells(self.roles.columns, self.nest.columns, column_tile), []
        for i, row in enumerate(self.rows):
            for j, column in enumerate(columns):
                result = Cell(index(0), {self._result: results[i][j]} if results else {})
                for element, value in self.stores:
                    value = block.at(value, self.batch, row, column, result)
                    if relay:
                        writes.append(Write(relay.element(row.position, column.position), value))
                    else:
                        writes += self._writes(element, value, row, column)
            if self.staged:  # accumulators leave no registers for the whole tile's loads
                self.builder.write(writes)
                writes = []
        self.builder.write(writes)
        if relay:
            relay.store(self.batch, column_tile)

    def publish(self) -> None:
        """Lets the other threads see the temporaries that are not in registers."""
        kept = (self.block.temporaries.get(element.tensor) for element, _ in self.roles.stage.stores)
        if any(temporary and temporary.home.scope != "registers" for temporary in kept):
            self.builder.do("barrier")

    @property
    def _owns(self) -> Expr:
        """Whether this thread stores its results. Without columns, all threads of a row have the same."""
        return TRUE if self.roles.columns else self.builder.leads(self.nest.depth.digits)

    def _writes(self, element: Read, value: Expr, row: Cell, column: Cell) -> Iterator[Write]:
        """A tensor may be both an output and a temporary."""
        block, cells = self.block, (self.batch, row, column)
        if temporary := block.temporaries.get(element.tensor):
            guard = TRUE if temporary.home.is_by_position else column.is_inside
            yield Write(block.element_at(temporary.element(element.subscripts), *cells), value, guard)
        if output := block.tensors.get(element.tensor):
            guard = all_of([row.is_inside, column.is_inside, self._owns])
            yield Write(block.element_at(output.element(element.subscripts), *cells), value, guard)

    def _as_result(self, read: Read) -> Expr:
        return self._result if read.tensor is self.root.target else read

    def _loop(self, stem: str, count: Expr) -> Iterator[Expr]:
        if count is not index(0):
            with self.builder.loop(stem, count) as step:
                yield step

    def _depth_tile(self, step: Expr) -> Expr:
        return self.block.split * self._steps + step

    def _start_pipeline(self, column_tile: Expr) -> Pipeline:
        def runs(step: Expr) -> list[Run]:
            return [run for each in self.staged for run in self.copies(each, step, column_tile, self._depth_tile(step))]

        pipeline = Pipeline(self.block, self._steps, self.nest.tiles[-1].copies, runs)
        pipeline.start()
        return pipeline

    def _accumulate_directly(self, accumulators: Accumulators, column_tile: Expr, depth_tile: Expr) -> None:
        block, builder, reduction = self.block, self.builder, self.root.reduction
        assert reduction
        value = block.lowered(self.root.value, self.root)
        columns = block.cells(self.roles.columns, self.nest.columns, column_tile)
        terms: dict[Expr, list[tuple[Local, Expr]]] = {}
        for step in block.cells(self.roles.depth, self.nest.depth, depth_tile):
            terms.setdefault(step.is_inside, []).extend(
                (accumulator, block.at(value, self.batch, row, column, step))
                for row, line in zip(self.rows, accumulators, strict=True)
                for column, accumulator in zip(columns, line, strict=True)
            )
        builder.values([part for group in terms.values() for _, term in group for part in operands_of(reduction, term)])
        for is_inside, group in terms.items():
            with builder.when(is_inside):
                for accumulator, term in group:
                    parts = builder.values(operands_of(reduction, term))
                    term = parts[0] if len(parts) == 1 else parts[0] * parts[1]
                    builder.update(accumulator, accumulated(reduction, accumulator, term))

    def _operand_at_hand(self, depth_tile: Expr) -> Operand:
        """A left factor that is made of temporaries, and so is computed where it is needed."""
        block, factor = self.block, self.roles.factors[0]
        value, rows = block.lowered(factor.value, self.root), {row.position: row for row in self.rows}

        def at(position: Expr, step: Expr) -> Expr:
            depth = block.cell(self.roles.depth, depth_tile * self.nest.depth.size, step)
            return blend(depth.is_inside, block.at(value, self.batch, rows[position], depth), const(0, value.dtype))

        return Operand(at, is_staged=False, lies_along_depth=True)


def _staged_operand(factor: StagedFactor, step: Expr) -> Operand:
    return Operand(lambda side, depth: factor.element(step, side, depth), True, factor.tile.factor.lies_along_depth)
