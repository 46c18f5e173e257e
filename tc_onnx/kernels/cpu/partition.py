"""How many tiles and tasks there are. With open extents that is worked out when the kernel runs."""

import math
from dataclasses import dataclass

from tc_onnx.kernels.cpu.space import ENOUGH_TASKS, POINTS_WORTH_A_TASK, Tiling
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import Simplifier, ceil_div
from tc_onnx.lang.ir import Expr, call, index

_STRETCH = 2  # how many times its tuned size a tile may grow, before there are more tiles instead
_FEWEST_POINTS = 1 << 14  # in a task of a kernel that meets smaller sizes than it was tuned for


@dataclass(frozen=True)
class Cut:
    """One shared axis as `tiles` tiles of `steps` granules. The last tile may be shorter."""

    extent: Expr
    granule: int
    steps: Expr
    tiles: Expr


def cuts(workload: Workload, tiling: Tiling) -> list[Cut]:
    stage = tiling.nests[0].stage
    axes = zip(stage.axes, tiling.tile, tiling.granules, strict=True)
    return [_cut(workload, stage.root.extents[variable], tile, granule) for variable, tile, granule in axes]


def _cut(workload: Workload, extent: Expr, tile: int, granule: int) -> Cut:
    """An open axis keeps its number of tiles if it can, so that no sliver of a tile reads all the weights again."""
    if not extent.variables or tile == granule:
        return Cut(extent, granule, index(tile // granule), ceil_div(extent, tile))
    granules = ceil_div(extent, granule)
    tuned = max(1, math.ceil(workload.estimate(extent) / tile))
    aim = call("max", ceil_div(extent, _STRETCH * tile), tuned)
    steps = call("max", (granules + aim - 1) // aim, 1)
    return Cut(extent, granule, steps, (granules + steps - 1) // steps)


def task_count(workload: Workload, tiling: Tiling, tiles: Expr) -> Expr:
    """The schedule's tasks, but fewer where there is much less work and enough for many threads where there is more."""
    points = tiling.points
    if not points.variables:
        return index(tiling.tasks)
    smallest = max(1, min(_FEWEST_POINTS, workload.estimate(points) // tiling.tasks))
    wanted = call(
        "max", call("min", points // smallest, tiling.tasks), call("min", points // POINTS_WORTH_A_TASK, ENOUGH_TASKS)
    )
    return call("max", call("min", Simplifier()(wanted), tiles), 1)
