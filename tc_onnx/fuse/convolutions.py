"""Finds the products whose data slides under their weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tc_onnx.fuse.program import Program, new_indices
from tc_onnx.fuse.weighting import Weighting, as_weighting
from tc_onnx.kernels.structure import GuardedRead, as_guarded_read
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import BOOL, FLOAT
from tc_onnx.lang.ir import Const, Expr, Statement, Var, const, number
from tc_onnx.lang.traverse import substitute

SAMPLE = Var("", FLOAT)


@dataclass(frozen=True)
class Window:
    """Data is read at `position`, which is `stride * place + dilation * tap`."""

    place: Var
    tap: Var
    position: Var
    stride: int
    dilation: int

    def span(self, extents: Mapping[Var, Expr]) -> Expr:
        """The positions up to the end of the last window, or of its stride."""
        reach = self.dilation * (number(extents[self.tap]) - 1) + 1
        return Simplifier()(self.stride * extents[self.place] + max(0, reach - self.stride))


@dataclass(frozen=True)
class Convolution:
    weighting: Weighting
    windows: tuple[Window, ...]
    signal: GuardedRead  # in terms of positions; it is 0 wherever there is no data
    activation: Expr = SAMPLE  # what is applied to the signal, as a formula of `SAMPLE`

    def at(self, positions: Sequence[Expr]) -> Expr:
        sample = substitute(self.signal.value, dict(zip((w.position for w in self.windows), positions, strict=True)))
        return substitute(self.activation, {SAMPLE: sample})

    @property
    def depth(self) -> list[Var]:
        """The reduced indices that are not taps."""
        taps = {window.tap for window in self.windows}
        return [variable for variable, _ in self.weighting.statement.reduced if variable not in taps]


def as_convolution(program: Program, statement: Statement) -> Convolution | None:
    weighting = as_weighting(program, statement)
    data = as_guarded_read(weighting.data) if weighting else None
    if weighting is None or data is None or data.filler.value != 0:
        return None
    if any(part.depends_on_data for part in (*data.conditions, *data.read.subscripts, *weighting.weights.subscripts)):
        return None
    positions, simplify = iter(new_indices(statement, len(data.read.subscripts))), Simplifier()
    windows = [w for s in data.read.subscripts if (w := _window(weighting, s, next(positions)))]
    values: dict[Var, Expr] = {}
    for window in windows:
        if window.dilation == 1:
            values[window.tap] = window.position - window.stride * window.place
        else:
            values[window.place] = window.position - window.dilation * window.tap
    signal = as_guarded_read(simplify(substitute(data.value, values)))
    sliding = [variable for window in windows for variable in (window.place, window.tap)]
    if not windows or signal is None or len(set(sliding)) < len(sliding) or signal.value.variables & set(sliding):
        return None
    # Guards that hold for all windows are gone, but other positions may be asked for.
    inside = [
        simplify(holds)
        for subscript, extent in zip(signal.read.subscripts, signal.read.tensor.shape, strict=True)
        for holds in (subscript >= 0, subscript < extent)
        if any(window.position in subscript.variables for window in windows)
    ]
    conditions = [holds for holds in dict.fromkeys([*signal.conditions, *inside]) if holds is not const(True, BOOL)]
    # What lies beyond the last window may be data that a slice has cut off.
    for window in windows:
        span = window.span(statement.extents)
        beyond = (simplify(substitute(holds, {window.position: span + window.position})) for holds in conditions)
        conditions += [simplify(window.position < span)] * (const(False, BOOL) not in beyond)
    return Convolution(weighting, tuple(windows), replace(signal, conditions=tuple(conditions)))


def _window(weighting: Weighting, subscript: Expr, position: Var) -> Window | None:
    statement, linear = weighting.statement, Simplifier().linear(subscript)
    places = [v for v in statement.indices if v in subscript.variables]
    taps = [v for v, extent in statement.reduced if v in subscript.variables and isinstance(extent, Const)]
    match places, taps:
        case [place], [tap] if place not in weighting.weights.variables:
            step, dilation = linear.stride(place) or 0, linear.stride(tap) or 0
            return Window(place, tap, position, step, dilation) if min(step, dilation) == 1 else None
    return None
