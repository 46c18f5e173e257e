"""The schedules that the hardware and a kernel's structure allow, and what each one means.

A kernel runs tile by tile over the axes that its stages share. Counts hold at the workload's typical sizes, and
`partition` adapts them to others. These are the knobs:

    blocks<axis>        the tiles that an axis is cut into; a tile is rounded up to whole register tiles
    order               1 runs the last axis outermost, or those along which a staged operand changes
    tasks               the runs of consecutive tiles that are handed to the thread pool
    lookahead           1 fetches later tiles' parts of large tensors while a product runs
    <stage>.rows        the register tile's height
    <stage>.vectors     the register tile's width
    <stage>.unroll      the steps of a reduction in each iteration
    <stage>.stage       1 copies a right operand into panels although it could be read in place
    <stage>.prefetch    1 fetches the next panel of packed weights ahead of time; 2 the next rows as well
    <stage>.strands     the parts of a reduction that advance side by side, since memory serves several faster than one
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tc_onnx.kernels.cpu.band_loops import Band
from tc_onnx.kernels.cpu.families import Family, Roles, assign_roles, is_contiguous
from tc_onnx.kernels.cpu.gathers import cold_gathers
from tc_onnx.kernels.cpu.straighten import with_one_row_index, without_switches, without_taps
from tc_onnx.kernels.cpu.target import Target
from tc_onnx.kernels.cpu.vector_types import VECTOR_TYPES, lanes_of
from tc_onnx.kernels.layouts import Panels
from tc_onnx.kernels.structure import Stage, as_contraction, stages
from tc_onnx.kernels.workload import Schedule, Space, Workload, up_to
from tc_onnx.lang.algebra import Simplifier, product
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Expr, Read, Tensor, Var, index
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.traverse import reads

_COUNTS = sorted({1, *(factor << shift for factor in (2, 3) for shift in range(24))})
_MOST_TASKS = 256
_FEWEST_OPEN_ROWS = 4
_ROWS_BEYOND_CACHE = 64
_FEW_ROWS, _LONG_SUM = 4, 128  # a product with such rows and steps waits for its weights
_MOST_LOADS = 72  # in a column of a map's register tile, which bounds its code
# A bundle may run on more threads than it was tuned for, so large kernels always come in many tasks.
ENOUGH_TASKS = 16
POINTS_WORTH_A_TASK = 1 << 17


@dataclass(frozen=True)
class Nest:
    """How one stage's loops run."""

    stage: Stage
    roles: Roles
    lanes: int = 1
    rows: int = 1
    vectors: int = 1
    unroll: int = 1
    stages_right: bool = False
    prefetch: int = 0
    strands: int = 1
    has_masks: bool = False
    gathers: tuple[Read, ...] = ()  # that are fetched for the next row
    band: Band = field(default_factory=Band)
    spreads_rows: bool = False  # far apart, so that each is a part of one long stream

    @property
    def vector(self) -> DType:
        return self.stage.root.target.dtype.with_lanes(self.lanes)

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    def granule(self, variable: Var) -> int:
        """The steps of an index that one register tile covers."""
        return self.width if variable is self.roles.lane else self.rows if variable is self.roles.row else 1

    def panels(self, weights: Read) -> Panels:
        """The layout in which the loops read a constant from its start to its end."""
        order = tuple(weights.subscripts.index(v) for v in self.stage.root.extents if v in weights.subscripts)
        return Panels(weights.subscripts.index(self.roles.lane), self.width, order)


@dataclass(frozen=True)
class Tiling:
    """A schedule worked out for one kernel."""

    nests: tuple[Nest, ...]
    tile: tuple[int, ...]  # along each shared axis
    order: tuple[int, ...]  # of the axes, outermost first
    tasks: int
    granules: tuple[int, ...]  # along each shared axis, what a tile must be a multiple of
    points: Expr  # of all stages, as a measure of their work
    streams: tuple[Tensor, ...]  # that are fetched ahead

    @property
    def packed(self) -> dict[Tensor, Panels]:
        """The constants that the kernel expects in panels."""
        return {read.tensor: nest.panels(read) for nest in self.nests if (read := nest.roles.packable)}


class Schedules:
    def __init__(self, workload: Workload, target: Target) -> None:
        self.workload, self.target = workload, target
        plain = _without_keyed_axes([stage for stage in stages(workload.comprehension) if stage.stores])
        self.stages = [_straightened(stage, workload, target) for stage in plain]
        self.roles = [assign_roles(stage, workload) for stage in self.stages]
        self.gathers = [
            cold_gathers(stage.root, roles, workload, target)
            for stage, roles in zip(self.stages, self.roles, strict=True)
        ]
        self.bands = [
            Band.of(stage.root, roles.contraction, workload.comprehension) if roles.contraction else Band()
            for stage, roles in zip(self.stages, self.roles, strict=True)
        ]
        self.extents = [{v: workload.estimate(n) for v, n in _steps(stage).items()} for stage in self.stages]
        self.axis_extents = [self.extents[0][variable] for variable in self.stages[0].axes]
        self.points = Simplifier()(sum(map(_points, plain), index(0)))
        self._fewest_tasks = min(ENOUGH_TASKS, workload.estimate(self.points) // POINTS_WORTH_A_TASK)
        self._matrices = list(map(self._large_matrix, self.stages, self.roles))
        self._fewest_tiles = max(self._fewest_tasks, self._tiles_that_bound_scratch(), self._tiles_that_keep_rows())
        self.streams = self._streams()
        self.space = self._space() | {knob: (choice,) for knob, choice in workload.fixed}

    def tiling(self, schedule: Schedule) -> Tiling:
        nests = tuple(self._nest(number, schedule) for number in range(len(self.stages)))
        axes = range(len(self.axis_extents))
        granules = [math.lcm(*(nest.granule(nest.stage.axes[axis]) for nest in nests)) for axis in axes]
        most = [max(1, math.ceil(n / granule)) for n, granule in zip(self.axis_extents, granules, strict=True)]
        # Sizes are in granules until the end.
        sizes = [math.ceil(most[axis] / schedule.get(f"blocks{axis}", most[axis])) for axis in axes]
        while (tiles := math.prod(math.ceil(most[a] / sizes[a]) for a in axes)) < self._fewest_tiles:
            if (widest := max(axes, key=sizes.__getitem__, default=None)) is None or sizes[widest] == 1:
                break
            sizes[widest] = math.ceil(sizes[widest] / 2)
        order = self._other_order() if schedule.get("order") else tuple(axes)
        tile = tuple(sizes[a] * granules[a] for a in axes)
        streams = tuple(self.streams) if schedule.get("lookahead") else ()
        return Tiling(nests, tile, order, min(schedule["tasks"], tiles), tuple(granules), self.points, streams)

    def packing(self, schedule: Schedule) -> Schedule:
        """The knobs that decide how constants are packed."""
        knobs = (f"{number}.vectors" for number, roles in enumerate(self.roles) if roles.packable)
        return {knob: schedule[knob] for knob in knobs}

    def _nest(self, number: int, schedule: Schedule) -> Nest:
        stage, roles = self.stages[number], self.roles[number]
        if roles.lane is None:
            return Nest(stage, roles)
        rows, vectors, unroll, copies, strands = (
            schedule.get(f"{number}.{knob}", 1) for knob in ("rows", "vectors", "unroll", "stage", "strands")
        )
        stages_right = roles.contraction is not None and not roles.packable and copies == 1
        prefetch = schedule.get(f"{number}.prefetch", 0)
        lanes, has_masks = lanes_of(stage.root.target.dtype, self.target.lanes), self.target.instructions.has_masks
        gathers, band, spreads = self.gathers[number], self.bands[number], bool(self._matrices[number])
        return Nest(
            stage,
            roles,
            lanes,
            rows,
            vectors,
            unroll,
            stages_right,
            prefetch,
            strands,
            has_masks,
            gathers,
            band,
            spreads,
        )

    def _other_order(self) -> tuple[int, ...]:
        stage, roles, axes = self.stages[0], self.roles[0], range(len(self.axis_extents))
        if roles.contraction is None or roles.packable:
            return axes[-1], *axes[:-1]
        used = roles.contraction.right.variables
        return tuple(sorted(axes, key=lambda axis: stage.axes[axis] not in used))

    def _tiles_that_bound_scratch(self) -> int:
        """Temporaries that overflow the cache get only so many rows, so attention's grow with its length alone."""
        outputs = self.workload.comprehension.outputs
        held = {element.tensor for stage in self.stages for element, _ in stage.stores}.difference(outputs)
        nbytes = sum(map(self._bytes, held))
        return min(nbytes // self.target.caches[1], math.prod(self.axis_extents) // _ROWS_BEYOND_CACHE)

    def _large_matrix(self, stage: Stage, roles: Roles) -> Tensor | None:
        """One that overflows a core's cache, and with whose rows the stage takes dot products."""
        contraction = as_contraction(stage.root) if roles.family is Family.REDUCTION else None
        if contraction is None or not isinstance(contraction.right, Read):
            return None
        return contraction.right.tensor if self._bytes(contraction.right.tensor) > self.target.caches[1] else None

    def _tiles_that_keep_rows(self) -> int:
        """Where a second stage reads such a matrix too, it is to find the tile's rows in cache."""
        readers = Counter(read.tensor for stage in self.stages for read in reads(stage.root.value))
        nbytes = sum(self._bytes(matrix) for matrix in set(self._matrices) if matrix and readers[matrix] > 1)
        return math.ceil(2 * nbytes / self.target.caches[1])

    def _bytes(self, tensor: Tensor) -> int:
        return self.workload.estimate(product(tensor.shape)) * tensor.dtype.itemsize

    def _streams(self) -> dict[Tensor, int]:
        """The tensors around a product that are too large to stay in a core's cache, with their bytes."""
        workload, comprehension = self.workload, self.workload.comprehension
        if not any(roles.contraction for roles in self.roles):
            return {}
        tensors = (x for x in (*comprehension.inputs, *comprehension.outputs) if x not in workload.constants)
        sizes = {x: self._bytes(x) for x in tensors if x.dtype in VECTOR_TYPES}
        return {tensor: nbytes for tensor, nbytes in sizes.items() if nbytes > self.target.caches[1] // 2}

    def _space(self) -> Space:
        space: Space = {"tasks": tuple(n for n in _COUNTS if self._fewest_tasks <= n <= _MOST_TASKS)}
        if self.streams:
            space["lookahead"] = (0, 1)
        if len(self.axis_extents) > 1:
            space["order"] = (0, 1)
        for axis, extent in enumerate(self.axis_extents):
            is_last = axis == len(self.axis_extents) - 1
            pairs = zip(self.stages, self.roles, strict=True)
            if is_last or any(stage.axes[axis] in (roles.lane, roles.row) for stage, roles in pairs):
                space[f"blocks{axis}"] = up_to(extent, *_COUNTS)
        for number in range(len(self.stages)):
            space |= {f"{number}.{knob}": choices for knob, choices in self._stage_space(number).items()}
        return space

    def _stage_space(self, number: int) -> Space:
        root, roles, extents = self.stages[number].root, self.roles[number], self.extents[number]
        if roles.lane is None:
            return {}
        height = extents[roles.row] if roles.row and not self.gathers[number] else 1
        width = math.ceil(extents[roles.lane] / lanes_of(root.target.dtype, self.target.lanes))
        if roles.contraction is None:
            loads = max(1, len({read for _, value in self.stages[number].stores for read in reads(value)}))
            tall, wide = max(1, _MOST_LOADS // loads), max(2, _MOST_LOADS // 3 // loads)
            return {"rows": up_to(min(height, tall), 1, 2, 3, 4), "vectors": up_to(min(width, wide), 1, 2, 3, 4, 6, 8)}
        registers = self.target.instructions.registers
        most = registers // 2
        space = {
            "rows": up_to(height, *range(1, most + 1)),
            "vectors": up_to(width, *range(1, (most if height <= _FEW_ROWS else most // 2) + 1)),
            "unroll": up_to(extents[root.reduced[-1][0]], 1, 2, 4, 8),
        }
        if roles.packable:
            space["prefetch"] = (0, 1, 2) if roles.row else (0, 1)
            if height <= _FEW_ROWS and extents[root.reduced[-1][0]] >= _LONG_SUM:
                space["strands"] = (1, 2, 4)
            if roles.row and root.extents[roles.row].variables:
                # One packing serves all sizes, so it must leave registers for more rows than are typical.
                widest = (registers - 1) // (_FEWEST_OPEN_ROWS + 1)
                space["rows"] = up_to(height, *range(_FEWEST_OPEN_ROWS, most + 1))
                space["vectors"] = up_to(width, *range(1, widest + 1))
        elif is_contiguous(roles.contraction.right, roles.lane, root):
            space["stage"] = (0, 1)
        return space


def _without_keyed_axes(all_stages: list[Stage]) -> list[Stage]:
    """A scatter's terms may go anywhere along a keyed index, so every tile has the whole of it."""
    scatters = ((stage, scatter) for stage in all_stages if (scatter := as_scatter(stage.root)))
    keyed = {n for stage, scatter in scatters for n, variable in enumerate(stage.axes) if variable in scatter.keys}
    return [replace(s, axes=tuple(v for n, v in enumerate(s.axes) if n not in keyed)) for s in all_stages]


def _steps(stage: Stage) -> dict[Var, Expr]:
    """Of each index's loop. A keyed index takes one value for each term."""
    scatter = as_scatter(stage.root)
    return stage.root.extents | dict.fromkeys(scatter.keys if scatter else (), index(1))


def _points(stage: Stage) -> Expr:
    terms = product(list(_steps(stage).values()))
    return terms + product(stage.root.target.shape) if as_scatter(stage.root) else terms


def _straightened(stage: Stage, workload: Workload, target: Target) -> Stage:
    roles = assign_roles(stage, workload)
    if roles.contraction:
        return with_one_row_index(stage, roles.contraction.rows) if roles.packable else stage
    if roles.family is not Family.MAP or cold_gathers(stage.root, roles, workload, target):
        return stage
    return without_taps(without_switches(stage))


schedules_of = lru_cache(64)(Schedules)  # a workload has many candidates
