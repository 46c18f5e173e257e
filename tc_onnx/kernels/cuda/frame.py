"""What a kernel's structure decides, whatever the schedule: the part that each index plays.

A block takes one point of the **batch**, and a tile of the **rows**. Those are shared axes. A stage's **columns** are
its other indices, which a block runs through alone; where no stage has any, some shared axes may be columns instead,
and a block takes a tile of them. A stage's **depth** is what it reduces.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

from tc_onnx.kernels.cuda.dimensions import FAR, Dimension, gap, longest_run, stride
from tc_onnx.kernels.cuda.recompute import without_cheap_temporaries
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.kernels.demand import footprint
from tc_onnx.kernels.structure import Stage, as_contraction, stages
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import BFLOAT16, HALF, DType
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var, cast, index, widen
from tc_onnx.lang.traverse import reads

_FEWEST_PLACES = 512  # for each channel; with fewer, too much of its last tile would be empty


@dataclass(frozen=True, eq=False)
class Factor:
    """One side of a contraction."""

    value: Expr  # before it is widened
    side: Dimension  # the rows or the columns
    is_staged: bool  # in shared memory, unless it is made of temporaries, which are at hand already
    lies_along_depth: bool
    run: int  # the elements that one access can fetch


@dataclass(frozen=True, eq=False)
class Roles:
    stage: Stage
    batch: Dimension
    rows: Dimension
    columns: Dimension
    depth: Dimension
    factors: tuple[Factor, ...]  # that of the rows and that of the columns, if tiles of both can be multiplied

    @property
    def across(self) -> Dimension:
        """What the threads that share a row divide between them."""
        return self.columns or self.depth

    @cached_property
    def reads(self) -> list[Read]:
        root = self.stage.root
        values = [root.value] * bool(root.reduction) + [value for _, value in self.stage.stores]
        return list(dict.fromkeys(read for value in values for read in reads(value) if read.tensor is not root.target))


class Frame:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._stages = [stage for stage in stages(without_cheap_temporaries(workload.comprehension)) if stage.stores]
        self._inputs = set(workload.comprehension.inputs)
        self.has_own_columns = any(len(stage.axes) < len(stage.root.indices) for stage in self._stages)
        self._rows, self._columns = self._divide_axes()
        self.roles = [self._roles(stage) for stage in self._stages]
        self.multiplies = any(roles.factors for roles in self.roles)
        along_rows = [(roles, roles.rows) for roles in self.roles]
        across = [(roles, roles.across) for roles in self.roles]
        # Neighbouring threads should touch neighbouring elements.
        self.rows_are_fast = not self.multiplies and self._gap(along_rows) <= self._gap(across)
        self.row_run, self.column_run = self._run(along_rows), self._run(across)

    @cached_property
    def temporaries(self) -> dict[Tensor, tuple[int, Read]]:
        """Each tensor that a later stage reads, with the stage that writes it and the element that it writes."""
        wanted = {read.tensor for roles in self.roles for read in roles.reads}
        return {
            element.tensor: (number, element)
            for number, stage in enumerate(self._stages)
            for element, _ in stage.stores
            if element.tensor in wanted
        }

    def traffic(self, roles: Roles) -> list[Read]:
        """The elements of inputs that a stage reads, and of outputs that it writes."""
        outputs = self.workload.comprehension.outputs
        written = [element for element, _ in roles.stage.stores if element.tensor in outputs]
        return [read for read in roles.reads if read.tensor in self._inputs] + written

    def _divide_axes(self) -> tuple[list[int], list[int]]:
        """The shared axes that are rows, and those that are columns. The others are the batch."""
        axes = list(range(len(self._stages[0].axes)))
        if self.has_own_columns:
            batch = {a for stage in self._stages for a in self._axes_of_weights(stage)}
            return [a for a in axes if a not in batch] or axes, []
        for stage in self._stages:
            if (contraction := as_contraction(stage.root)) and contraction.rows and contraction.columns:
                return [*map(stage.axes.index, contraction.rows)], [*map(stage.axes.index, contraction.columns)]
        if channels := self._channel_axes():
            return [a for a in axes if a not in channels], []
        columns = self._transposed_axes()
        return [a for a in axes if a not in columns], columns

    def _axes_of_weights(self, stage: Stage) -> Iterator[int]:
        """The shared axes that a contraction's columns depend on."""
        own = set(stage.root.indices) - set(stage.axes)
        for left, right in permutations(stage.root.value.operands) if as_contraction(stage.root) else ():
            if own and own.isdisjoint(left.variables) and self._reads_only_inputs(right):
                yield from (axis for axis, variable in enumerate(stage.axes) if variable in right.variables)

    def _channel_axes(self) -> list[int]:
        """For the like of a depthwise convolution, the axes of its weights. In the batch, a thread loads them once."""
        stage, *others = self._stages
        if others or not (contraction := as_contraction(stage.root)) or stage.axes[-1] in contraction.batch:
            return []
        places = Dimension.of(contraction.columns, stage.root.extents)
        fills_tiles = self.workload.estimate(places.extent) >= _FEWEST_PLACES
        return [*map(stage.axes.index, contraction.batch)] if fills_tiles else []

    def _transposed_axes(self) -> list[int]:
        """For a map, an axis along which a large input lies although the output does not."""
        stage, *others = self._stages
        if others or stage.root.reduction or len(stage.axes) < 2:
            return []
        for read in (read for _, value in stage.stores for read in reads(value)):
            if read.variables.issuperset(stage.axes):
                gaps = [gap(read, variable, stage.root.extents) for variable in stage.axes]
                if gaps[-1] >= 2 * min(gaps):
                    return [gaps.index(min(gaps))]
        return []

    def _roles(self, stage: Stage) -> Roles:
        root, extents = stage.root, stage.root.extents
        rows = Dimension.of((stage.axes[axis] for axis in self._rows), extents)
        own = [variable for variable in root.indices if variable not in stage.axes]
        columns = Dimension.of(own or (stage.axes[axis] for axis in self._columns), extents)
        batch = Dimension.of((v for v in stage.axes if v not in rows.variables + columns.variables), extents)
        depth = Dimension.of(dict(root.reduced), extents)
        factors: tuple[Factor, ...] = ()
        if (
            all(side and side.extent is not index(0) for side in (rows, columns, depth))
            and root.reduction == "add"
            and is_call(root.value, "mul")
        ):
            for left, right in permutations(root.value.operands):
                if left.variables.isdisjoint(columns.variables) and right.variables.isdisjoint(rows.variables):
                    factors = self._factor(left, rows, depth, extents), self._factor(right, columns, depth, extents)
        return Roles(stage, batch, rows, columns, depth, factors)

    def _factor(self, value: Expr, side: Dimension, depth: Dimension, extents: dict[Var, Expr]) -> Factor:
        value = _narrow_form(value)
        gaps = [
            max((gap(read, along.variables[-1], extents) for read in reads(value)), default=0)
            for along in (depth, side)
        ]
        lies_along_depth = gaps[0] <= gaps[1]
        run = longest_run(value, depth if lies_along_depth else side, extents, WIDEST_ACCESS // value.dtype.itemsize)
        return Factor(value, side, self._reads_only_inputs(value), lies_along_depth, run)

    def _reads_only_inputs(self, value: Expr) -> bool:
        return all(read.tensor in self._inputs for read in reads(value))

    def _main_accesses(self, sides: Sequence[tuple[Roles, Dimension]]) -> Iterator[tuple[Read, Roles, Dimension]]:
        """The accesses that make most of the traffic, apart from those that tiles are copied with."""
        accesses = [
            (footprint(read, roles.stage.root, self.workload), read, roles, side)
            for roles, side in sides
            for read in self.traffic(roles)
            if not (roles.factors and read.variables.intersection(roles.depth.variables))
        ]
        largest = max((size for size, *_ in accesses), default=0)
        return (
            (read, roles, side)
            for size, read, roles, side in accesses
            if 2 * size >= largest and side and side.variables[-1] in read.variables
        )

    def _gap(self, sides: Sequence[tuple[Roles, Dimension]]) -> float:
        gaps = [gap(read, s.variables[-1], roles.stage.root.extents) for read, roles, s in self._main_accesses(sides)]
        return sum(gaps) / len(gaps) if gaps else FAR

    def _run(self, sides: Sequence[tuple[Roles, Dimension]]) -> int:
        """The neighbours that a thread should have along a side, so that each of its accesses is one wide one."""
        runs = [
            longest_run(read, side, roles.stage.root.extents, WIDEST_ACCESS // read.dtype.itemsize)
            for read, roles, side in self._main_accesses(sides)
            if gap(read, side.variables[-1], roles.stage.root.extents) < FAR / 2 + 1 and not _slides(read, side, roles)
        ]
        return min(runs, default=1)


def _slides(read: Read, side: Dimension, roles: Roles) -> bool:
    """Whether neighbours read windows that overlap. These are never aligned, but a run of them shares its loads."""
    along, extents = side.variables[-1], roles.stage.root.extents
    taps = [v for v in roles.depth.variables if v is not along and extents[v] is not index(1)]
    return any(stride(read, v, extents) == 1 for v in taps) and stride(read, along, extents) == 1


def _narrow_form(value: Expr) -> Expr:
    """A narrow value that widens to exactly this one if there is any, and otherwise the value itself."""

    def narrowed(node: Expr, dtype: DType) -> Expr | None:
        match node:
            case Call("cast", (narrow,)) if narrow.dtype == dtype:
                return narrow
            case Const() if node.dtype.is_float and widen(cast(node, dtype)) is node:
                return cast(node, dtype)
            case Call("select", (condition, chosen, otherwise)):
                if (first := narrowed(chosen, dtype)) and (second := narrowed(otherwise, dtype)):
                    return Call("select", (condition, first, second), dtype)
        return None

    return narrowed(value, HALF) or narrowed(value, BFLOAT16) or value
