"""A rough model of a schedule's time. It picks where the search starts, and spares it hopeless candidates."""

import math
from collections.abc import Iterator

from tc_onnx.kernels.cpu.families import Family, is_transposing
from tc_onnx.kernels.cpu.lower import axes_that_reuse
from tc_onnx.kernels.cpu.space import Nest, Schedules, Tiling
from tc_onnx.kernels.cpu.target import Target
from tc_onnx.kernels.cpu.vector_types import lanes_of, quad_of
from tc_onnx.kernels.demand import Peaks
from tc_onnx.kernels.structure import stride
from tc_onnx.kernels.workload import Schedule
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Call, Const, Expr, Read, Statement, Var
from tc_onnx.lang.traverse import reads, substitute, walk

# In cycles of a core with two vector multiply-add units and two vector loads per cycle.
_SECONDS_PER_CYCLE = 1 / 3e9
_LATENCY = 4
_OPERATION, _LOAD = 0.5, 0.6
_SLOW_OPERATIONS = {"div": 3.5, "sqrt": 5, "exp": 8, "log": 12, "erf": 10, "tanh": 9, "max": 1, "min": 1}
_LOAD_STALL, _SPILL, _CROWDING = 1 / 20, 2, 3
_LOOP_STEP, _LOOP_ENTRY, _LANE_FOLD = 0.4, 12, 10
_TILE, _TASK, _DISPATCH = 20, 150, 5000
_BYTES_PER_CYCLE = (128, 16, 6)  # from L2, L3 and memory
_STRANDS = 0.25  # memory is this power of the number of strands faster
_IDLE_ROWS = 2
_EXPOSED = 0.2  # the share of a cache transfer that arithmetic does not hide
_PREFETCH_PER_BYTE = 1 / 64
_STREAMS_IN_CACHE = 4  # tiles whose parts of the large tensors are in a core's cache at once
_CONFLICTS = 8  # how much more cache a strided operand seems to fill
_PAGE = 4096  # bytes, of one way of the L1 cache
_CROWDED_SET, _THRASHING = 0.08, 1.5
_CODE_SIZE = 1e-5  # for each unrolled operation; it breaks ties in favour of kernels that compile quickly
_CODE_SIZE_IN_A_HURRY = 2e-4  # half the unrolling is worth about 1% of speed
_SPARE_THREADS = 0.002  # for each halving of the tasks below 32: a bundle may meet more threads than now


class CostModel:
    def __init__(self, schedules: Schedules, threads: int, *, is_in_a_hurry: bool = False) -> None:
        self.schedules, self.threads, self.target = schedules, threads, schedules.target
        self._code_size = _CODE_SIZE_IN_A_HURRY if is_in_a_hurry else _CODE_SIZE
        self._stage_cycles: dict[tuple[int, ...], float] = {}
        self._finishes: dict[tuple[Expr, int], float] = {}
        self._literal_counts: dict[tuple[Expr, ...], int] = {}
        self._cycles: dict[tuple[Expr, Var | None], float] = {}

    def seconds(self, schedule: Schedule) -> float:
        tiling = self.schedules.tiling(schedule)
        counts = [max(1, math.ceil(n / size)) for n, size in zip(self.schedules.axis_extents, tiling.tile, strict=True)]
        tiles = math.prod(counts)
        cycles, code = tiles * _TILE + tiling.tasks * _TASK + 0.0, 0
        for number, (nest, extents) in enumerate(zip(tiling.nests, self.schedules.extents, strict=True)):
            if (key := (number, nest.rows, nest.vectors, nest.unroll)) not in self._stage_cycles:
                self._stage_cycles[key] = self._arithmetic(nest, extents)
            box = extents | {v: min(size, extents[v]) for v, size in zip(nest.stage.axes, tiling.tile, strict=True)}
            cycles += self._stage_cycles[key] + self._traffic(nest, extents, box, tiles)
            cycles += self._operand_traffic(nest, tiling, extents, box, counts)
            code += nest.rows * nest.vectors * nest.unroll * len(nest.stage.stores) ** 2
        cycles += self._streaming(tiling, counts)
        # The thread with the most tasks, each of the most tiles, finishes last.
        largest_share = math.ceil(tiling.tasks / self.threads) * math.ceil(tiles / tiling.tasks) / tiles
        even_share = math.ceil(tiles / self.threads) / tiles
        cycles *= (min(1.0, largest_share) + even_share) / 2
        cycles += _DISPATCH * (tiling.tasks > 1 and self.threads > 1)
        preference = code * self._code_size + _SPARE_THREADS * max(0, 5 - math.log2(tiling.tasks))
        return cycles * _SECONDS_PER_CYCLE * (1 + preference)

    def _streaming(self, tiling: Tiling, counts: list[int]) -> float:
        """Waiting for large tensors, which is hidden if tiles go through them in order and fetch ahead."""
        nbytes, tiles = sum(self.schedules.streams.values()), math.prod(counts)
        cut = [axis for axis in tiling.order if counts[axis] > 1]
        cuts_lanes = any(nest.stage.axes[axis] is nest.roles.lane for nest in tiling.nests for axis in cut)
        is_hidden = tiling.streams and cut == sorted(cut) and not cuts_lanes
        is_hidden = is_hidden and _STREAMS_IN_CACHE * nbytes / tiles <= self.target.caches[1]
        hints = _PREFETCH_PER_BYTE * nbytes * bool(tiling.streams)
        return hints + nbytes / _BYTES_PER_CYCLE[1] * (_EXPOSED if is_hidden else 1)

    def _arithmetic(self, nest: Nest, extents: dict[Var, int]) -> float:
        """All of a stage's register tiles, with their operands at hand."""
        root, lane, row = nest.stage.root, nest.roles.lane, nest.roles.row
        steps = math.prod(extents[v] for v, _ in root.reduced if v is not lane) if root.reduction else 0
        total = 0.0
        for row_blocks, rows in _blocks(extents[row] if row else 1, nest.rows):
            finish = self._finish(nest, rows)
            for column_blocks, columns in _blocks(extents[lane] if lane else 1, nest.width):
                vectors = math.ceil(columns / nest.lanes)
                block = steps * (self._step(nest, rows, vectors) + _LOOP_STEP / nest.unroll)
                if nest.roles.family is not Family.REDUCTION:
                    cells, lone_lanes = rows * vectors, 0 if nest.has_masks else rows * (columns % nest.lanes)
                    block += cells * finish * (1 + 1 / min(cells * len(nest.stage.stores), _LATENCY))
                    block += lone_lanes + (_LOOP_ENTRY if steps else _LOOP_STEP)
                if nest.roles.contraction:
                    # The compiler keeps an epilogue's constants in registers, which a full tile has none of.
                    crowding = cells + 2 * vectors + 1 + self._literals(nest) - self.target.instructions.registers
                    block += _CROWDING * max(0, crowding)
                total += row_blocks * column_blocks * block
            if nest.roles.family is Family.REDUCTION:
                total += row_blocks * (_LOOP_ENTRY + 2 * _LANE_FOLD + rows * (_LANE_FOLD + nest.vectors + finish))
        return total * math.prod(extents[v] for v in root.indices if v not in (lane, row))

    def _finish(self, nest: Nest, rows: int) -> float:
        """The stored values of one cell. Those of a stencil share loads with the rows beside them."""
        root, row, values = nest.stage.root, nest.roles.row, [value for _, value in nest.stage.stores]
        together = Call("together", tuple(values), FLOAT)
        rows = rows if row and not root.reduction else 1
        if (together, rows) not in self._finishes:
            simplify = Simplifier()
            shifted = tuple(simplify(substitute(together, {row: row + n} if row else {})) for n in range(rows))
            cycles = self._expression(Call("together", shifted, FLOAT), nest.roles.lane, root)
            self._finishes[together, rows] = cycles / rows + len(values)
        return self._finishes[together, rows]

    def _literals(self, nest: Nest) -> int:
        values = tuple(value for _, value in nest.stage.stores)
        if values not in self._literal_counts:
            nodes = {node for value in values for node in walk(value, _lane_wise_operands)}
            self._literal_counts[values] = sum(isinstance(node, Const) for node in nodes)
        return self._literal_counts[values]

    def _step(self, nest: Nest, rows: int, vectors: int) -> float:
        """One step of a reduction on one register tile: bound by arithmetic, loads or latency, plus spills."""
        cells, registers, root = rows * vectors, self.target.instructions.registers, nest.stage.root
        if nest.roles.family is not Family.CONTRACTION:
            each = self._expression(root.value, nest.roles.lane, root) + _OPERATION
            return max(cells * each, _LATENCY) + max(0, 2 * cells - registers)
        # Beside the accumulators a tile holds one broadcast, and the loaded vectors if several rows use them.
        spilled = max(0, cells + min(vectors, rows) + 1 - registers)
        spilled += max(0, cells + vectors + 1 - registers) * (rows > 1)
        stalls = (2 * rows + vectors) * _LOAD_STALL  # a broadcast also takes a turn in a vector unit
        cycles = max(cells * _OPERATION, (rows + vectors) * _LOAD, _LATENCY) + stalls + _SPILL * spilled
        return cycles * self._thrashing(nest, rows)

    def _thrashing(self, nest: Nest, rows: int) -> float:
        """The slowdown where rows lie a multiple of a page apart, and so compete for one set of the L1 cache."""
        root, row, contraction = nest.stage.root, nest.roles.row, nest.roles.contraction
        steps = [stride(read, row, root) for read in reads(contraction.left)] if contraction and row else []
        if not steps or not steps[-1]:
            return 1.0
        sets = _PAGE // math.gcd(_PAGE, steps[-1] * root.target.dtype.itemsize)
        fullness = math.ceil(rows / sets) / (self.target.caches[0] // _PAGE)
        return _THRASHING if fullness > 1 else 1 + _CROWDED_SET * max(0.0, fullness - 0.5)

    def _traffic(self, nest: Nest, extents: dict[Var, int], box: dict[Var, int], tiles: int) -> float:
        """Waiting for a stage's own temporaries and streams. `box` has each index's steps within a tile."""
        lane, outputs = nest.roles.lane, self.schedules.workload.comprehension.outputs
        written = sum(_bytes(element, box) for element, _ in nest.stage.stores)
        is_reread = any(element.tensor not in outputs for element, _ in nest.stage.stores)
        cycles = self._transfer(2 * written * tiles, 2 * written) if is_reread else 0.0
        if nest.roles.contraction is None and lane and box[lane] < extents[lane]:
            # Short runs defeat the hardware's prefetcher.
            cycles += _LOOP_ENTRY * math.prod(extents.values()) / box[lane]
        return cycles

    def _operand_traffic(
        self, nest: Nest, tiling: Tiling, extents: dict[Var, int], box: dict[Var, int], counts: list[int]
    ) -> float:
        """Waiting for a contraction's operands. `counts` has the tiles along each axis."""
        lane, row, contraction = nest.roles.lane, nest.roles.row, nest.roles.contraction
        if contraction is None or lane is None:
            return 0.0
        tiles = math.prod(counts)

        def fetches(operand: Expr) -> int:
            """How often some tile starts on a part of the operand that the last tile did not use."""
            reuse = math.prod(counts[axis] for axis in axes_that_reuse(operand, nest, tiling))
            return max(tiles // reuse, min(tiling.tasks, self.threads))

        left, right = _bytes(contraction.left, box), _bytes(contraction.right, box)
        panels = math.ceil(box[lane] / nest.width)
        panel = right / max(1, panels)
        row_tiles = math.ceil(box[row] / nest.rows) if row else 1
        cycles = self._transfer(tiles * right * row_tiles, 2 * panel)
        cycles += self._transfer(tiles * left * panels, left + 2 * panel)
        cycles += self._transfer(fetches(contraction.left) * left, _bytes(contraction.left, extents))
        if nest.roles.packable:
            whole, stays = _bytes(contraction.right, extents), right <= self.target.caches[1] / 2
            again = max(0, (fetches(contraction.right) if stays else tiles) * right - whole)
            waiting = whole / (_BYTES_PER_CYCLE[2] * math.pow(nest.strands, _STRANDS)) + again / _BYTES_PER_CYCLE[1]
            if nest.prefetch:  # which hides nothing behind a few rows' arithmetic
                waiting = (
                    waiting * (_EXPOSED if (box[row] if row else 1) > _IDLE_ROWS else 1)
                    + _PREFETCH_PER_BYTE * tiles * right
                )
            return cycles + waiting
        if nest.stages_right:
            vectors = max(fetches(contraction.right), tiling.tasks) * right / (nest.vector.itemsize * nest.lanes)
            reading = self._expression(contraction.right, lane, nest.stage.root)
            together = quad_of(nest.vector) if is_transposing(contraction.right, nest.stage.root) else 1
            copying = vectors * (reading / together + 1)
            return cycles + copying + self._transfer(tiles * right, right)
        # Rows of an operand that is read in place fall into few cache sets.
        return cycles + self._transfer(tiles * right * row_tiles, _CONFLICTS * panel)

    def _transfer(self, total: float, working_set: float) -> float:
        """The exposed cycles of reading `total` bytes from the cache that holds the working set."""
        level = sum(working_set > capacity for capacity in self.target.caches)
        return _EXPOSED * total / _BYTES_PER_CYCLE[level - 1] if level else 0.0

    def _expression(self, value: Expr, lane: Var | None, root: Statement) -> float:
        if (value, lane) not in self._cycles:
            cycles = 0.0
            for node in walk(value, _lane_wise_operands):
                if isinstance(node, Read):
                    is_gathered = lane is not None and stride(node, lane, root) not in (0, 1)
                    cycles += lanes_of(root.target.dtype, self.target.lanes) if is_gathered else _OPERATION
                elif isinstance(node, Call) and not is_call(node, "together", "select"):
                    cycles += _SLOW_OPERATIONS.get(node.op, _OPERATION)
            self._cycles[value, lane] = cycles
        return self._cycles[value, lane]


def peaks(target: Target, threads: int) -> Peaks:
    cycles, (_, cache, memory) = threads / _SECONDS_PER_CYCLE, _BYTES_PER_CYCLE
    basis = f"a core at {1e-9 / _SECONDS_PER_CYCLE:.3g} GHz for each thread, with {target.lanes} floats in a vector"
    flops = 2 * target.lanes / _OPERATION
    return Peaks({"float32": flops * cycles}, {"L3 cache": cache * cycles, "memory": memory * cycles}, basis)


def _lane_wise_operands(node: Expr) -> list[Expr]:
    """Subscripts and guards cost a vector unit nothing."""
    return [] if isinstance(node, Read) else [x for x in node.operands if x.depends_on_data or x.dtype.is_float]


def _blocks(extent: int, size: int) -> Iterator[tuple[int, int]]:
    """How many blocks there are of each size."""
    yield extent // size, size
    if extent % size:
        yield 1, extent % size


def _bytes(operand: Expr, extents: dict[Var, int]) -> int:
    return operand.dtype.itemsize * math.prod(extents.get(variable, 1) for variable in operand.variables)
