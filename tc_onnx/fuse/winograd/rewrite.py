"""The statements of the identity."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

from tc_onnx.fuse.convolutions import Convolution
from tc_onnx.fuse.program import Program
from tc_onnx.fuse.winograd import toom_cook
from tc_onnx.fuse.winograd.activation import through_activation
from tc_onnx.fuse.winograd.tiles import Tiles
from tc_onnx.kernels.structure import switch
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Expr, Read, Statement, Tensor, Var, const, index, number
from tc_onnx.lang.traverse import substitute

Grid = dict[tuple[int, ...], Expr]  # the values of one tile


class Rewrite:
    def __init__(self, program: Program, convolution: Convolution, size: int) -> None:
        self.program, self.convolution, self.size = program, convolution, size
        self.statement, self.tiles = convolution.weighting.statement, Tiles(program, convolution, size)
        self.tilings = list(self.tiles.tilings.values())
        self.points = {tiling.point: index(size) for tiling in self.tilings}
        self.steps = [tiling.step for tiling in self.tilings]

    def apply(self) -> Tensor:
        """Makes the convolution a view of its results in tiles, and gives those."""
        program, statement, [channel] = self.program, self.statement, self.convolution.depth
        depth, filters = {channel: statement.extents[channel]}, self.convolution.weighting.filters
        each = self.points | {v: extent for v, extent in self.tiles.extents.items() if v not in self.steps}
        rows = {variable: extent for variable, extent in each.items() if variable not in filters}
        spread = program.add(rows | depth, self._spread(), statement.origins)
        products = program.add(each, spread * self._weights(), statement.origins, summed=depth)
        results = program.add(self.tiles.extents, self._gathered(products), statement.origins).tensor
        program.set(self.tiles.view(statement, results, statement.target.shape))
        return results

    def _weights(self) -> Read:
        extents, weights = self.statement.extents, self.convolution.weighting.weights
        taps = {tiling.window.tap: extents[tiling.window.tap] for tiling in self.tilings}
        shares = []
        for point, (tap, count) in zip(self.points, taps.items(), strict=True):
            rows = toom_cook.weight_map(self.size, number(count))
            shares.append(switch(point, [switch(tap, [const(float(x), FLOAT) for x in row]) for row in rows]))
        order = [*self.convolution.depth, *self.statement.indices]
        kept = [variable for variable in order if variable in weights.variables]
        shape = self.points | {variable: extents[variable] for variable in kept}
        target = Tensor(self.program.new_name(), FLOAT, tuple(shape.values()))
        value = reduce(lambda a, b: a * b, shares) * weights
        self.program.prepare(Statement(target, tuple(shape), value, "add", tuple(taps.items())))
        return target(*shape)

    def _spread(self) -> Expr:
        tilings, convolution = self.tilings, through_activation(self.program, self.convolution)
        tile = {
            at: convolution.at([tiling.place(step) for tiling, step in zip(tilings, at, strict=True)])
            for at in self._grid()
        }
        for axis in range(len(tilings)):
            tile = _along(tile, axis, toom_cook.spread)
        return _switched(tile, list(self.points))

    def _gathered(self, products: Read) -> Expr:
        tile = {at: substitute(products, dict(zip(self.points, map(index, at), strict=True))) for at in self._grid()}
        for axis, tiling in enumerate(self.tilings):
            tile = _along(tile, axis, partial(toom_cook.gathered, count=tiling.count))
        return _switched(tile, self.steps)

    def _grid(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(range(self.size), repeat=len(self.tilings))


def _along(tile: Grid, axis: int, transform: Callable[[list[Expr]], list[Expr]]) -> Grid:
    lines: dict[tuple[int, ...], list[Expr]] = {}
    for at, value in sorted(tile.items(), key=lambda item: item[0]):
        lines.setdefault((*at[:axis], *at[axis + 1 :]), []).append(value)
    return {
        (*rest[:axis], step, *rest[axis:]): value
        for rest, line in lines.items()
        for step, value in enumerate(transform(line))
    }


def _switched(tile: Grid, variables: Sequence[Var]) -> Expr:
    if not variables:
        return tile[()]
    cases = sorted({at[0] for at in tile})
    parts = ({at[1:]: value for at, value in tile.items() if at[0] == case} for case in cases)
    return switch(variables[0], [_switched(part, variables[1:]) for part in parts])
