"""Where the parts of an expression are evaluated, given the choices above them."""

from collections.abc import Callable, Sequence
from functools import reduce

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.faults import may_stop
from tc_onnx.lang.ir import Call, Expr, Read, select
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.integers import is_affine
from tc_onnx.lifting.polyhedra import Points


def reach(roots: Sequence[Expr], points: Points) -> dict[Expr, Points]:
    """The points at which each part may be evaluated, if there are any. A part comes after its operands."""
    nodes = list(dict.fromkeys(node for root in roots for node in walk(root)))
    uses: dict[Expr, dict[Points, None]] = {root: {points: None} for root in roots}
    found = {}
    for node in reversed(nodes):
        if node in uses:
            found[node] = here = points if points in uses[node] else reduce(Points.__or__, uses[node])
            places = [here, *here.arms(node.operands[0])] if is_call(node, "select") else [here] * len(node.operands)
            for operand, place in zip(node.operands, places, strict=True):
                if place is here or place:
                    uses.setdefault(operand, {})[place] = None
    return dict(reversed(found.items()))


def rewritten(
    roots: Sequence[Expr], points: Points, rule: Callable[[Expr, Points], Expr] = lambda node, _: node
) -> list[Expr]:
    """Applies a rule bottom up, telling it where the node is evaluated. An arm that is never taken goes."""
    done: dict[Expr, Expr] = {}
    for node, here in reach(roots, points).items():
        arms = here.arms(node.operands[0]) if is_call(node, "select") else (here, here)
        if all(arm is here or arm for arm in arms):
            done[node] = rule(node.with_operands([done[operand] for operand in node.operands]), here)
        else:
            done[node] = done.get(node.operands[1 if arms[0] else 2], node)
    return [done[root] for root in roots]


def may_fault(value: Expr, points: Points, simplify: Simplifier) -> bool:
    """Whether evaluating it at those points might read outside a tensor, or divide an integer by zero."""
    for node, here in reach([value], points).items():
        if isinstance(node, Read):
            for subscript, extent in zip(node.subscripts, node.tensor.shape, strict=True):
                if not (simplify.within(subscript, extent) or _is_inside(subscript, extent, here)):
                    return True
        elif may_stop(node, simplify):
            return True
    return False


def by_cases(cases: Sequence[tuple[Points, Expr]], points: Points) -> Expr:
    """One expression for cases that cover the points between them. The last case needs no test."""
    (first, value), *others = cases
    return select(first.condition(points), value, by_cases(others, points - first)) if others else value


def cases_of(value: Expr, points: Points) -> list[tuple[Points, Expr]]:
    match value:
        case Call("select", (condition, *arms)) if is_affine(condition):
            places = zip(arms, points.arms(condition), strict=True)
            return [case for arm, place in places if place for case in cases_of(arm, place)]
    return [(points, value)]


def _is_inside(subscript: Expr, extent: Expr, points: Points) -> bool:
    return points.implies(subscript >= 0) and points.implies(subscript < extent)
