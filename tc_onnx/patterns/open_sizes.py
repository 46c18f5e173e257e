"""What translating asks of any node whose shapes are open."""

from collections.abc import Iterable

from tc_onnx.lang.algebra import ravel
from tc_onnx.lang.ir import Expr, Statement, Var, call, cast, select
from tc_onnx.lang.traverse import reads
from tc_onnx.patterns.operator import Operator, Point, Refused

UNSETTLED = "its open sizes do not settle the shape of its result, or how its inputs broadcast"


def size_arithmetic(op: Operator) -> None:
    """The pattern for any node whose results are functions of sizes. They are written out, and read nothing."""

    def define(position: int) -> None:
        *others, last = op.graph.arithmetic[op.node.proto.output[position]].flat

        def value(at: Point) -> Expr:
            place, result = ravel(at, op.output(position).shape), last
            for number, element in reversed(list(enumerate(others))):
                result = select(call("eq", place, number), element, result)
            return cast(result, op.output(position).dtype)

        op.result(value, position)

    op.settled_by_output(*op.unread_attributes)
    for position in range(len(op.node.outputs)):
        define(position)


def require_matching_extents(statements: Iterable[Statement]) -> None:
    """An index that runs over one extent and reads another would take a part of it, or miss a broadcast."""
    for statement in statements:
        extents = statement.extents
        for read in reads(statement.value):
            for subscript, extent in zip(read.subscripts, read.tensor.shape, strict=True):
                own = extents.get(subscript, extent) if isinstance(subscript, Var) else extent
                if own is not extent and (own.variables or extent.variables):
                    raise Refused(UNSETTLED)
