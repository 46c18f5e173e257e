"""Vectors whose lanes lie apart in memory are read four at a time, if those lie side by side, and then transposed."""

from collections.abc import Sequence

from tc_onnx.kernels.cpu.vectorise import lane_of
from tc_onnx.kernels.loops import QUAD, Load, QuadLoad
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.dtypes import FLOAT, INT32
from tc_onnx.lang.faults import always_evaluated
from tc_onnx.lang.ir import Call, Expr, Var, const, index
from tc_onnx.lang.traverse import substitute, walk


def transposed(values: Sequence[Expr], lane: Var, lanes: int, simplify: Simplifier) -> dict[Expr, Expr]:
    """For each load in the values that has such neighbours, the same as a lane of a vector. All lanes must be real."""
    nodes = (node for value in values for node in walk(value, _above_loads))
    loads = [x for x in nodes if type(x) is Load and x.dtype == FLOAT and not any(map(_is_checked, walk(x.offset)))]
    apart = {load: stride for load in loads if (stride := simplify.linear(load.offset).stride(lane) or 0) >= QUAD}
    found: dict[Expr, Expr] = {}
    for first, stride in apart.items():
        neighbours = [first.at(simplify(first.offset + step), FLOAT) for step in range(QUAD)]
        if all(load in apart and load not in found for load in neighbours):
            starts = (simplify(substitute(first.offset, {lane: index(n)})) for n in range(QUAD))
            rows = [QuadLoad(first.buffer, start, FLOAT.with_lanes(lanes), QUAD * stride) for start in starts]
            found |= {load: lane_of(column, lane) for load, column in zip(neighbours, _columns(*rows), strict=True)}
    return found


def _columns(a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    """Transposes each square of four lanes by four vectors, in shuffles that every instruction set has."""
    pairs = [[_shuffle(x, y, (n, n + QUAD, n + 1, n + 1 + QUAD)) for x, y in ((a, b), (c, d))] for n in (0, 2)]
    return [_shuffle(x, y, (n, n + 1, n + QUAD, n + 1 + QUAD)) for x, y in pairs for n in (0, 2)]


def _shuffle(x: Expr, y: Expr, picks: Sequence[int]) -> Expr:
    """The same in each four lanes. Picks count through those of `x`, and then those of `y`."""
    lanes = x.dtype.lanes
    numbers = (at + n // QUAD * lanes + n % QUAD for at in range(0, lanes, QUAD) for n in picks)
    return Call("shuffle", (x, y, *(const(number, INT32) for number in numbers)), x.dtype)


def _above_loads(node: Expr) -> tuple[Expr, ...]:
    return () if isinstance(node, Load) else always_evaluated(node)


def _is_checked(node: Expr) -> bool:
    return isinstance(node, Load) or is_call(node, "checked")
