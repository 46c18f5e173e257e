"""Takes out of a sum what all its terms share, which leaves the gradient of a product a plain product."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import permutations
from operator import add

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.conditions import conjuncts
from tc_onnx.lang.gradients.phases import as_phases, step_of
from tc_onnx.lang.gradients.solving import Sum
from tc_onnx.lang.gradients.terms import Extents, Term, can_fault
from tc_onnx.lang.ir import Call, Expr, call, const, select
from tc_onnx.lang.traverse import substitute

Factor = tuple[str, Expr]  # "mul" or "div", and by what
Reducer = Callable[[Extents, Expr, Extents], Expr]  # makes a statement that sums a value, and gives its element


def element_of(total: Sum, reducer: Reducer) -> Expr:
    """`X(i) > 0 ? G(j) * W(i, j) / 2 : 0` over `j` is `X(i) > 0 ? S(i) / 2 : 0`, with `S(i) +=! G(j) * W(i, j)`."""
    term, simplify = total.term, total.simplify
    if not total.over:
        return term.expr(simplify)
    if total.is_scatter:
        return reducer(total.indices, term.expr(simplify), total.over)

    def is_shared(expr: Expr) -> bool:
        return expr.variables.isdisjoint(total.over)

    factors = _factors(term.value)
    shared = [factor for factor in factors if is_shared(factor[1])]
    value = _product([factor for factor in factors if factor not in shared], term.value)
    inner = Term(tuple(guard for guard in term.guards if not is_shared(guard) or step_of(guard) > 1), value)
    if can_fault(inner.expr(simplify), simplify):
        inner = Term(term.guards, value)
    partial = _summed(replace(total, term=inner), reducer)

    outer = Term(tuple(g for g in term.guards if g not in inner.guards), _product([("mul", partial), *shared], value))
    may_stray = any(expr.depends_on_data for expr in (*outer.guards, *(factor for _, factor in shared)))
    if can_fault(outer.expr(simplify), simplify) or (inner.guards and may_stray):
        # If no term counted, what they share need not have a value.
        outer = Term((call("ne", partial, 0), *outer.guards), outer.value)
    return outer.expr(simplify)


def _summed(total: Sum, reducer: Reducer) -> Expr:
    if not (is_call(total.term.value, "mul") and (phases := as_phases(total))):
        summand = _summand(total)
        return reducer({v: n for v, n in total.indices.items() if v in summand.variables}, summand, total.over)
    element, step = phases.element, phases.step
    cases = []
    for sums in phases.sums:
        parts = [_summed(each, reducer) for each in sums] or [const(0, total.term.value.dtype)]
        cases.append(substitute(reduce(add, parts), {element: element // step}))
    value = cases.pop()
    for phase, case in reversed(list(enumerate(cases))):
        value = select(call("eq", element % step, phase), case, value)
    return value


def _summand(total: Sum) -> Expr:
    """Guards on indices pad one factor with zeros, as in a convolution, if the other is blind to them."""
    term = total.term
    guards = [part for guard in term.guards for part in conjuncts(guard)]
    if guards and is_call(term.value, "mul") and not any(guard.depends_on_data for guard in guards):
        tested = [guard.variables.intersection([*total.indices, *total.over]) for guard in guards]
        for padded, other in permutations(term.value.operands):
            if not any(indices <= other.variables for indices in tested) and not can_fault(other, total.simplify):
                return Term(term.guards, padded).expr(total.simplify) * other
    return term.expr(total.simplify)


def _factors(value: Expr) -> list[Factor]:
    match value:
        case Call("mul" | "div" as op, (left, right)):
            return [*_factors(left), (op, right)]
        case Call("neg", (operand,)):
            return [*_factors(operand), ("mul", const(-1, value.dtype))]
    return [("mul", value)]


def _product(factors: Sequence[Factor], like: Expr) -> Expr:
    if not factors or factors[0][0] == "div":
        factors = [("mul", const(1, like.dtype)), *factors]
    return reduce(lambda product, factor: call(factor[0], product, factor[1]), factors[1:], factors[0][1])
