"""Vectors whose lanes lie apart in memory are read a quad at a time, if those lie side by side, and then transposed.

A quad is 16 bytes: four floats, or two doubles.
"""

from collections.abc import Sequence

from tc_onnx.kernels.cpu.vector_types import quad_of
from tc_onnx.kernels.cpu.vectorise import lane_of
from tc_onnx.kernels.loops import Load, QuadLoad
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.dtypes import INT32, DType
from tc_onnx.lang.faults import always_evaluated
from tc_onnx.lang.ir import Call, Expr, Var, const, index
from tc_onnx.lang.traverse import substitute, walk


def transposed(values: Sequence[Expr], lane: Var, vector: DType, simplify: Simplifier) -> dict[Expr, Expr]:
    """For each load in the values that has such neighbours, the same as a lane of a vector. All lanes must be real."""
    dtype, quad = vector.with_lanes(1), quad_of(vector)
    nodes = (node for value in values for node in walk(value, _above_loads))
    loads = [x for x in nodes if type(x) is Load and x.dtype == dtype and not any(map(_is_checked, walk(x.offset)))]
    apart = {load: stride for load in loads if (stride := simplify.linear(load.offset).stride(lane) or 0) >= quad}
    found: dict[Expr, Expr] = {}
    for first, stride in apart.items():
        neighbours = [first.at(simplify(first.offset + step), dtype) for step in range(quad)]
        if all(load in apart and load not in found for load in neighbours):
            starts = (simplify(substitute(first.offset, {lane: index(n)})) for n in range(quad))
            rows = [QuadLoad(first.buffer, start, vector, quad * stride) for start in starts]
            found |= {load: lane_of(column, lane) for load, column in zip(neighbours, _columns(rows), strict=True)}
    return found


def _columns(rows: Sequence[Expr], run: int = 1) -> Sequence[Expr]:
    """Transposes each square of a quad by as many vectors, in shuffles that every instruction set has."""
    if len(rows) == 1:
        return rows
    pairs = list(zip(rows[::2], rows[1::2], strict=True))
    halves = ([_interleaved(x, y, start, run) for x, y in pairs] for start in (0, quad_of(rows[0].dtype) // 2))
    return [column for half in halves for column in _columns(half, 2 * run)]


def _interleaved(x: Expr, y: Expr, start: int, run: int) -> Expr:
    """In each quad, runs of lanes from `start` on, of `x` and of `y` in turn."""
    lanes, quad = x.dtype.lanes, quad_of(x.dtype)
    picks = [start + n // (2 * run) * run + n % run + n // run % 2 * lanes for n in range(quad)]
    numbers = (at + pick for at in range(0, lanes, quad) for pick in picks)
    return Call("shuffle", (x, y, *(const(number, INT32) for number in numbers)), x.dtype)


def _above_loads(node: Expr) -> tuple[Expr, ...]:
    return () if isinstance(node, Load) else always_evaluated(node)


def _is_checked(node: Expr) -> bool:
    return isinstance(node, Load) or is_call(node, "checked")
