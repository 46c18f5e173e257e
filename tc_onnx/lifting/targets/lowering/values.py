"""An expression's values at all points of a grid."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tc_onnx.lang.conditions import conjuncts
from tc_onnx.lang.dtypes import BOOL, INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Read, Var, call, index
from tc_onnx.lang.traverse import substitute
from tc_onnx.lifting.targets.arrays import Array, Reduce, Span, applied, iota, mapped, when
from tc_onnx.lifting.targets.lowering.choices import chosen
from tc_onnx.lifting.targets.lowering.conditions import band_of
from tc_onnx.lifting.targets.lowering.grid import FALSE, TRUE, Grid, Labelled
from tc_onnx.lifting.targets.lowering.reads import read


class Values:
    """In an arm of a choice between arrays they count only where a mask holds, so only there may a read be at fault."""

    def __init__(self, grid: Grid, arm: tuple[Values, Expr] | None = None) -> None:
        self.grid, self.is_masked = grid, arm is not None
        self._arm = arm  # the values around the choice, and the condition under which this arm is taken
        self._done: dict[Expr, Labelled] = dict(arm[0]._done) if arm else {}

    def __call__(self, expr: Expr) -> Labelled:
        if expr not in self._done:
            self._done[expr] = self._computed(expr)
        return self._done[expr]

    def along(self, expr: Expr, axes: Sequence[Var]) -> Array:
        return self.grid.aligned(self(expr), axes)

    def mask_along(self, axes: Sequence[Var]) -> Array:
        """Whether the mask holds at any point with these indices."""
        mask, own = self._mask()
        self.grid.relied_on.update(self.grid.extents.keys() - {*own, *axes})
        if others := tuple(number for number, axis in enumerate(own) if axis not in axes):
            own = tuple(axis for axis in own if axis in axes)
            mask = Reduce(BOOL, self.grid.shape(own), "max", mask, others)
        return self.grid.aligned(Labelled(mask, own), axes)

    def where(self, condition: Expr) -> Values:
        return Values(self.grid, (self, condition))

    def knows(self, condition: Expr) -> bool:
        """Whether it is spelled out in the mask."""
        return self._arm is not None and (condition in conjuncts(self._arm[1]) or self._arm[0].knows(condition))

    def over(self, extents: Mapping[Var, Expr]) -> Values:
        """For other indices, with no mask."""
        return Values(Grid(self.grid.tensors, self.grid.sizes, extents))

    def given(self, condition: Expr) -> Values:
        """For an arm that is computed only if a condition on the sizes holds."""
        return self._on(replace(self.grid, sizes=self.grid.sizes.assuming(condition, True)), {})

    def within(self, spans: Mapping[Var, Span], expr: Expr) -> tuple[Values, Expr]:
        """For a part of the grid, in which the indices start from 0 again."""
        extents = {**self.grid.extents, **{variable: span.length for variable, span in spans.items()}}
        grid = Grid(self.grid.tensors, self.grid.sizes, extents)
        moved = {variable: span.start + span.step * variable for variable, span in spans.items()}
        return self._on(grid, moved), grid.simplify(substitute(expr, moved))

    def guarded(self, compute: Callable[[], Array], instead: Array) -> Array:
        """What `compute` lowers on this grid, or `instead` at sizes where that may be ill-formed for want of points."""
        grid = self.grid
        if grid.has_values(grid.extents) is FALSE:
            return instead
        array = compute()
        condition = grid.has_values(variable for variable in grid.extents if variable in grid.relied_on)
        return array if condition is TRUE else when(applied(condition), array, instead)

    def _mask(self) -> Labelled:
        assert self._arm
        outside, condition = self._arm
        holds = outside(condition)
        return self.grid.elementwise("and", BOOL, [outside._mask(), holds]) if outside.is_masked else holds

    def _on(self, grid: Grid, moved: Mapping[Var, Expr]) -> Values:
        if not self._arm:
            return Values(grid)
        outside, condition = self._arm
        return outside._on(grid, moved).where(substitute(condition, moved))

    def _computed(self, expr: Expr) -> Labelled:
        grid = self.grid
        match expr:
            case Var() if expr in grid.extents:
                return Labelled(iota(grid.extents[expr]), (expr,))
            case Var() | Const():
                return Labelled(applied(expr), ())
            case Call() if not expr.variables and isinstance(number := grid.sizes(expr), Const):
                return self(number)
            case Read():
                return read(expr, self)
            case Call("select"):
                return chosen(expr, self)
            case Call("checked", (subscript, extent)) if self.is_masked:
                places, axes = self(subscript)
                places = mapped("select", self.mask_along(axes), places, applied(index(0), places.shape))
                return grid.elementwise(expr.op, INDEX, [Labelled(places, axes), self(call("max", extent, 1))])
            case Call("checked", (subscript, _)):
                grid.relied_on.update(grid.extents.keys() - subscript.variables)
        assert isinstance(expr, Call)
        return band_of(expr, grid) or grid.elementwise(expr.op, expr.dtype, list(map(self, expr.args)))
