"""Copying a contraction's factors into shared memory, some tiles ahead of their use."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tc_onnx.kernels.cuda.block import Block, Cell
from tc_onnx.kernels.cuda.builder import Write
from tc_onnx.kernels.cuda.frame import Roles
from tc_onnx.kernels.cuda.tiling import Tile
from tc_onnx.kernels.loops import Load, Local
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.conditions import TRUE, all_of
from tc_onnx.lang.ir import Call, Const, Expr, call, const, index
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.lang.traverse import walk

_NARROWEST_COPY = 4  # bytes that `cp.async` moves


class Run(NamedTuple):
    """Neighbouring elements of a tile, and their values."""

    destinations: list[Load]
    values: list[Expr]
    exists: Expr  # since the last threads may have nothing left to copy
    may_fault: bool  # then it cannot be a plain copy, whose address is worked out even where it only gives zeros


class StagedFactor:
    def __init__(self, block: Block, tile: Tile, roles: Roles, batch: Cell, name: str) -> None:
        self.block, self.tile, self.roles, self.batch = block, tile, roles, batch
        self.dtype = tile.factor.value.dtype
        self.buffer = block.allocate(name, self.dtype, tile.copies * tile.size, "shared")
        self._value = block.lowered(tile.factor.value, roles.stage.root)
        self._may_fault = any(map(_may_divide_by_zero, walk(self._value)))

    def element(self, step: Expr, side: Expr, depth: Expr) -> Load:
        """Where a position lies in the tile that a pipeline's step uses."""
        tile = self.tile
        offset = tile.lines.offset(side, depth) if tile.factor.lies_along_depth else tile.lines.offset(depth, side)
        return Load(self.buffer, self.block.builder.simplify(step % tile.copies * tile.size + offset), self.dtype)

    def runs(self, step: Expr, side_tile: Expr, depth_tile: Expr) -> Iterator[Run]:
        """This thread's share of a tile. Past the end of the depth, a factor is 0."""
        block, tile, simplify = self.block, self.tile, self.block.builder.simplify
        for first in range(0, tile.accesses, block.tiling.threads):
            access = block.builder.thread + first
            line, start = access // (tile.width // tile.run), access % (tile.width // tile.run) * tile.run
            run = Run([], [], simplify(access < tile.accesses), self._may_fault)
            for position in (start + n for n in range(tile.run)):
                across, down = (line, position) if tile.factor.lies_along_depth else (position, line)
                side = block.cell(tile.factor.side, side_tile * tile.side, across)
                depth = block.cell(self.roles.depth, depth_tile * tile.depth, down, wraps=False)
                run.destinations.append(self.element(step, across, down))
                run.values.append(_or_zero(depth.is_inside, block.at(self._value, self.batch, side, depth)))
            yield run


class Pipeline:
    """A loop whose steps each find their tiles in shared memory, while those of later steps are on their way.

    What `cp.async` cannot move is loaded before a step's work and stored after it.
    """

    def __init__(self, block: Block, steps: Expr, copies: int, runs: Callable[[Expr], list[Run]]) -> None:
        self.block, self.builder, self.steps, self.runs = block, block.builder, steps, runs
        self.ahead = copies if steps is index(copies) else copies - 1

    def start(self, once: Sequence[Run] = ()) -> None:
        """Fetches the first steps' tiles, and any that all steps use."""
        for step in map(index, range(self.ahead)):
            with self.builder.when(step < self.steps):
                self.builder.write(self._fetch([*once, *self.runs(step)], TRUE))
            self._if_asynchronous("commit_copies")
            once = ()

    @contextmanager
    def loop(self, stem: str) -> Iterator[Expr]:
        builder = self.builder
        with builder.loop(stem, self.steps) as step:
            self._if_asynchronous("await_copies", index(self.ahead - 1))
            builder.do("barrier")
            is_left = builder.simplify(step + self.ahead < self.steps)
            writes = [] if isinstance(is_left, Const) else self._fetch(self.runs(step + self.ahead), is_left)
            builder.values([write.value for write in writes])
            if self.steps is not index(1):
                self._if_asynchronous("commit_copies")
            yield step
            builder.write(writes)

    def _fetch(self, runs: Sequence[Run], is_wanted: Expr) -> list[Write]:
        """Starts the copies, and returns what is still to be stored."""
        builder, writes = self.builder, []
        copies: dict[Expr, list[tuple[Load | Local, Load, int, Expr]]] = defaultdict(list)
        for destinations, values, exists, may_fault in runs:
            guard = builder.simplify(all_of([is_wanted, exists]))
            if may_fault or (sources := self._sources(destinations, values)) is None:
                writes += [Write(d, _or_zero(guard, v), guard) for d, v in zip(destinations, values, strict=True)]
                continue
            into: Load | Local = destinations[0]
            if not self.block.copies_asynchronously:
                into = builder.declare_empty("run", into.dtype.with_lanes(len(values)))
                writes.append(Write(Load(destinations[0].buffer, destinations[0].offset, into.dtype), into, guard))
            # The last source's copy also fills in the zeros.
            *others, (is_last, last) = sources
            for condition, source in others:
                copies[all_of([guard, condition])].append((into, source, len(values), TRUE))
            is_left = all_of([guard, *(call("not", condition) for condition, _ in others)])
            copies[is_left].append((into, last, len(values), is_last))
        for guard, group in copies.items():
            with builder.when(guard):
                for into, source, lanes, is_real in group:
                    name, place = ("copy", builder.address(into, lanes)) if isinstance(into, Load) else ("fetch", into)
                    builder.do(name, place, builder.address(source, lanes), builder.value(builder.simplify(is_real)))
        return writes

    def _sources(self, destinations: list[Load], values: list[Expr]) -> list[tuple[Expr, Load]] | None:
        """Where a run starts in global memory under each condition, if it is a plain copy or else zeros."""

        def is_whole(elements: Sequence[Expr]) -> bool:
            loads = [e for e in elements if isinstance(e, Load) and not e.offset.depends_on_data]
            return list(self.builder.runs(loads)) == [list(elements)]

        def arms(lanes: Sequence[Expr], condition: Expr) -> Iterator[tuple[Expr, Sequence[Expr]]]:
            tests = {lane.operands[0] if is_call(lane, "select") else None for lane in lanes}
            if len(tests) == 1 and (test := tests.pop()) and not test.depends_on_data:
                yield from arms([lane.operands[1] for lane in lanes], all_of([condition, test]))
                yield from arms([lane.operands[2] for lane in lanes], all_of([condition, call("not", test)]))
            elif any(lane is not const(0, lane.dtype) for lane in lanes):
                yield condition, lanes

        is_wide = len(values) * values[0].dtype.itemsize >= _NARROWEST_COPY
        if not (is_wide and is_whole(destinations)):
            return None
        found = list(arms(values, TRUE))
        sources = [(c, lanes[0]) for c, lanes in found if isinstance(lanes[0], Load) and is_whole(lanes)]
        return sources if 0 < len(sources) == len(found) else None

    def _if_asynchronous(self, name: str, *arguments: Expr) -> None:
        if self.block.copies_asynchronously:
            self.builder.do(name, *arguments)


def _may_divide_by_zero(node: Expr) -> bool:
    return is_call(node, *DIVISIONS) and not (isinstance(divisor := node.operands[1], Const) and divisor.value)


def _or_zero(condition: Expr, value: Expr) -> Expr:
    if isinstance(condition, Const):
        return value if condition.value else const(0, value.dtype)
    return Call("select", (condition, value, const(0, value.dtype)), value.dtype)
