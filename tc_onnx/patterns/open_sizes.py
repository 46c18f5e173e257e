"""What translating asks of any node whose shapes are open."""

from collections.abc import Container
from dataclasses import replace

from tc_onnx.graph.sizes import stretches
from tc_onnx.lang.algebra import ravel
from tc_onnx.lang.ir import Expr, Statement, Var, call, cast, index, select
from tc_onnx.lang.traverse import rewrite_reads
from tc_onnx.patterns.operator import Operator, Point, Refused

UNSETTLED = "its open sizes do not settle the shape of its result, or how its inputs broadcast"


def size_arithmetic(op: Operator) -> None:
    """The pattern for any node whose results are functions of sizes. They are written out, and read nothing."""

    def define(position: int) -> None:
        *others, last = op.graph.arithmetic[op.node.proto.output[position]].ravel().tolist() or [index(0)]

        def value(at: Point) -> Expr:
            place, result = ravel(at, op.output(position).shape), last
            for number, element in reversed(list(enumerate(others))):
                result = select(call("eq", place, number), element, result)
            return cast(result, op.output(position).dtype)

        op.result(value, position)

    op.settled_by_output(*op.unread_attributes)
    for position in range(len(op.node.outputs)):
        define(position)


def with_matching_extents(statement: Statement, conditions: Container[Expr]) -> Statement:
    """An index that runs over one extent and reads another would take a part of it, or miss a broadcast.

    So it is refused, unless the node's conditions say that what it reads is as long, or is one element to repeat.
    """
    extents = statement.extents

    def matched(subscript: Expr, extent: Expr) -> Expr:
        own = extents.get(subscript, extent) if isinstance(subscript, Var) else extent
        if own is extent or not (own.variables or extent.variables):
            return subscript
        if stretches(extent, own) not in conditions:
            raise Refused(UNSETTLED)
        return call("min", subscript, extent - 1)

    value = rewrite_reads(statement.value, lambda read: read.tensor(*map(matched, read.subscripts, read.tensor.shape)))
    return replace(statement, value=value)
