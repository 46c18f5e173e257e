"""Which variables a later step may still read."""

from collections.abc import Iterable, Sequence

from tc_onnx.lang.ir import Expr, Tensor
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.program import Allocate, Branch, Loop, Skip, Step, Store

Live = frozenset[Tensor]


def read_by(expressions: Iterable[Expr]) -> Live:
    return frozenset(read.tensor for expr in expressions for read in reads(expr))


def live_before(block: Sequence[Step], after: Live, at_skip: Live) -> Live:
    """`at_skip` is what is live where a `Skip` in the block leads."""
    live = after
    for step in reversed(block):
        match step:
            case Store(_, target, value):
                live = (live if target.subscripts else live - {target.tensor}) | read_by([*target.subscripts, value])
            case Allocate(_, array, extents):
                live = live - {array} | read_by(extents)
            case Branch(_, condition, then, otherwise):
                live = read_by([condition]) | live_before(then, live, at_skip) | live_before(otherwise, live, at_skip)
            case Loop(_, condition, body, advance):
                advancing = live_before(advance, frozenset(), frozenset())
                live |= read_by([condition]) | live_before(body, advancing, advancing)
            case Skip():
                live = at_skip
    return live
