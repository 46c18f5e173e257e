"""Operators that only move data. They are index arithmetic, which fusion folds into their readers."""

from collections.abc import Sequence
from itertools import accumulate

from tc_onnx.lang.algebra import Simplifier, product, ravel, unravel
from tc_onnx.lang.conditions import TRUE, guarded
from tc_onnx.lang.ir import Expr, call, const, index, select
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast, from_the_end, replaced, scalar

_MOST_PARTS = 32  # of a Concat, each of which is a branch in the kernel
_FIRST_OPSET_WITH_A_CERTAIN_DROPOUT_MASK = 12


def _reshape(op: Operator) -> None:
    op.settled_by_output("allowzero", "axes", "axis")
    x, y = op.input(), op.output()
    old, new = ([axis for axis, extent in enumerate(t.shape) if extent is not index(1)] for t in (x, y))

    def value(at: Point) -> Expr:
        inner = _regrouped([at[a] for a in new], [y.shape[a] for a in new], [x.shape[a] for a in old])
        return x(*replaced([index(0)] * len(x.shape), old, inner))

    op.result(value)


def _regrouped(at: Point, new: Sequence[Expr], old: Sequence[Expr]) -> list[Expr]:
    """Subscripts in the old shape. Both are cut wherever they agree, so open sizes cause no needless division."""
    for n in range(1, len(new)):
        for o in range(1, len(old)):
            if product(new[:n]) is product(old[:o]) or product(new[n:]) is product(old[o:]):
                return _regrouped(at[:n], new[:n], old[:o]) + _regrouped(at[n:], new[n:], old[o:])
    return unravel(ravel(at, new), old)


def _dropout(op: Operator) -> None:
    if op.has_input(2) and op.constant(2).item():
        raise Refused("it is random in training mode")
    op.ignore("ratio", "seed")
    op.result(lambda at: op.input()(*at))
    if op.has_output(1) and op.opset >= _FIRST_OPSET_WITH_A_CERTAIN_DROPOUT_MASK:
        op.result(lambda _: TRUE, 1)
    else:
        op.dispensable.update(op.node.outputs[1:])


def _transpose(op: Operator) -> None:
    x = op.input()
    order = op.attribute("perm", range(len(x.shape))[::-1])
    op.result(lambda at: x(*replaced(at, order, at)))


def _depth_to_space(op: Operator) -> None:
    x, block, channels = op.input(), index(op.attribute("blocksize")), op.output().shape[1]

    def value(at: Point) -> Expr:
        batch, channel, row, column = at
        digits, bases = [row % block, column % block, channel], [block, block, channels]
        order = _digit_order(op)
        return x(batch, ravel([digits[d] for d in order], [bases[d] for d in order]), row // block, column // block)

    op.result(value)


def _space_to_depth(op: Operator) -> None:
    x, block, order = op.input(), index(op.attribute("blocksize")), _digit_order(op)
    bases = [block, block, x.shape[1]]

    def value(at: Point) -> Expr:
        batch, depth, row, column = at
        down, across, channel = replaced(bases, order, unravel(depth, [bases[d] for d in order]))
        return x(batch, channel, row * block + down, column * block + across)

    op.result(value)


def _digit_order(op: Operator) -> list[int]:
    """How a block's row, its column and the channel make up the depth."""
    return [2, 0, 1] if op.attribute("mode") == "CRD" else [0, 1, 2]


def _expand(op: Operator) -> None:
    op.result(lambda at: broadcast(op.input(), at))


def _tile(op: Operator) -> None:
    x, y = op.input(), op.output()
    op.result(lambda at: x(*(i if old is new else i % old for i, old, new in zip(at, x.shape, y.shape, strict=True))))


def _slice(op: Operator) -> None:
    x, starts = op.input(), op.expressions("starts")
    op.settled_by_output("ends")
    axes = [axis % len(x.shape) for axis in op.numbers("axes") or range(len(starts))]
    steps = op.numbers("steps") or [1] * len(starts)

    def subscript(at: Point, axis: int, start: Expr, step: int) -> Expr:
        first = call("max", Simplifier()(from_the_end(start, x.shape[axis])), 0)
        # Going forwards, a start past the end leaves nothing to read.
        return at[axis] * step + (first if step > 0 else call("min", first, x.shape[axis] - 1))

    op.result(
        lambda at: x(*replaced(at, axes, [subscript(at, *each) for each in zip(axes, starts, steps, strict=True)]))
    )


def _split(op: Operator) -> None:
    op.settled_by_output("split", "num_outputs")
    x = op.input()
    axis = op.axis(len(x.shape))

    def part(position: int, start: Expr) -> Expr:
        op.result(lambda at: x(*replaced(at, [axis], [at[axis] + start])), position)
        return start + op.output(position).shape[axis]

    start = index(0)
    for position in range(len(op.node.proto.output)):
        start = part(position, start)


def _concat(op: Operator) -> None:
    axis = op.axis(len(op.output().shape))
    parts = [part for part in op.inputs if index(0) not in part.shape] or op.inputs[:1]
    if len(parts) > _MOST_PARTS:
        raise Refused(f"it joins more than {_MOST_PARTS} tensors")
    starts = list(map(Simplifier(), accumulate((part.shape[axis] for part in parts), initial=index(0))))

    def value(at: Point, first: int = 0) -> Expr:
        element = parts[first](*replaced(at, [axis], [at[axis] - starts[first]]))
        return (
            element if first == len(parts) - 1 else select(at[axis] < starts[first + 1], element, value(at, first + 1))
        )

    op.result(value)


def _pad(op: Operator) -> None:
    x, mode, pads = op.input(), op.attribute("mode"), op.expressions("pads")
    axes = [axis % len(x.shape) for axis in op.numbers("axes") or range(len(x.shape))]
    filler = scalar(op.input(2)) if op.has_input(2) else const(op.attribute("value", 0), x.dtype)
    ends = zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True)
    before = {axis: start for axis, start, end in ends if not start is end is index(0)}
    if mode != "constant" and any(Simplifier().bounds(pad)[0] < 0 for pad in pads):
        raise Refused(f"it may crop in the padding mode '{mode}'")

    def value(at: Point) -> Expr:
        inner = {axis: at[axis] - pad for axis, pad in before.items()}
        if mode != "constant":
            return x(*replaced(at, [*inner], [_folded_inside(mode, i, x.shape[axis]) for axis, i in inner.items()]))
        inside = [call("and", i >= 0, i < x.shape[axis]) for axis, i in reversed(inner.items())]
        return guarded(inside, x(*replaced(at, [*inner], [*inner.values()])), filler)

    op.result(value)


def _folded_inside(mode: str, position: Expr, extent: Expr) -> Expr:
    """The element that a position in the padding repeats."""
    last = extent - 1
    match mode:
        case "edge":
            return call("max", call("min", position, last), 0)
        case "wrap":
            return position % extent
        case "reflect":
            phase = position % call("max", 2 * last, 1)
            return call("min", phase, 2 * last - phase)
    raise Refused(f"the padding mode '{mode}' is not supported")


def _trilu(op: Operator) -> None:
    x, comparison = op.input(), "ge" if op.attribute("upper") else "le"
    diagonal = scalar(op.input(1)) if op.has_input(1) else index(0)
    op.result(lambda at: select(call(comparison, at[-1] - at[-2], diagonal), x(*at), const(0, x.dtype)))


PATTERNS: dict[str, Pattern] = {
    "Concat": _concat,
    "DepthToSpace": _depth_to_space,
    "Dropout": _dropout,
    "Expand": _expand,
    "Pad": _pad,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Tile": _tile,
    "Transpose": _transpose,
    "Trilu": _trilu,
} | dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), _reshape)
