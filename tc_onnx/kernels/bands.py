"""The part of a product that counts, where comparisons of indices make an operand or the result a triangle.

A **limit** is a sum of indices that is at least 0 wherever a term counts, as `i - k` is for a lower triangle.
"""

from collections.abc import Iterator

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Var
from tc_onnx.lang.traverse import substitute, walk

_SHORTEST_SUM = 64


def operand_limits(operand: Expr, product: Statement) -> tuple[Expr, ...]:
    """Those that tie the innermost reduced index to a result's place, and beyond which the operand is a literal 0.

    There are none unless the operand is a plain read within them.
    """
    step, depth = product.reduced[-1]
    simplify = Simplifier.over(product.extents)
    match operand:
        case Call("select", (condition, Read(), Const(0)) | (condition, Const(0), Read())) if (
            isinstance(depth, Const) and depth.value >= _SHORTEST_SUM
        ):
            limits = tuple(_limits(condition, product, holds=isinstance(operand.args[1], Read)))
            slopes = {simplify.linear(limit).stride(step) for limit in limits}
            is_tied = any(not limit.variables.isdisjoint(product.indices) for limit in limits)
            if is_tied and slopes <= {-1, 1} and isinstance(within(limits, product)(operand), Read):
                return limits
    return ()


def result_limits(product: Statement, comprehension: Comprehension) -> tuple[Expr, ...]:
    """Those beyond which no statement uses a result."""
    if product.target in comprehension.outputs:
        return ()
    uses = [
        _at_source(limits, read, reader, product)
        for reader in comprehension.statements
        for read, limits in _limits_of_reads(reader).items()
        if read.tensor is product.target
    ]
    return tuple(limit for limit in (uses[0] if uses else ()) if all(limit in limits for limits in uses))


def within(limits: tuple[Expr, ...], statement: Statement) -> Simplifier:
    simplify = Simplifier.over(statement.extents)
    for limit in limits:
        simplify = simplify.assuming(limit >= 0, holds=True)
    return simplify


def _limits(condition: Expr, statement: Statement, *, holds: bool) -> Iterator[Expr]:
    simplify = Simplifier.over(statement.extents)
    match condition:
        case Call("and" | "or" as op, parts) if holds == (op == "and"):
            for part in parts:
                yield from _limits(part, statement, holds=holds)
        case Call("lt" | "le" | "gt" | "ge", (left, _)) if left.dtype == INDEX and not condition.depends_on_data:
            slack = simplify.slack(condition) if holds else simplify.slack(condition) * -1 - 1
            if all(isinstance(atom, Var) for atom in slack.terms):
                yield slack.expr()


def _limits_of_reads(statement: Statement) -> dict[Read, list[Expr]]:
    """For each read, the limits that hold wherever it is evaluated."""
    found: dict[Expr, list[Expr]] = {statement.value: []}
    for node in reversed(walk(statement.value)):
        for position, operand in enumerate(node.operands):
            limits = found[node]
            if position and isinstance(node, Call) and node.op == "select":
                limits = [*limits, *_limits(node.args[0], statement, holds=position == 1)]
            found[operand] = [limit for limit in found.get(operand, limits) if limit in limits]
    return {node: limits for node, limits in found.items() if isinstance(node, Read)}


def _at_source(limits: list[Expr], read: Read, reader: Statement, source: Statement) -> list[Expr]:
    """Those of a reader's limits that speak only of the element, in the indices of the statement that writes it."""
    pairs = zip(read.subscripts, source.indices, strict=True)
    names = {own: other for own, other in pairs if isinstance(own, Var) and own in reader.extents}
    simplify = Simplifier.over(source.extents)
    kept = (limit for limit in limits if limit.variables.isdisjoint(reader.extents.keys() - names.keys()))
    moved = (simplify.linear(substitute(limit, names)) for limit in kept)
    return [limit.expr() for limit in moved if not simplify.is_not_negative(limit)]
