"""Gives the convolutions that need it a padded copy of their data to read."""

from tc_onnx.fuse.convolutions import Convolution, as_convolution
from tc_onnx.fuse.program import Program
from tc_onnx.kernels.structure import stride
from tc_onnx.lang.ir import Read, Var
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import substitute

_LONG_RUN = 16  # neighbouring values under one guard, which repay evaluating it


def pad_ahead(program: Program) -> None:
    """`Y(y, n) +=! (y + r >= 1 ? X(c, y + r - 1) : 0) * W(n, c, r)` becomes a copy `P(c, p)` and a plain product.

    Where the channels lie side by side and are many, one guard serves them all, and no copy is needed.
    """
    for statement in list(program.statements.values()):
        if (convolution := as_convolution(program, statement)) and _needs_a_copy(program, convolution):
            _pad(program, convolution)
    program.sort()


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
    extents = plain | {window.position: window.span(statement.extents) for window in convolution.windows}
    ordered = {variable: extents[variable] for variable in sorted(extents, key=lambda variable: variable is channel)}
    padded = program.add(ordered, signal.value, statement.origins)
    slid = {w.position: w.stride * w.place + w.dilation * w.tap for w in convolution.windows}
    program.set(with_value(statement, substitute(padded, slid) * convolution.weighting.weights))
