"""Winograd's identity: a convolution as a few independent products, between two transforms of small tiles.

With three taps and tiles of two places, `Y(y, n) +=! X(y + r, c) * W(n, c, r)` becomes

    U(a, c, n) +=! G(a, r) * W(n, c, r)                             ahead of time
    V(a, t, c) = a == 0 ? X(2 * t + 2, c) - X(2 * t, c) : ...
    M(a, t, n) +=! V(a, t, c) * U(a, c, n)                          four products in place of six
    O(t, p, n) = p == 0 ? M(1, t, n) + M(2, t, n) + M(0, t, n) : ...

and `Y(y, n)` is `O(y / 2, y % 2, n)`. It rounds otherwise, and spreads an infinity or a NaN over its tile.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from tc_onnx.fuse import toom_cook
from tc_onnx.fuse.convolutions import Convolution, Window, as_convolution, through_activation
from tc_onnx.fuse.program import Program, new_indices, reshaped
from tc_onnx.kernels.structure import GuardedRead, switch
from tc_onnx.lang.algebra import ceil_div, is_division, product
from tc_onnx.lang.dtypes import BOOL, FLOAT, INDEX
from tc_onnx.lang.ir import Comprehension, Const, Expr, Read, Statement, Tensor, Var, const, index, number
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute, walk

_SIZES = {1: (4, 6, 8), 2: (4, 6)}  # by the number of windows; larger tiles would round too coarsely
_FEWEST_CHANNELS = 16
# In multiply-adds: a weight's way from memory, and one value's transform along one window.
_WEIGHT, _TRANSFORM = 11, 5
_OVERLAP = 0.25  # the share of the lesser of arithmetic and waiting that the other does not hide
_MARGIN = 0.9  # in favour of the convolution as it is
_CLOSE = 1.2

Grid = dict[tuple[int, ...], Expr]  # the values of one tile


def use_winograd(program: Program, fastest: Callable[[Sequence[Program]], int]) -> bool:
    """Rewrites each convolution that gains, and tells whether there was one.

    Where estimates are close, `fastest` picks among programs of that convolution alone, the likeliest first.
    """
    order = {name: position for position, name in enumerate(program.statements)}
    rewrites = []
    for convolution in filter(None, (as_convolution(program, each) for each in program.statements.values())):
        sizes = _contenders(program, convolution)
        size = sizes[fastest([_alone(program, convolution, size) for size in sizes]) if len(sizes) > 1 else 0]
        rewrites += [_Rewrite(program, convolution, size)] if size else []
    results = [rewrite.apply() for rewrite in rewrites]
    program.drop_unread()
    for rewrite, result in zip(rewrites, results, strict=True):
        rewrite.finish_in_tiles(result, order)
    program.drop_unread()
    program.sort()
    return bool(rewrites)


def _alone(program: Program, convolution: Convolution, size: int | None) -> Program:
    statement = convolution.weighting.statement
    inputs = tuple(read.tensor for read in reads(statement.value))
    alone = Program(Comprehension("alone", inputs, (statement.target,), (statement,)), program.scale, program.constants)
    if size:
        alone.outputs = [_Rewrite(alone, convolution, size).apply().name]
        alone.drop_unread()
    return alone


def _contenders(program: Program, convolution: Convolution) -> list[int | None]:
    """The sizes of tile that may be fastest, the likeliest first. None stands for the convolution as it is."""
    statement, windows, value = convolution.weighting.statement, convolution.windows, program.scale.value
    extents, lane = statement.extents, statement.indices[-1]
    columns = convolution.weighting.filters
    weighted = [extents[v] for v in convolution.weighting.weights.variables if v in extents]
    if (
        lane not in columns
        or len(convolution.depth) != 1
        or any(window.stride != 1 for window in windows)
        or len(weighted) < len(convolution.weighting.weights.variables)
        or any(extent.variables for extent in weighted)
    ):
        return [None]
    depth, filters = value(extents[convolution.depth[0]]), program.scale.size(extents[v] for v in columns)
    taps = [number(extents[window.tap]) for window in windows]
    others = program.scale.size(
        extents[v] for v in statement.indices if v not in [*columns, *(w.place for w in windows)]
    )

    def cost(products: int, tiles: int, transforms: int) -> float:
        times = products * depth * filters * tiles, products * depth * filters * _WEIGHT
        return max(times) + _OVERLAP * min(times) + transforms * _TRANSFORM * products * tiles * (depth + filters)

    def tiled(size: int) -> float:
        steps = [(w, size - count + 1) for w, count in zip(windows, taps, strict=True)]
        tiles = math.prod(math.ceil(value(extents[w.place]) / (step * w.dilation)) * w.dilation for w, step in steps)
        return cost(size ** len(windows), others * tiles, len(windows))

    direct = cost(math.prod(taps), others * program.scale.size(extents[w.place] for w in windows), 0)
    sizes = _SIZES.get(len(windows), ()) if min(depth, filters) >= _FEWEST_CHANNELS else ()
    costs = {None: _MARGIN * direct, **{size: tiled(size) for size in sizes if size > max(taps)}}
    return sorted((size for size in costs if costs[size] <= _CLOSE * min(costs.values())), key=costs.__getitem__)


@dataclass(frozen=True)
class _Tiling:
    """A window's places as tiles of `count` steps. A dilation interleaves that many tiles, each in its `phase`."""

    window: Window
    count: int
    point: Var  # among a tile's products
    tile: Var
    step: Var
    phase: Var

    def place(self, step: Expr | int) -> Expr:
        return (self.tile * self.count + step) * self.window.dilation + self._phase

    def digits(self, place: Expr) -> dict[Var, Expr]:
        dilation = self.window.dilation
        digits = {self.tile: place // (self.count * dilation), self.step: place // dilation % self.count}
        return digits | ({self.phase: place % dilation} if dilation > 1 else {})

    def extents(self, places: Expr) -> dict[Var, Expr]:
        dilation = self.window.dilation
        extents = {self.tile: ceil_div(places, self.count * dilation), self.step: index(self.count)}
        return extents | ({self.phase: index(dilation)} if dilation > 1 else {})

    @property
    def _phase(self) -> Expr:
        return self.phase if self.window.dilation > 1 else index(0)


class _Rewrite:
    def __init__(self, program: Program, convolution: Convolution, size: int) -> None:
        self.program, self.convolution, self.size = program, convolution, size
        self.statement = statement = convolution.weighting.statement
        fresh = iter(new_indices(statement, 4 * len(convolution.windows), avoiding=convolution.signal.value.variables))
        self.tilings = {
            window.place: _Tiling(
                window, size - number(statement.extents[window.tap]) + 1, *(next(fresh) for _ in range(4))
            )
            for window in convolution.windows
        }
        self.points = {tiling.point: index(size) for tiling in self.tilings.values()}
        self.steps = [tiling.step for tiling in self.tilings.values()]
        self.extents: dict[Var, Expr] = {}  # of the results, in whole tiles
        for variable, extent in zip(statement.indices, statement.target.shape, strict=True):
            self.extents |= self.tilings[variable].extents(extent) if variable in self.tilings else {variable: extent}

    def apply(self) -> Tensor:
        """Makes the convolution a view of its results in tiles, and gives those."""
        statement, [channel] = self.statement, self.convolution.depth
        depth, filters = statement.extents[channel], self.convolution.weighting.filters
        tiles = self.points | {v: extent for v, extent in self.extents.items() if v not in self.steps}
        spread = self._add({v: n for v, n in tiles.items() if v not in filters} | {channel: depth}, self._spread())
        products = self._add(tiles, spread * self._weights(), reduced=((channel, depth),))
        results = self._add(self.extents, self._gathered(products)).tensor
        self.program.set(self._view(statement, results, statement.target.shape))
        return results

    def _add(
        self,
        extents: dict[Var, Expr],
        value: Expr,
        reduced: tuple[tuple[Var, Expr], ...] = (),
        origins: frozenset[int] = frozenset(),
    ) -> Read:
        target = Tensor(self.program.new_name(), FLOAT, tuple(extents.values()))
        statement = Statement(
            target, tuple(extents), value, "add" if reduced else None, reduced, origins or self.statement.origins
        )
        self.program.set(with_value(statement, value))
        return target(*extents)

    def _weights(self) -> Read:
        extents, weights = self.statement.extents, self.convolution.weighting.weights
        taps = {tiling.window.tap: extents[tiling.window.tap] for tiling in self.tilings.values()}
        shares = []
        for point, (tap, count) in zip(self.points, taps.items(), strict=True):
            rows = toom_cook.weight_map(self.size, number(count))
            shares.append(switch(point, [switch(tap, [const(float(x), FLOAT) for x in row]) for row in rows]))
        kept = sorted((v for v in extents if v in weights.variables - taps.keys()), key=self.statement.indices.count)
        shape = self.points | {variable: extents[variable] for variable in kept}
        target = Tensor(self.program.new_name(), FLOAT, tuple(shape.values()))
        value = reduce(lambda a, b: a * b, shares) * weights
        self.program.prepare(Statement(target, tuple(shape), value, "add", tuple(taps.items())))
        return target(*shape)

    def _spread(self) -> Expr:
        tilings, convolution = self.tilings.values(), through_activation(self.program, self.convolution)
        tile = {
            at: convolution.at([tiling.place(step) for tiling, step in zip(tilings, at, strict=True)])
            for at in self._grid()
        }
        for axis in range(len(tilings)):
            tile = _along(tile, axis, toom_cook.spread)
        return _switched(tile, list(self.points))

    def _gathered(self, products: Read) -> Expr:
        tile = {at: substitute(products, dict(zip(self.points, map(index, at), strict=True))) for at in self._grid()}
        for axis, tiling in enumerate(self.tilings.values()):
            tile = _along(tile, axis, partial(toom_cook.gathered, count=tiling.count))
        return _switched(tile, self.steps)

    def _grid(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(range(self.size), repeat=len(self.tilings))

    def _view(self, statement: Statement, tiled: Tensor, shape: Sequence[Expr]) -> Statement:
        pairs = zip(self.statement.indices, statement.indices, strict=True)
        digits = [x for v, own in pairs for x in (self.tilings[v].digits(own).values() if v in self.tilings else [own])]
        view = reshaped(statement, dict(zip(statement.indices, shape, strict=True)), tiled(*digits))
        return with_value(replace(view, reduction=None, reduced=()), view.value)

    def finish_in_tiles(self, results: Tensor, order: Mapping[str, int]) -> None:
        """Gives the pointwise statements that follow whole tiles too, so that they run on the transform's results.

        All become aliases with some places to spare, which nothing reads.
        """
        program, name = self.program, self.statement.target.name
        tiled, pending = {name: results}, [name]
        while pending:
            for reader in program.readers(pending.pop()):
                sources = {read.tensor.name for read in reads(reader.value)} - tiled.keys()
                is_due = reader.target.name not in tiled and all(order.get(x, 0) <= order[name] for x in sources)
                if is_due and (value := self._in_tiles(reader, tiled)):
                    extents = dict(zip(new_indices(reader, len(self.extents)), self.extents.values(), strict=True))
                    tiled[reader.target.name] = self._add(extents, value, origins=reader.origins).tensor
                    pending.append(reader.target.name)
        padded = [
            product(list(self.tilings[v].extents(extent).values())) if v in self.tilings else extent
            for v, extent in zip(self.statement.indices, self.statement.target.shape, strict=True)
        ]
        for name in [name for name in tiled if name not in program.outputs]:
            program.move(self._view(program.statements[name], tiled[name], padded), list)
            program.aliases.add(name)

    def _in_tiles(self, statement: Statement, tiled: Mapping[str, Tensor]) -> Expr | None:
        """A statement's value in the indices of the results, if it can finish them."""
        own = reads(statement.value)
        if (
            statement.reduction
            or statement.target.name in self.program.outputs
            or statement.target.shape != self.statement.target.shape
            or any(dtype not in (FLOAT, INDEX, BOOL) for dtype in statement.value.dtypes)
            or any(is_division(node) and not isinstance(node.operands[1], Const) for node in walk(statement.value))
            or any(subscript.depends_on_data for read in own for subscript in read.subscripts)
            or any(read.subscripts != statement.indices for read in own if read.tensor.name in tiled)
        ):
            return None
        names = dict(zip(self.extents, new_indices(statement, len(self.extents)), strict=True))
        places = {
            new: substitute(self.tilings[old].place(self.tilings[old].step) if old in self.tilings else old, names)
            for new, old in zip(statement.indices, self.statement.indices, strict=True)
        }

        def relocated(read: Read) -> Expr:
            if read.tensor.name in tiled:
                return tiled[read.tensor.name](*names.values())
            inside = tuple(v < statement.extents[v] for v in statement.indices if v in read.variables)
            return GuardedRead(inside, read, const(0, read.dtype)).value

        return substitute(rewrite_reads(statement.value, relocated), places)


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
