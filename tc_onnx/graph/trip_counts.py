"""How often a Loop runs, from its limit and its condition."""

from collections.abc import Mapping

from onnx import TensorProto

from tc_onnx.graph.model import Node
from tc_onnx.graph.node_view import Unknown
from tc_onnx.graph.tables import Graph, expression_array
from tc_onnx.lang.algebra import Simplifier, is_ordering
from tc_onnx.lang.conditions import TRUE
from tc_onnx.lang.ir import Const, Expr, Var, call, index, select
from tc_onnx.lang.traverse import substitute

_NO_LIMIT = 1 << 62  # exporters write the largest integer for a `while`
_WHOLE_FLOATS = 1 << 24  # up to which a float holds every integer


def trip_count(limit: Expr | None, starts: Expr, goes_on: Expr, iteration: Var, simplify: Simplifier) -> Expr:
    """`starts` is the condition before the first iteration, and `goes_on` the one after each."""
    is_limited = limit is not None and not (isinstance(limit, Const) and limit.value >= _NO_LIMIT)
    counts = [call("max", limit, 0)] if limit is not None and is_limited else []
    if goes_on is not TRUE:
        failing = _first_failure(goes_on, iteration, simplify)
        if _is_the_same(starts, substitute(goes_on, {iteration: index(-1)}), simplify):
            starts, counts = TRUE, [*counts, call("max", failing + 1, 0)]
        else:
            counts.append(call("max", failing + 1, 1))
    if not counts:
        raise Unknown("it has no trip count")
    return simplify(select(starts, call("min", counts[0], counts[-1]), index(0)))


def follow_rounded_limit(loop: Node, graph: Graph, producers: Mapping[str, Node]) -> None:
    """PyTorch counts a `range(a, b, step)` in floats, as `int(ceil(float(b - a) / step))`.

    That is arithmetic on sizes, on the condition that the float is exact.
    """
    limit = name = loop.proto.input[0]
    chain = []
    for op in ("Cast", "Ceil", "Div", "Cast"):
        if name not in producers or not producers[name].is_a(op) or graph.sizes(name) not in ((), (1,)):
            return
        chain.append(producers[name])
        name = producers[name].proto.input[0]
    dividend, divisor = chain[2].proto.input
    is_wide = graph.element(dividend) in (TensorProto.FLOAT, TensorProto.DOUBLE)
    if not is_wide or name not in graph.arithmetic or divisor not in graph.constants:
        return
    span, step = index(graph.arithmetic[name].item()), graph.array(divisor).item()
    if step.is_integer() and 0 < abs(step) <= _WHOLE_FLOATS:
        trips = graph.variables.simplify((span * (1 if step > 0 else -1) + int(abs(step) - 1)) // int(abs(step)))
        graph.arithmetic[limit] = expression_array([trips], graph.sizes(limit) or ())
        is_exact = graph.variables.simplify(call("and", span >= -_WHOLE_FLOATS, span < _WHOLE_FLOATS))
        graph.conditions[loop] = graph.conditions[chain[0]] = [is_exact]


def _first_failure(condition: Expr, iteration: Var, simplify: Simplifier) -> Expr:
    """The iteration from which on the condition is false. It may be negative."""
    if isinstance(condition, Const):
        return index(0)
    if is_ordering(condition):
        slack = simplify.slack(condition)
        if (step := slack.stride(iteration)) and step < 0:
            return substitute(slack.expr(), {iteration: index(0)}) // -step + 1
    raise Unknown("its condition is not a comparison of a counter with a bound that it approaches")


def _is_the_same(a: Expr, b: Expr, simplify: Simplifier) -> bool:
    """Whether two comparisons hold for the same sizes."""
    slacks = [simplify.slack(each) for each in (a, b) if is_ordering(each)]
    return len(slacks) == 2 and slacks[0] == slacks[1]
