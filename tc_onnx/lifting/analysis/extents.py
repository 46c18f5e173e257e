"""What the subscripts say of sizes: the extents that the source leaves out, and the sizes at which it stays inside."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Read, Tensor, Var, call, index, select
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.analysis.writes import Write
from tc_onnx.lifting.guards import rewritten
from tc_onnx.lifting.integers import indices_in, is_affine, negation, simplified, stem
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.program import Refusal

_LARGE = 8  # a size at which the loops do what they were written for
_SMALLEST_OF_USE = 2

_Fault = tuple[int, str, Points]  # a line, what goes wrong there, and where


def at_least(least: int, extents: Iterable[Expr]) -> Points:
    """Holds each size in those expressions to it, and each product or quotient of sizes to its sign."""
    parts = dict.fromkeys(node for extent in extents for node in walk(extent) if not indices_in(node))
    sizes = [node for node in parts if isinstance(node, Var)]
    others = [node for node in parts if is_call(node, "mul", "div", "mod") and node.dtype == INDEX and is_affine(node)]
    signs = (node >= 0 for node in others if Simplifier().bounds(node)[0] >= 0)
    return Points.where(*(size >= least for size in sizes), *signs)


def counted_from_the_start(write: Write, sizes: Sequence[Expr], views: Collection[Tensor]) -> Write:
    """Spells out where a negative subscript counts from the end. One that only small sizes make negative stays."""
    points, large = write.points(at_least(0, sizes)), at_least(_LARGE, sizes)
    simplify = Simplifier({level.counter: Range(level.start, level.stop) for level in write.levels})

    def from_start(subscript: Expr, extent: Expr, here: Points) -> Expr:
        if simplify.bounds(subscript)[0] >= 0:
            return subscript
        if is_affine(subscript) and large - here.arms(subscript < 0)[0].image({}):
            return subscript
        return simplified(rewritten([select(subscript < 0, subscript + extent, subscript)], here)[0])

    def rule(node: Expr, here: Points) -> Expr:
        if isinstance(node, Read) and node.tensor not in views:
            return node.tensor(*map(partial(from_start, here=here), node.subscripts, node.tensor.shape))
        return node

    if not (write.arrays and points):
        return write
    target, value = rewritten([write.target, write.value], points, rule)
    assert isinstance(target, Read)
    return replace(write, target=target, value=value)


def inferred(
    writes: Sequence[Write], arrays: Sequence[Tensor], stated: Sequence[Expr], naturals: Points
) -> dict[Var, Expr]:
    """For each extent that nothing mentions, the least that holds its subscripts, if those are affine."""
    extents = [extent for array in arrays for extent in array.shape]
    mentions = Counter(variable for expr in (*extents, *stated) for variable in expr.variables)
    mentions.update(variable for write in writes for variable in write.target.variables | write.value.variables)
    ends: dict[Expr, list[Expr]] = {
        extent: [] for extent in extents if isinstance(extent, Var) and mentions[extent] == 1
    }
    for write in writes:
        for read, points in write.accesses(naturals).items():
            for subscript, extent in zip(read.subscripts, read.tensor.shape, strict=True):
                if extent in ends and is_affine(subscript):
                    ends[extent].append(points.highest(subscript + 1))
                else:
                    ends.pop(extent, None)
    return {extent: _largest(found, naturals) for extent, found in ends.items() if isinstance(extent, Var) and found}


def conditions_on(sizes: Sequence[Expr], writes: Sequence[Write]) -> list[Expr]:
    """What the sizes must meet for no affine subscript to leave its array."""
    return _ruling_out(_strays(writes, at_least(0, sizes)), sizes)


def conditions_against(overflows: Sequence[tuple[int, Points]], sizes: Sequence[Expr]) -> list[Expr]:
    """What the sizes must meet for no narrow counter to wrap."""
    return _ruling_out(((line, "an integer that counts here wraps around", at) for line, at in overflows), sizes)


def _strays(writes: Sequence[Write], naturals: Points) -> Iterator[_Fault]:
    for write in writes:
        for read, points in write.accesses(naturals).items():
            reason = f"a subscript here may lie outside '{stem(read.tensor.name)}'"
            pairs = zip(read.subscripts, read.tensor.shape, strict=True)
            for strays in (test for at, extent in pairs if is_affine(at) for test in (at < 0, at >= extent)):
                yield write.line, reason, points & Points.where(strays)


def _ruling_out(faults: Iterable[_Fault], sizes: Sequence[Expr]) -> list[Expr]:
    """A fault that leaves no sizes of any use is refused."""
    valid = naturals = at_least(0, sizes)
    of_use, conditions = at_least(_SMALLEST_OF_USE, sizes), []
    for line, reason, points in faults:
        if valid & points:
            valid -= (faulty := points.image({}))
            if not valid & of_use:
                raise Refusal(line, reason)
            conditions.append(negation(faulty.condition(naturals)))
    return conditions


def not_negative(extent: Expr, sizes: Points) -> Expr:
    return simplified(extent if sizes.implies(extent >= 0) else call("max", extent, 0))


def _largest(ends: Sequence[Expr], naturals: Points) -> Expr:
    kept: list[Expr] = []
    for end in ends:
        if not any(naturals.implies(other >= end) for other in kept):
            kept = [*(other for other in kept if not naturals.implies(end >= other)), end]
    return not_negative(reduce(partial(call, "max"), kept or [index(0)]), naturals)
