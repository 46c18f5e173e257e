"""Operators that only move data. They are index arithmetic, which fusion folds into their readers."""

from itertools import accumulate

from tc_onnx.lang.algebra import ravel, unravel
from tc_onnx.lang.ir import Expr, call, const, index, select
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast, replaced, scalar

_MOST_PARTS = 32  # of a Concat, each of which is a branch in the kernel


def _reshape(op: Operator) -> None:
    op.settled_by_output("allowzero", "axes", "axis")
    x, y = op.input(), op.output()
    op.result(lambda at: x(*unravel(ravel(at, y.shape), x.shape)))


def _transpose(op: Operator) -> None:
    x = op.input()
    order = op.attribute("perm", range(len(x.shape))[::-1])
    op.result(lambda at: x(*replaced(at, order, at)))


def _expand(op: Operator) -> None:
    op.result(lambda at: broadcast(op.input(), at))


def _tile(op: Operator) -> None:
    x = op.input()
    op.result(lambda at: x(*(i % extent for i, extent in zip(at, x.shape, strict=True))))


def _slice(op: Operator) -> None:
    x, starts = op.input(), op.integers("starts") or []
    op.settled_by_output("ends")
    axes = [axis % len(x.shape) for axis in op.integers("axes") or range(len(starts))]
    steps = op.integers("steps") or [1] * len(starts)

    def subscript(at: Point, axis: int, start: int, step: int) -> Expr:
        size = x.sizes[axis]
        return at[axis] * step + min(max(start + size if start < 0 else start, 0), size - 1)

    op.result(
        lambda at: x(*replaced(at, axes, [subscript(at, *each) for each in zip(axes, starts, steps, strict=True)]))
    )


def _split(op: Operator) -> None:
    op.settled_by_output("split", "num_outputs")
    x = op.input()
    axis = op.axis(len(x.shape))

    def part(position: int, start: int) -> int:
        op.result(lambda at: x(*replaced(at, [axis], [at[axis] + start])), position)
        return start + op.output(position).sizes[axis]

    start = 0
    for position in range(len(op.node.proto.output)):
        start = part(position, start)


def _concat(op: Operator) -> None:
    parts, axis = op.inputs, op.axis(len(op.output().shape))
    if len(parts) > _MOST_PARTS:
        raise Refused(f"it joins more than {_MOST_PARTS} tensors")
    starts = [0, *accumulate(part.sizes[axis] for part in parts)]

    def value(at: Point, first: int = 0) -> Expr:
        element = parts[first](*replaced(at, [axis], [at[axis] - starts[first]]))
        return (
            element if first == len(parts) - 1 else select(at[axis] < starts[first + 1], element, value(at, first + 1))
        )

    op.result(value)


def _pad(op: Operator) -> None:
    x, mode, pads = op.input(), op.attribute("mode"), op.integers("pads") or []
    if mode != "constant":
        raise Refused(f"the padding mode '{mode}' is not supported")
    axes = [axis % len(x.shape) for axis in op.integers("axes") or range(len(x.shape))]
    filler = scalar(op.input(2)) if op.has_input(2) else const(op.attribute("value", 0), x.dtype)

    def value(at: Point) -> Expr:
        inner = replaced(at, axes, [at[axis] - before for axis, before in zip(axes, pads, strict=False)])
        result: Expr = x(*inner)
        for axis in axes:
            result = select(call("and", inner[axis] >= 0, inner[axis] < x.shape[axis]), result, filler)
        return result

    op.result(value)


def _gather(op: Operator) -> None:
    table, indices = op.inputs
    axis, rank = op.axis(len(table.shape)), len(indices.shape)

    def value(at: Point) -> Expr:
        chosen, extent = index(indices(*at[axis : axis + rank])), table.shape[axis]
        row = call("checked", select(chosen < 0, chosen + extent, chosen), extent)
        return table(*at[:axis], row, *at[axis + rank :])

    op.result(value)


PATTERNS: dict[str, Pattern] = {
    "Concat": _concat,
    "Expand": _expand,
    "Gather": _gather,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Tile": _tile,
    "Transpose": _transpose,
} | dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), _reshape)
