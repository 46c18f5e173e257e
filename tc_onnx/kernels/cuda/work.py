"""Counts what one block of a tiling does, without lowering it."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tc_onnx.kernels.cuda.dimensions import FAR, Dimension, longest_run, stride
from tc_onnx.kernels.cuda.frame import Roles
from tc_onnx.kernels.cuda.space import Schedules
from tc_onnx.kernels.cuda.spreads import Spread
from tc_onnx.kernels.cuda.target import BANKS, SECTOR, WARP, WIDEST_ACCESS
from tc_onnx.kernels.cuda.tiling import Family, Nest, Tile, Tiling
from tc_onnx.kernels.demand import elements_of
from tc_onnx.lang.algebra import is_call, is_division
from tc_onnx.lang.dtypes import DOUBLE
from tc_onnx.lang.ir import Call, Expr, Read, Tensor
from tc_onnx.lang.traverse import walk

# In instructions.
_SLOW_OPERATIONS = {"div": 9, "sqrt": 8, "exp": 8, "log": 20, "erf": 24, "tanh": 16, "pow": 60, "sin": 30, "cos": 30}
_DOUBLE, _DIVISION, _LOOP_STEP, _BARRIER, _BLOCK = 8, 4, 6, 4, 30
_OTHER_REGISTERS = 24  # for addresses and counters


@dataclass
class Work:
    instructions: float = 0  # of one warp
    passes: float = 0  # of one warp, through shared memory and the first cache
    multiply_adds: float = 0  # of the block, on tensor cores, as in half
    traffic: float = 0  # bytes, of the block, to and from the second cache
    round_trips: float = 0  # to global memory, one after another
    pauses: float = 0  # shorter waits: for a barrier, a shuffle or shared memory

    def __add__(self, other: "Work") -> "Work":
        return Work(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __mul__(self, times: float) -> "Work":
        return Work(*(a * times for a in vars(self).values()))


class _Reach(NamedTuple):
    """The different elements that an access touches along one side of a tile."""

    step: int = 1  # elements between neighbours
    spacing: int = 1  # and between the lanes of a warp
    run: int = 1  # taken in one request
    slots: int = 1  # in a thread
    lanes: int = 1  # in a warp's request
    size: int = 1  # in the tile


class WorkCounter:
    def __init__(self, schedules: Schedules) -> None:
        self.frame, self.size = schedules.frame, schedules.size
        self.is_asynchronous = schedules.target.gpu.is_ampere_or_later
        self._reach = cache(self._reach_of)
        self._longest_run = cache(
            lambda read, side, roles: longest_run(
                read, side, roles.stage.root.extents, WIDEST_ACCESS // read.dtype.itemsize
            )
        )

    def tiles(self, dimension: Dimension, spread: Spread) -> int:
        return math.ceil(self.size(dimension) / spread.size) if dimension else 1

    def blocks(self, tiling: Tiling) -> int:
        first = tiling.nests[0]
        columns = 1 if self.frame.has_own_columns else self.tiles(first.roles.columns, first.columns)
        return self.size(first.roles.batch) * self.tiles(first.roles.rows, tiling.rows) * columns * tiling.splits

    def of_block(self, tiling: Tiling) -> Work:
        total, softmax = Work(_BLOCK), tiling.softmax
        loaded: set[Tensor] = set()
        for number, nest in enumerate(tiling.nests):
            columns = self.tiles(nest.roles.columns, nest.columns) if self.frame.has_own_columns else 1
            steps = math.ceil(self.tiles(nest.roles.depth, nest.depth) / tiling.splits)
            # What an earlier stage loaded is still in registers, unless a loop came between.
            fresh = [read for read in self.frame.traffic(nest.roles) if read.tensor not in loaded]
            loaded |= {read.tensor for read in fresh if columns == steps == 1}
            inner = [read for read in fresh if not read.variables.isdisjoint(nest.roles.depth.variables)]
            work = self._epilogue(nest, tiling, [read for read in fresh if read not in inner])
            if nest.tiles:
                # An online softmax waits once for all its tiles, and first tiles are all fetched at the start.
                is_online = softmax is not None and number in softmax.stages
                step = self._staged_step(nest, tiling, waits=not (softmax and number in softmax.scores))
                total += (step * steps + Work(round_trips=columns > 1 and not is_online)) * columns
                total += Work(round_trips=not number)
            elif nest.roles.depth:
                total += self._direct_step(nest, tiling, inner) * columns * steps + self._fold(nest, tiling) * columns
            if softmax and number == softmax.maximum:
                totals = sum(tiling.nests[n].columns.slots for n in softmax.sums) + _SLOW_OPERATIONS["exp"]
                total += (self._fold(nest, tiling) + Work(tiling.rows.slots * totals)) * steps
            total += work * columns + self._temporaries(nest, tiling, columns, steps)
        return total + self._split(tiling)

    def registers(self, tiling: Tiling) -> float:
        """A guess at a thread's registers, for a kernel that has not been compiled."""
        most = max(self._own_registers(nest, tiling) + self._kept(n, tiling) for n, nest in enumerate(tiling.nests))
        return _OTHER_REGISTERS + 2 * tiling.rows.slots + most

    def _own_registers(self, nest: Nest, tiling: Tiling) -> float:
        rows, words = tiling.rows.slots, math.ceil(nest.roles.stage.root.target.dtype.itemsize / 4)
        cells = rows * nest.across.slots
        if not nest.tiles:
            return words * cells * (1.1 + min(nest.depth.slots, 8) / 4 * bool(nest.roles.columns and nest.roles.depth))
        fragments = (rows + nest.columns.slots) * (2 if nest.family.is_tensor else 5)
        pending = sum(self._copies(tile, tiling) * (1 + self._words_in_flight(tile)) for tile in nest.tiles)
        return words * (cells + fragments) + pending

    def _kept(self, number: int, tiling: Tiling) -> float:
        """The registers that hold earlier stages' values while one runs. A direct stage reuses those that it reads."""
        nests, softmax = tiling.nests, tiling.softmax
        wanted = {read.tensor for nest in nests[number:] for read in nest.roles.reads}
        wanted -= {read.tensor for read in nests[number].roles.reads if not nests[number].tiles}
        held = wanted & {home.tensor for home in tiling.homes if home.scope == "registers"}
        writers = [writer for tensor in held if (writer := self.frame.temporaries[tensor][0]) < number]
        if softmax and softmax.scores.start <= number < softmax.sums.start:
            writers += softmax.sums
        return tiling.rows.slots * sum(nests[writer].columns.slots for writer in writers)

    def _epilogue(self, nest: Nest, tiling: Tiling, accesses: list[Read]) -> Work:
        cells = tiling.rows.slots * nest.columns.slots
        work = Work(cells * sum(_instructions(value) for _, value in nest.roles.stage.stores))
        if tiling.relay and nest is tiling.nests[-1]:
            [(stored, _)], run = nest.roles.stage.stores, self.frame.column_run
            accesses, nbytes = [read for read in accesses if read is not stored], cells * stored.dtype.itemsize
            work += Work(cells * (0.5 + 5 / run), 3 * nbytes / 4, pauses=3)
            work.traffic += nbytes * tiling.threads * _waste(nest.columns.size * stored.dtype.itemsize)
        work = sum((self._access(read, nest, tiling) for read in accesses), work)
        inputs = [read for read in accesses if read.tensor in self.frame.workload.comprehension.inputs]
        return work + Work(_LOOP_STEP, round_trips=_round_trips(inputs))

    def _direct_step(self, nest: Nest, tiling: Tiling, accesses: list[Read]) -> Work:
        roles, terms = nest.roles, tiling.rows.slots * nest.columns.slots * nest.depth.slots
        turn = self.size(roles.depth) // max(1, self.frame.workload.estimate(roles.depth.extents[0]))
        divisions = (len(roles.depth.variables) - 1) * bool(nest.depth.size % max(1, turn) or nest.depth.threads > 1)
        divisions += bool(self.size(roles.depth) % nest.depth.size)
        value = roles.stage.root.value
        each = 1 if is_call(value, "mul") and roles.factors else _instructions(value) + 1
        work = Work(
            terms * each + nest.depth.slots * divisions * _DIVISION + _LOOP_STEP, round_trips=_round_trips(accesses)
        )
        return sum((self._access(read, nest, tiling) for read in accesses), work)

    def _staged_step(self, nest: Nest, tiling: Tiling, *, waits: bool) -> Work:
        rows, columns, depth = tiling.rows.slots, nest.columns.slots, nest.depth.size
        itemsize = nest.roles.factors[1].value.dtype.itemsize
        staged_rows = rows * (len(nest.tiles) > 1)
        if nest.family.is_tensor:
            passes = (staged_rows + columns / 2) * depth * 8 * itemsize / BANKS
            products = rows * columns / 4 * depth / nest.family.granule
            weight = 2 if nest.family is Family.TF32 else 1
            work = Work(products + passes * (1.5 if weight == 2 else 0.25), passes)
            work.multiply_adds = weight * tiling.rows.size * nest.columns.size * depth
        else:
            loads = (staged_rows + columns) * depth * itemsize / WIDEST_ACCESS
            loads *= 1 if nest.columns.run * itemsize >= WIDEST_ACCESS or nest.tiles[-1].factor.lies_along_depth else 2
            work = Work(rows * columns * depth + loads + (rows + columns) * depth * (itemsize < 4), 2.5 * loads)
        for tile in nest.tiles:
            work += self._copy(tile, nest.roles, tiling)
        ahead = max(1, nest.tiles[-1].copies - 1) if not any(map(self._words_in_flight, nest.tiles)) else 1
        is_all_fetched = nest.tiles[-1].copies == 1
        return work + Work(_LOOP_STEP + _BARRIER, pauses=2, round_trips=waits * (not is_all_fetched) / ahead)

    def _copy(self, tile: Tile, roles: Roles, tiling: Tiling) -> Work:
        itemsize, copies = tile.factor.value.dtype.itemsize, self._copies(tile, tiling)
        divisions = len(roles.depth.variables) - 1 + any(map(is_division, walk(tile.factor.value)))
        each = 3 + divisions * _DIVISION + _instructions(tile.factor.value) / 2 + bool(self._words_in_flight(tile))
        line = tile.width * itemsize
        sectors = WARP * tile.run * itemsize / min(line, SECTOR)
        passes = max(sectors / 4, WARP * tile.run * itemsize / min(line, BANKS)) * (
            2 if self._words_in_flight(tile) else 1
        )
        return Work(copies * each, copies * passes, traffic=tile.side * tile.depth * itemsize * _waste(line))

    def _copies(self, tile: Tile, tiling: Tiling) -> int:
        return math.ceil(tile.accesses / tiling.threads)

    def _words_in_flight(self, tile: Tile) -> int:
        """The registers that each copy passes through."""
        nbytes = tile.run * tile.factor.value.dtype.itemsize
        return 0 if self.is_asynchronous and nbytes >= 4 else math.ceil(nbytes / 4)

    def _access(self, read: Read, nest: Nest, tiling: Tiling) -> Work:
        """All of one tile's loads or stores of an element in global memory."""
        roles, itemsize = nest.roles, read.dtype.itemsize
        sides = (roles.rows, tiling.rows), (roles.columns, nest.columns), (roles.depth, nest.depth)
        reaches = [self._reach(read, side, roles, s) for side, s in sides if read.variables & set(side.variables)]
        near = min(reaches, key=lambda reach: reach.step, default=_Reach())
        lines = math.prod(reach.lanes for reach in reaches) / near.lanes
        span = near.lanes * near.spacing * itemsize  # of a warp's request, along one line
        sectors = lines * min(near.lanes, math.ceil(span / SECTOR))
        passes = max(sectors / 4, lines * min(near.lanes, math.ceil(span / BANKS)))
        requests = math.prod(reach.slots for reach in reaches) / near.run
        # The first cache keeps some of the sectors that a request wastes until another wants them.
        waste = math.sqrt(max(1, sectors * SECTOR / max(lines * near.lanes * near.run * itemsize, SECTOR)))
        waste *= _waste(itemsize * (near.size if near.step < FAR else 1))
        elements = min(math.prod(reach.size for reach in reaches), elements_of(read.tensor, self.frame.workload))
        return Work(requests * 2, requests * passes, traffic=elements * itemsize * waste)

    def _reach_of(self, read: Read, side: Dimension, roles: Roles, spread: Spread) -> "_Reach":
        extents, lanes = roles.stage.root.extents, math.prod(digit.size for digit in spread.lane_digits)
        last = max(n for n, variable in enumerate(side.variables) if variable in read.variables)
        step = stride(read, side.variables[last], extents) or 1
        if (repeats := math.prod(map(self.frame.workload.estimate, side.extents[last + 1 :]))) > 1:
            slots = spread.slots // math.gcd(spread.run, repeats)
            return _Reach(
                step, step, 1, slots, min(lanes, -(-lanes * spread.run // repeats)), -(-spread.size // repeats)
            )
        run = self._longest_run(read, side, roles) if step == 1 else 1
        return _Reach(step, step * spread.run, math.gcd(run, spread.run), spread.slots, lanes, spread.size)

    def _fold(self, nest: Nest, tiling: Tiling) -> Work:
        rounds = sum(digit.size.bit_length() - 1 for digit in nest.depth.lane_digits) * (not nest.roles.columns)
        warps = sum(digit.size for digit in nest.depth.warp_digits)
        return Work(2 * rounds + 1.5 * warps, rounds + warps / 2) * tiling.rows.slots + Work(
            pauses=rounds + 3 * bool(warps)
        )

    def _temporaries(self, nest: Nest, tiling: Tiling, columns: int, steps: int) -> Work:
        """A stage's accesses to those that are not in registers."""
        homes, work = {home.tensor: home for home in tiling.homes if home.scope != "registers"}, Work()
        for read in (*nest.roles.reads, *(element for element, _ in nest.roles.stage.stores)):
            if home := homes.get(read.tensor):
                is_inner = not read.variables.isdisjoint(nest.roles.depth.variables)
                spread, times = (nest.depth, columns * steps) if is_inner else (nest.columns, columns)
                elements = tiling.rows.slots * spread.slots
                each = Work(elements / min(4, spread.run), elements * (0.6 if nest.tiles and is_inner else 1), pauses=1)
                if home.scope == "scratch":
                    each += Work(
                        passes=4 * elements, traffic=tiling.rows.size * spread.size * read.dtype.itemsize, round_trips=1
                    )
                work += each * times
        return work

    def _split(self, tiling: Tiling) -> Work:
        if tiling.splits == 1:
            return Work()
        nest = tiling.nests[0]
        cells = tiling.rows.slots * nest.columns.slots
        traffic = 2 * tiling.rows.size * nest.columns.size * nest.roles.stage.root.target.dtype.itemsize
        # Only the last block folds, but nothing else is left to hide that.
        return Work(2 * cells + 20, 2 * cells, traffic=traffic, round_trips=2.5 + tiling.splits * max(cells, 4) / 64)


@cache
def _instructions(value: Expr) -> float:
    nodes = walk(value, lambda node: () if isinstance(node, Read) else node.operands)
    return sum(
        _SLOW_OPERATIONS.get(node.op, 1) * (_DOUBLE if node.dtype == DOUBLE else 1)
        for node in nodes
        if isinstance(node, Call)
    )


def _round_trips(accesses: list[Read]) -> int:
    """A gather waits for its subscripts first."""
    return max((1 + any(subscript.depends_on_data for subscript in read.subscripts) for read in accesses), default=0)


def _waste(line: float) -> float:
    """How much more than its bytes a short line costs: whole sectors move, and whole cache lines move best."""
    return max(1, SECTOR / line) * (1 + 0.1 * max(0, math.log2(BANKS / max(line, SECTOR))))
