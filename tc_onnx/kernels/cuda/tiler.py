"""Works out the tiling that some knobs ask for. If a block cannot have that much, they are cut down until it fits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

from tc_onnx.kernels.cuda.dimensions import Dimension
from tc_onnx.kernels.cuda.frame import Factor, Frame, Roles
from tc_onnx.kernels.cuda.homes import find_homes
from tc_onnx.kernels.cuda.softmax import Softmax
from tc_onnx.kernels.cuda.spreads import Digit, Spread, Team, tensor_core_depth, tensor_core_teams
from tc_onnx.kernels.cuda.target import SECTOR, WARP, WIDEST_ACCESS, Target
from tc_onnx.kernels.cuda.tiling import Family, Lines, Nest, Tile, Tiling
from tc_onnx.lang.dtypes import BFLOAT16, FLOAT, HALF
from tc_onnx.lang.ir import Const

# These bound a kernel's code, and with it the time that it takes to compile.
MOST_CELLS = 128  # of a tile, for each thread
_MOST_TERMS = 512  # in one iteration of a direct reduction
_MOST_PRODUCTS = 2048  # in one iteration of a contraction, which should stay in the instruction cache
_MOST_COPIES = 48  # that one thread makes of one tile
_DEEPEST_SCORES = 256


class Engine(IntEnum):
    DIRECT = 0
    SHARED = 1
    TENSOR = 2


@dataclass(frozen=True)
class Knobs:
    engine: int = Engine.DIRECT
    threads: int = WARP
    across: int = 1
    rows: int = 1
    columns: int = 1
    splits: int = 1
    depth: int = 1
    buffers: int = 2

    def smaller(self) -> "Knobs":
        for knob, least in (
            ("buffers", 2),
            ("depth", 16),
            ("columns", 4),
            ("rows", 2),
            ("depth", 4),
            ("threads", WARP),
        ):
            if (value := getattr(self, knob)) > least:
                return replace(self, **{knob: max(least, value // 2)})
        assert self.engine != Engine.DIRECT
        return replace(self, engine=Engine.DIRECT)


class Tiler:
    def __init__(self, frame: Frame, softmax: Softmax | None, target: Target, size: Callable[[Dimension], int]) -> None:
        self.frame, self.softmax, self.target, self.size = frame, softmax, target, size
        self.fitted = cache(self._fit)

    def _fit(self, knobs: Knobs) -> Tiling:
        tiling = self._tiling(knobs)
        copies = [tile.accesses / tiling.threads for nest in tiling.nests for tile in nest.tiles]
        fits = tiling.shared <= self.target.gpu.shared and max(copies, default=0) <= _MOST_COPIES
        return tiling if fits else self.fitted(knobs.smaller())

    def _tiling(self, knobs: Knobs) -> Tiling:
        frame = self.frame
        down, across = self._teams(knobs)
        rows = self._spread(down, frame.roles[0].rows, knobs.rows)
        knobs = replace(knobs, columns=min(knobs.columns, MOST_CELLS // rows.slots))
        softmax = self.softmax if self.softmax and self._runs_online(self.softmax, knobs, rows, across) else None
        nests = [self._nest(number, knobs, rows, across, softmax) for number in range(len(frame.roles))]
        depth_tiles = max(1, math.ceil(self.size(nests[0].roles.depth) / nests[0].depth.size))
        steps = math.ceil(depth_tiles / knobs.splits)
        splits = math.ceil(depth_tiles / steps)
        nests = [self._with_tiles(nest, n, rows, knobs.buffers, splits, softmax) for n, nest in enumerate(nests)]
        tiling = Tiling(knobs.threads, rows, tuple(nests), (), splits, softmax, self._relay(nests[-1]))
        return replace(tiling, homes=find_homes(frame, tiling, self.target.gpu.shared))

    def _relay(self, nest: Nest) -> Lines | None:
        """A tensor core leaves eight neighbours in each row, which fill a sector only if they are aligned floats."""
        (element, _), *others = nest.roles.stage.stores
        if others or not nest.family.is_tensor:
            return None
        columns, itemsize = nest.roles.columns, element.dtype.itemsize
        is_one_tile = not self.frame.has_own_columns or (
            isinstance(columns.extent, Const) and columns.extent.value <= nest.columns.size
        )
        fills_sectors = 8 * itemsize >= SECTOR and self.frame.column_run * itemsize >= WIDEST_ACCESS
        if is_one_tile and not fills_sectors and element.subscripts[-1] is columns.variables[-1]:
            return Lines.skewed(nest.columns.size, itemsize, 8 * itemsize, 1)
        return None

    def _teams(self, knobs: Knobs) -> tuple[Team, Team]:
        """The threads down a tile, and those across it."""
        frame = self.frame
        across = min(knobs.across, knobs.threads) if frame.roles[0].rows else knobs.threads
        down = knobs.threads // across
        if knobs.engine == Engine.TENSOR:
            warps = knobs.threads // WARP
            column_warps = min(warps, max(1, across // 4))
            return tensor_core_teams(warps // column_warps, column_warps)
        if frame.rows_are_fast:
            return Team(frame.row_run, Digit(down, 1)), Team(frame.column_run, Digit(across, down))
        row_run, column_run = frame.row_run, frame.column_run
        for left, right in (roles.factors for roles in frame.roles if roles.factors):
            row_run = 1 if left.lies_along_depth else WIDEST_ACCESS // left.value.dtype.itemsize
            if knobs.engine == Engine.DIRECT and not right.lies_along_depth:
                column_run = min(column_run, right.run)
        return Team(row_run, Digit(down, across)), Team(column_run, Digit(across, 1))

    def _spread(self, team: Team, dimension: Dimension, most: int) -> Spread:
        whole = team.covering(self.size(dimension))
        return whole if whole.slots <= most else team.spread(most)

    def _runs_online(self, softmax: Softmax, knobs: Knobs, rows: Spread, across: Team) -> bool:
        """The scores' depth and the sums' columns must each fit one tile."""
        depths = [self.frame.roles[n].depth.extent for n in softmax.scores if self.frame.roles[n].factors]
        widths = [self.frame.roles[n].columns.extent for n in softmax.sums]
        return (
            knobs.engine != Engine.DIRECT
            and all(isinstance(n, Const) and n.value <= _DEEPEST_SCORES for n in depths)
            and all(isinstance(n, Const) and across.covering(n.value).slots * rows.slots <= MOST_CELLS for n in widths)
        )

    def _nest(self, number: int, knobs: Knobs, rows: Spread, across: Team, softmax: Softmax | None) -> Nest:
        roles = self.frame.roles[number]
        family = family_of(roles, knobs.engine, self.target)
        if not roles.columns:
            return Nest(roles, family, Spread(), self._spread(across, roles.depth, knobs.columns))
        columns = self._spread(across, roles.columns, knobs.columns)
        as_columns = self._spread(across, roles.depth, knobs.columns).size
        if family is Family.DIRECT:
            steps = self._steps(roles.depth, min(knobs.depth, _MOST_TERMS // (rows.slots * columns.slots)), 1)
        elif softmax and number in softmax.sums:
            columns, steps = across.covering(self.size(roles.columns)), as_columns
        elif softmax and number in softmax.scores:
            steps = self._steps(roles.depth, _DEEPEST_SCORES, family.granule)
        elif family.is_tensor and not roles.factors[0].is_staged and as_columns >= self.size(roles.depth):
            steps = as_columns  # so that the left factor can come straight from the registers that it was made in
        else:
            most = min(knobs.depth, _MOST_PRODUCTS * family.granule // (rows.slots * columns.slots))
            steps = self._steps(roles.depth, most, max(family.granule, *(f.run for f in roles.factors)))
        return Nest(roles, family, columns, tensor_core_depth(steps) if family.is_tensor else Spread.of(Digit(steps)))

    def _steps(self, depth: Dimension, most: int, granule: int) -> int:
        """A tile of the depth: all of it, or whole turns of its inner indices, or at least little waste."""
        extent = max(1, self.size(depth))
        if extent <= most or most <= granule:
            return granule * math.ceil(min(extent, most) / granule)
        inner = [math.prod(map(self.frame.workload.estimate, depth.extents[n:])) for n in range(1, len(depth.extents))]
        return max(
            range(granule * math.ceil(most / 2 / granule), most + 1, granule),
            key=lambda steps: (sum(steps % max(1, turn) == 0 for turn in inner), -(-extent % steps), steps),
        )

    def _with_tiles(
        self, nest: Nest, number: int, rows: Spread, buffers: int, splits: int, softmax: Softmax | None
    ) -> Nest:
        if nest.family is Family.DIRECT:
            return nest
        is_score = softmax is not None and number in softmax.scores
        along, spread = (nest.roles.columns, nest.columns) if is_score else (nest.roles.depth, nest.depth)
        steps = math.ceil(along.extent.value / spread.size / splits) if isinstance(along.extent, Const) else buffers
        copies = min(buffers, steps)
        left, right = nest.roles.factors
        tiles = [_tile(left, rows, nest, 1 if is_score else copies)] if left.is_staged else []
        return replace(nest, tiles=(*tiles, _tile(right, nest.columns, nest, copies)))


def family_of(roles: Roles, engine: int, target: Target) -> Family:
    if engine == Engine.DIRECT or not roles.factors:
        return Family.DIRECT
    dtypes = {factor.value.dtype for factor in roles.factors}
    if engine == Engine.TENSOR and (dtypes == {HALF} or (dtypes == {BFLOAT16} and target.gpu.is_ampere_or_later)):
        return Family.NARROW
    if engine == Engine.TENSOR and FLOAT in dtypes and target.uses_tf32:
        return Family.TF32
    return Family.SCALAR


def _tile(factor: Factor, side: Spread, nest: Nest, copies: int) -> Tile:
    itemsize = factor.value.dtype.itemsize
    if nest.family is Family.TF32:  # a warp reads 8 neighbours from each of 4 lines; across the depth, every other line
        unit, step = 8 * itemsize, 1 if factor.lies_along_depth else 2
    else:
        unit, step = WIDEST_ACCESS, side.run if nest.family is Family.SCALAR and factor.lies_along_depth else 1
    width = nest.depth.size if factor.lies_along_depth else side.size
    return Tile(factor, side.size, nest.depth.size, Lines.skewed(width, itemsize, unit, step), copies)
