"""Operators whose subscripts are data. One that is out of range stops the kernel."""

from tc_onnx.lang.ir import Expr, call, index, number
from tc_onnx.patterns.operator import Operator, Pattern, Point, from_the_end, replaced


def _subscript(chosen: Expr, extent: Expr) -> Expr:
    return call("checked", from_the_end(index(chosen), extent), extent)


def _gather(op: Operator) -> None:
    table, indices = op.inputs
    axis, rank = op.axis(len(table.shape)), len(indices.shape)

    def value(at: Point) -> Expr:
        return table(*at[:axis], _subscript(indices(*at[axis : axis + rank]), table.shape[axis]), *at[axis + rank :])

    op.result(value)


def _gather_elements(op: Operator) -> None:
    table, indices = op.inputs
    axis = op.axis(len(table.shape))
    op.result(lambda at: table(*replaced(at, [axis], [_subscript(indices(*at), table.shape[axis])])))


def _gather_nd(op: Operator) -> None:
    table, indices = op.inputs
    batches, rank, length = op.attribute("batch_dims", 0), len(indices.shape) - 1, number(indices.shape[-1])
    op.require_equal(table.shape[:batches], indices.shape[:batches])

    def value(at: Point) -> Expr:
        chosen = [_subscript(indices(*at[:rank], n), table.shape[batches + n]) for n in range(length)]
        return table(*at[:batches], *chosen, *at[rank:])

    op.result(value)


PATTERNS: dict[str, Pattern] = {"Gather": _gather, "GatherElements": _gather_elements, "GatherND": _gather_nd}
