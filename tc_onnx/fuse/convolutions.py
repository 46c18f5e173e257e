"""Finds the products whose data slides under their weights, and gives those that need it a padded copy to read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tc_onnx.fuse.constants import Weighting, as_weighting
from tc_onnx.fuse.program import Program, new_indices
from tc_onnx.kernels.structure import GuardedRead, as_guarded_read, stride
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension, Const, Expr, Read, Statement, Tensor, Var, const, number
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.transform import value_at, with_value
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute, walk

_LONG_RUN = 16  # neighbouring values under one guard, which repay evaluating it
_SAMPLE = Var("", FLOAT)
_CHEAP = ("add", "sub", "mul", "neg", "abs", "min", "max", "select", *COMPARISONS)
_MOST_NODES = 8  # of an activation that is worked out anew for each window


@dataclass(frozen=True)
class Window:
    """Data is read at `position`, which is `stride * place + dilation * tap`."""

    place: Var
    tap: Var
    position: Var
    stride: int
    dilation: int


@dataclass(frozen=True)
class Convolution:
    weighting: Weighting
    windows: tuple[Window, ...]
    signal: GuardedRead  # in terms of positions; it is 0 wherever there is no data
    activation: Expr = _SAMPLE  # what is applied to the signal, as a formula of `_SAMPLE`

    def at(self, positions: Sequence[Expr]) -> Expr:
        sample = substitute(self.signal.value, dict(zip((w.position for w in self.windows), positions, strict=True)))
        return substitute(self.activation, {_SAMPLE: sample})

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
    conditions = tuple(holds for holds in dict.fromkeys([*signal.conditions, *inside]) if not _is_true(holds))
    return Convolution(weighting, tuple(windows), replace(signal, conditions=conditions))


def through_activation(program: Program, convolution: Convolution) -> Convolution:
    """Reads `X` in place of `max(X, 0)` if `X` is stored anyway, which spares a tensor's way to memory and back."""
    signal = convolution.signal
    source = program.statements.get(signal.read.tensor.name)
    if source is None or source.reduction or len(inner := reads(source.value)) != 1:
        return convolution
    activation = rewrite_reads(source.value, lambda read: _SAMPLE if read.dtype == FLOAT else read)
    nodes = walk(activation)
    if (
        len(program.readers(inner[0].tensor.name)) == 1
        or len(nodes) > _MOST_NODES
        or not all(node is _SAMPLE or isinstance(node, Const) or is_call(node, *_CHEAP) for node in nodes)
        or not _keeps_zero(activation)
    ):
        return convolution
    [read] = reads(value_at(source, signal.read))
    return replace(convolution, signal=replace(signal, read=read), activation=activation)


def _keeps_zero(activation: Expr) -> bool:
    result = Tensor("result", FLOAT, ())
    statement = Statement(result, (), substitute(activation, {_SAMPLE: const(0, FLOAT)}))
    return bool(evaluate(Comprehension("zero", (), (result,), (statement,)), [])[0] == 0)


def pad_ahead(program: Program) -> None:
    """`Y(y, n) +=! (y + r >= 1 ? X(c, y + r - 1) : 0) * W(n, c, r)` becomes a copy `P(c, p)` and a plain product.

    Where the channels lie side by side and are many, one guard serves them all, and no copy is needed.
    """
    for statement in list(program.statements.values()):
        if (convolution := as_convolution(program, statement)) and _needs_a_copy(program, convolution):
            _pad(program, convolution)
    program.sort()


def _window(weighting: Weighting, subscript: Expr, position: Var) -> Window | None:
    statement, linear = weighting.statement, Simplifier().linear(subscript)
    places = [v for v in statement.indices if v in subscript.variables]
    taps = [v for v, extent in statement.reduced if v in subscript.variables and isinstance(extent, Const)]
    match places, taps:
        case [place], [tap] if place not in weighting.weights.variables:
            step, dilation = linear.stride(place) or 0, linear.stride(tap) or 0
            return Window(place, tap, position, step, dilation) if min(step, dilation) == 1 else None
    return None


def _is_true(condition: Expr) -> bool:
    return isinstance(condition, Const) and bool(condition.value)


def _needs_a_copy(program: Program, convolution: Convolution) -> bool:
    weighting, channel = convolution.weighting, _channel(program, convolution)
    if channel is None:
        return not isinstance(weighting.data, Read)
    return stride(convolution.signal.read, channel, weighting.statement) != 1


def _channel(program: Program, convolution: Convolution) -> Var | None:
    """The index, other than a window's, along which the innermost loop should walk the data."""
    statement = convolution.weighting.statement
    lane = statement.indices[-1]
    if lane in convolution.weighting.data.variables & convolution.weighting.weights.variables:
        return lane
    return next((v for v in convolution.depth if program.scale.value(statement.extents[v]) >= _LONG_RUN), None)


def _pad(program: Program, convolution: Convolution) -> None:
    statement, signal, channel = convolution.weighting.statement, convolution.signal, _channel(program, convolution)
    plain = {v: extent for v, extent in statement.extents.items() if v in signal.value.variables}
    extents = plain | {window.position: _span(window, statement.extents) for window in convolution.windows}
    ordered = {variable: extents[variable] for variable in sorted(extents, key=lambda variable: variable is channel)}
    padded = program.add(ordered, signal.value, statement.origins)
    slid = {w.position: w.stride * w.place + w.dilation * w.tap for w in convolution.windows}
    program.set(with_value(statement, substitute(padded, slid) * convolution.weighting.weights))


def _span(window: Window, extents: Mapping[Var, Expr]) -> Expr:
    reach = window.dilation * (number(extents[window.tap]) - 1) + 1
    return Simplifier()(window.stride * extents[window.place] + max(0, reach - window.stride))
