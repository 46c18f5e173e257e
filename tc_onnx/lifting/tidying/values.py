"""Takes out of each value what does nothing: neutral operands, arms that are never taken, and arms that agree."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Statement, Tensor, call, identity, select
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.guards import by_cases, cases_of, rewritten
from tc_onnx.lifting.integers import FALSE, TRUE, indices_in, is_affine, negation, simplified
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.likeness import are_alike, is_symmetric


def cleaned(statements: Sequence[Statement], sizes: Points) -> list[Statement]:
    found: list[Statement] = []
    symmetric: set[Tensor] = set()
    for statement in statements:
        points = sizes & Points.within(statement.extents)
        if points:
            (value,) = rewritten([statement.value], points, lambda node, here: _plainer(node, here, symmetric))
            statement = with_value(statement, value)
        symmetric.update([statement.target] * is_symmetric(statement, points, symmetric))
        found.append(statement if statement.reduced else replace(statement, reduction=None))
    return found


def _plainer(node: Expr, points: Points, symmetric: Collection[Tensor]) -> Expr:
    match node:
        case Call("add" | "mul" | "min" | "max" as op, (Const() as fixed, other) | (other, Const() as fixed)):
            if fixed is identity(op, node.dtype):
                return other
        case Call("fmin" | "fmax" as op, (Const(), Call(inner, (_, last)) as other)) if inner == op:
            if node.args[0] is last:
                return other
        case Call("add", (first, Call("neg", (second,)))):
            return first - second
        case Call("trunc_div" | "trunc_mod" as op, (whole, Const(divisor))) if is_affine(whole) and divisor > 0:
            return call(op.removeprefix("trunc_"), whole, divisor) if points.implies(whole >= 0) else node
        case Call("eq", (key, place)) if key.depends_on_data and is_affine(place) and place.dtype == INDEX:
            if len(indices := indices_in(place)) == 1 and not indices_in(offset := simplified(place - indices[0])):
                return call("eq", simplified(key - offset), indices[0])  # the form in which a scatter is known
        case Call("select", (condition, chosen, otherwise)):
            if {chosen, otherwise} == {TRUE, FALSE}:
                return condition if chosen is TRUE else negation(condition)
            if is_affine(condition):
                return _with_fewer_cases(node, points, symmetric)
            if is_call(condition, "not"):
                return select(condition.operands[0], otherwise, chosen)
    return node


def _with_fewer_cases(choice: Expr, points: Points, symmetric: Collection[Tensor]) -> Expr:
    """With a symmetric `S`, `i < j ? S(i, j) : S(j, i)` is `S(i, j)`."""
    cases: list[tuple[Points, Expr]] = []
    for region, value in cases_of(choice, points):
        for position, (other, known) in enumerate(cases):
            if (serves := are_alike(value, known, region, symmetric)) or are_alike(value, known, other, symmetric):
                region, value = region | other, known if serves else value
                del cases[position]
                break
        cases.append((region, value))
    return min(choice, by_cases(cases, points), key=lambda value: len(walk(value)))
