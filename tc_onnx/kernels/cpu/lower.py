"""From a tiling to loop IR: tasks, the tiles in each, and the stages in each tile."""

import math
from dataclasses import replace
from typing import Literal

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.families import Family, Roles, is_transposing
from tc_onnx.kernels.cpu.guards import Fillers, is_a_run
from tc_onnx.kernels.cpu.lookahead import Lookahead
from tc_onnx.kernels.cpu.partition import cuts, task_count
from tc_onnx.kernels.cpu.register_tiles import StageLoops
from tc_onnx.kernels.cpu.scatter_loops import emit_scatter
from tc_onnx.kernels.cpu.space import Nest, Tiling
from tc_onnx.kernels.cpu.spans import Span
from tc_onnx.kernels.cpu.vector_types import quad_of
from tc_onnx.kernels.layouts import Layout, Panels
from tc_onnx.kernels.loops import Buffer, Comment, Program, Step
from tc_onnx.kernels.structure import Stage
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import ceil_div, product, unravel
from tc_onnx.lang.ir import Expr, Read, Statement, Tensor, Var, call, index
from tc_onnx.lang.traverse import fresh_names, reads, substitute


def lower(workload: Workload, tiling: Tiling) -> Program:
    return _Lowering(workload, tiling).program()


def axes_that_reuse(operand: Expr, nest: Nest, tiling: Tiling) -> list[int]:
    """The innermost axes that an operand does not use. A staged copy of it is good for all their tiles."""
    reused = []
    for axis in reversed(tiling.order):
        if nest.stage.axes[axis] in operand.variables:
            break
        reused.append(axis)
    return reused


class _Lowering:
    def __init__(self, workload: Workload, tiling: Tiling) -> None:
        self.workload, self.tiling = workload, tiling
        self.builder = Builder()
        self.layouts: dict[Tensor, Layout] = {}
        self.fillers = Fillers()
        self.lookahead: Lookahead | None = None
        self.definitions: dict[Var, Expr] = {}  # of the names that stand for expressions of sizes
        self.cuts = [
            replace(cut, steps=self._named("steps", cut.steps), tiles=self._named("tiles", cut.tiles))
            for cut in cuts(workload, tiling)
        ]
        self.tile_counts = [cut.tiles for cut in self.cuts]
        comprehension = workload.comprehension
        taken = [*comprehension.inputs, *(statement.target for statement in comprehension.statements)]
        self.staging_names = fresh_names("staged", (tensor.name for tensor in taken))

    def program(self) -> Program:
        builder, tiling, comprehension = self.builder, self.tiling, self.workload.comprehension
        for tensor in comprehension.inputs:
            self._place(tensor, "input", panels=tiling.packed.get(tensor))
        for tensor in comprehension.outputs:
            self._place(tensor, "output")

        tiles = product(self.tile_counts)
        tasks = self._named("tasks", task_count(self.workload, tiling, self._in_sizes(tiles)))
        task = builder.new_index("task", tasks)
        first = builder.let_index("first", task * tiles // tasks, tiles + 1)
        work: list[Step] = []
        if tiles is not index(0):
            with builder.scope(work), builder.loop("tile", (task + 1) * tiles // tasks, start=first) as tile:
                self._tile(tile, first)
        self.fillers.fill(builder)
        builder.steps += work

        buffers = [*(layout.buffer for layout in self.layouts.values()), *self.fillers.buffers]
        tensors = tuple(buffer for buffer in buffers if buffer.scope != "scratch")
        scratch = tuple(buffer for buffer in buffers if buffer.scope == "scratch")
        return Program(
            self.workload.name,
            tensors,
            comprehension.size_variables,
            scratch,
            task,
            self._in_sizes(tasks),
            builder.steps,
        )

    def _tile(self, tile: Expr, first: Expr) -> None:
        order = self.tiling.order
        positions = dict(zip(order, unravel(tile, [self.tile_counts[axis] for axis in order]), strict=True))
        spans = [self._span(axis, positions[axis]) for axis in range(len(order))]
        boxes = [
            {variable: self._whole(extent) for variable, extent in nest.stage.root.extents.items()}
            | dict(zip(nest.stage.axes, spans, strict=True))
            for nest in self.tiling.nests
        ]
        self.lookahead = self._lookahead(tile, spans, boxes) if self.tiling.streams else None
        most_lanes = max(nest.lanes for nest in self.tiling.nests)
        for nest, box in zip(self.tiling.nests, boxes, strict=True):
            if nest.roles.contraction:
                nest = self._with_staged_operands(nest, box, tile, first)
            for element, _ in nest.stage.stores:
                if element.tensor not in self.layouts:
                    lanes = most_lanes if self._wants_whole_vectors(element, nest) else 0
                    self._place(element.tensor, "scratch", self._spans_of(element, box), lanes=lanes)
            self._emit(nest, box)

    def _lookahead(self, tile: Expr, spans: list[Span], boxes: list[dict[Var, Span]]) -> Lookahead:
        estimate = self.workload.estimate
        share = math.prod(span.usual / max(1, estimate(span.extent)) for span in spans)
        buffers = [self.layouts[tensor].buffer for tensor in self.tiling.streams]
        portions = [(buffer, int(share * estimate(buffer.size)) * buffer.dtype.itemsize) for buffer in buffers]
        register_tiles = sum(
            math.prod(math.ceil(box[v].usual / nest.granule(v)) for v in nest.stage.root.indices)
            for nest, box in zip(self.tiling.nests, boxes, strict=True)
            if nest.roles.contraction
        )
        return Lookahead(self.builder, portions, tile, product(self.tile_counts), max(1, register_tiles))

    def _span(self, axis: int, position: Expr) -> Span:
        builder, cut = self.builder, self.cuts[axis]
        first = builder.let_index("block", position, cut.tiles) * cut.steps
        if cut.steps.variables:
            first = builder.let_index("start", first, cut.extent)
        start, size = first * cut.granule, cut.steps * cut.granule
        count = call("min", size, cut.extent - start)
        if cut.extent.variables:
            count = builder.let_index("count", count, size + 1)
        return Span(cut.extent, start, size, count, min(self.tiling.tile[axis], self.workload.estimate(cut.extent)))

    def _with_staged_operands(self, nest: Nest, box: dict[Var, Span], tile: Expr, first: Expr) -> Nest:
        """Copies the right operand into panels if the schedule says so, and the left if it needs computing."""
        root, contraction, lane = nest.stage.root, nest.roles.contraction, nest.roles.lane
        assert contraction

        def stage(operand: Expr, width: int | None) -> Expr:
            used = [v for v in root.extents if v in operand.variables]
            indices = tuple(sorted(used, key=lambda variable: variable is lane))
            tensor = Tensor(next(self.staging_names), operand.dtype, tuple(root.extents[v] for v in indices))
            element = tensor(*indices)
            self._place(
                tensor, "scratch", self._spans_of(element, box), Panels(len(indices) - 1, width) if width else None
            )
            copy = Stage(Statement(tensor, indices, operand), ((element, operand),))
            loops = Nest(copy, Roles(Family.PLAIN))
            if width:
                roles = Roles(Family.COPY, lane, indices[-2] if len(indices) > 1 else None)
                rows = quad_of(operand.dtype) if is_transposing(operand, root) else 1
                loops = Nest(copy, roles, nest.lanes, rows, nest.vectors, has_masks=nest.has_masks)
            period = product([self.tile_counts[axis] for axis in axes_that_reuse(operand, nest, self.tiling)])
            is_due = call("or", call("eq", tile, first), call("eq", tile % period, 0))
            # A product of no points reads nothing, and then its operand need not have a value.
            for variable, extent in root.extents.items():
                if variable not in (*indices, *nest.stage.axes):
                    is_due = call("and", is_due, extent >= 1)
            with self.builder.when(is_due):
                self._emit(loops, box)
            return element

        left, right = contraction.left, contraction.right
        is_read_in_place = isinstance(left, Read) or nest.band.left or is_a_run(left, root.reduced[-1][0], root)
        if reads(left) and not is_read_in_place:
            left = stage(left, None)
        if nest.stages_right:
            right = stage(right, nest.width)
        return replace(nest, stage=replace(nest.stage, root=replace(root, value=left * right)))

    def _emit(self, nest: Nest, box: dict[Var, Span]) -> None:
        names = ", ".join(dict.fromkeys(element.tensor.name for element, _ in nest.stage.stores))
        self.builder.steps.append(Comment(f"{names}: {nest.roles.family.value}"))
        with self.builder.scope(self.builder.steps):
            if nest.roles.family is Family.SCATTER:
                emit_scatter(self.builder, nest, box, self.layouts, self.fillers)
            else:
                StageLoops(self.builder, nest, box, self.layouts, self.fillers, self.lookahead).emit()

    def _place(
        self,
        tensor: Tensor,
        scope: Literal["input", "output", "scratch"],
        spans: list[Span] | None = None,
        panels: Panels | None = None,
        lanes: int = 0,
    ) -> None:
        """Gives a buffer to a tensor, or to the part of it that one tile needs. Rows are padded to `lanes`."""
        shape = [self.builder.simplify(call("min", s.size, s.extent)) for s in spans] if spans else [*tensor.shape]
        if panels:
            shape = panels.arrange(shape, ceil_div(shape[panels.axis], panels.width), index(panels.width))
        elif lanes:
            shape[-1] = self.builder.simplify(ceil_div(shape[-1], lanes) * lanes)
        buffer = Buffer(tensor.name, tensor.dtype, self._in_sizes(product(shape)), scope, bool(panels or lanes))
        origin = tuple(span.start for span in spans) if spans else None
        self.layouts[tensor] = Layout(buffer, tuple(shape), origin, panels)

    def _wants_whole_vectors(self, element: Read, nest: Nest) -> bool:
        """Padded rows are aligned and need no partial vector. That is safe if all stages walk them from the start."""
        if nest.roles.family is Family.REDUCTION or element.subscripts[-1:] != (nest.roles.lane,):
            return False
        tensor = element.tensor
        stages = [each.stage for each in self.tiling.nests]
        values = [value for stage in stages for value in (stage.root.value, *(value for _, value in stage.stores))]
        uses = (read.subscripts for value in values for read in reads(value) if read.tensor is tensor)
        return self.workload.estimate(tensor.shape[-1]) > nest.lanes and all(
            isinstance(last, Var) and not any(last in other.variables for other in others) for *others, last in uses
        )

    def _spans_of(self, element: Read, box: dict[Var, Span]) -> list[Span]:
        """The part of each dimension that a tile covers, for an element whose subscripts are plain indices."""
        return [
            box[subscript] if isinstance(subscript, Var) else self._whole(extent)
            for subscript, extent in zip(element.subscripts, element.tensor.shape, strict=True)
        ]

    def _whole(self, extent: Expr) -> Span:
        return Span(extent, index(0), extent, extent, self.workload.estimate(extent))

    def _named(self, stem: str, count: Expr) -> Expr:
        """Works out an expression of sizes once in each task."""
        if not count.variables:
            return count
        name = self.builder.let_size(stem, count)
        self.definitions[name] = count
        return name

    def _in_sizes(self, expr: Expr) -> Expr:
        """For use outside a task."""
        return substitute(expr, self.definitions)
