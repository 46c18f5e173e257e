"""Which convolutions are rewritten, and with what size of tile."""

import math
from collections.abc import Callable, Sequence

from tc_onnx.fuse.convolutions import Convolution, Window, as_convolution
from tc_onnx.fuse.program import Program
from tc_onnx.fuse.winograd.rewrite import Rewrite
from tc_onnx.lang.ir import Comprehension, Const
from tc_onnx.lang.traverse import reads

_SIZES = {1: (4, 6, 8), 2: (4, 6)}  # by the number of windows; larger tiles would round too coarsely
_FEWEST_CHANNELS = 16
# In multiply-adds: a weight's way from memory, and one value's transform along one window.
_WEIGHT, _TRANSFORM = 11, 5
_OVERLAP = 0.25  # the share of the lesser of arithmetic and waiting that the other does not hide
_MARGIN = 0.9  # in favour of the convolution as it is
_CLOSE = 1.2  # estimates within this factor are left to timing


def use_winograd(program: Program, fastest: Callable[[Sequence[Program]], int]) -> bool:
    """Rewrites each convolution that gains, and tells whether there was one.

    Where estimates are close, `fastest` picks among programs of that convolution alone, the likeliest first.
    """
    order = {name: position for position, name in enumerate(program.statements)}
    rewrites = []
    for convolution in filter(None, (as_convolution(program, each) for each in program.statements.values())):
        sizes = _contenders(program, convolution)
        size = sizes[fastest([_alone(program, convolution, size) for size in sizes]) if len(sizes) > 1 else 0]
        rewrites += [Rewrite(program, convolution, size)] if size else []
    results = [rewrite.apply() for rewrite in rewrites]
    program.drop_unread()
    for rewrite, result in zip(rewrites, results, strict=True):
        rewrite.tiles.finish(result, order)
    program.drop_unread()
    program.sort()
    return bool(rewrites)


def _alone(program: Program, convolution: Convolution, size: int | None) -> Program:
    statement = convolution.weighting.statement
    inputs = tuple(read.tensor for read in reads(statement.value))
    alone = Program(Comprehension("alone", inputs, (statement.target,), (statement,)), program.scale, program.constants)
    if size:
        alone.outputs = [Rewrite(alone, convolution, size).apply().name]
        alone.drop_unread()
    return alone


def _contenders(program: Program, convolution: Convolution) -> list[int | None]:
    """The sizes of tile that may be fastest, the likeliest first. None stands for the convolution as it is."""
    if not _is_possible(convolution):
        return [None]
    statement, windows, scale = convolution.weighting.statement, convolution.windows, program.scale
    extents = {variable: scale.value(extent) for variable, extent in statement.extents.items()}
    depth, filters = extents[convolution.depth[0]], math.prod(extents[v] for v in convolution.weighting.filters)
    planes = scale.size(statement.target.shape) // filters // math.prod(extents[w.place] for w in windows)

    def cost(products: int, tiles: int, transforms: int) -> float:
        times = products * depth * filters * tiles, products * depth * filters * _WEIGHT
        return max(times) + _OVERLAP * min(times) + transforms * _TRANSFORM * products * tiles * (depth + filters)

    def tiles_along(window: Window, size: int) -> int:
        steps = size - extents[window.tap] + 1
        return math.ceil(extents[window.place] / (steps * window.dilation)) * window.dilation

    taps, places = [extents[w.tap] for w in windows], math.prod(extents[w.place] for w in windows)
    costs: dict[int | None, float] = {None: _MARGIN * cost(math.prod(taps), planes * places, 0)}
    for size in _SIZES.get(len(windows), ()):
        if size > max(taps) and min(depth, filters) >= _FEWEST_CHANNELS:
            tiles = planes * math.prod(tiles_along(window, size) for window in windows)
            costs[size] = cost(size ** len(windows), tiles, len(windows))
    return sorted((size for size in costs if costs[size] <= _CLOSE * min(costs.values())), key=costs.__getitem__)


def _is_possible(convolution: Convolution) -> bool:
    weighting = convolution.weighting
    extents = weighting.statement.extents
    return (
        weighting.statement.indices[-1] in weighting.filters
        and len(convolution.depth) == 1
        and all(window.stride == 1 for window in convolution.windows)
        and all(isinstance(extents.get(variable), Const) for variable in weighting.weights.variables)
    )
