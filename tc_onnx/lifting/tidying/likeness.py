"""Whether two expressions are sure to have one value."""

from collections.abc import Collection
from functools import cache

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Expr, Read, Statement, Tensor, call
from tc_onnx.lang.traverse import substitute
from tc_onnx.lifting.polyhedra import Points

_COMMUTING = ("add", "mul", "min", "max", "and", "or", "eq", "ne")


def are_alike(first: Expr, second: Expr, points: Points, symmetric: Collection[Tensor] = ()) -> bool:
    @cache
    def alike(a: Expr, b: Expr) -> bool:
        match a, b:
            case _ if a is b or a.dtype != b.dtype:
                return a is b
            case _ if a.dtype == INDEX and not (a.depends_on_data or b.depends_on_data):
                return points.implies(call("eq", a, b))
            case Read(tensor), Read(other) if tensor is other:
                commutes = tensor in symmetric
            case Call(op), Call(other_op) if op == other_op:
                commutes = op in _COMMUTING
            case _:
                return False
        return all(map(alike, a.operands, b.operands)) or (commutes and all(map(alike, a.operands, b.operands[::-1])))

    return alike(first, second)


def is_symmetric(statement: Statement, points: Points, symmetric: Collection[Tensor]) -> bool:
    """Whether it writes a matrix that equals its transpose."""
    if len(statement.indices) != 2 or statement.target.shape[0] is not statement.target.shape[1]:
        return False
    i, j = statement.indices
    return are_alike(statement.value, substitute(statement.value, {i: j, j: i}), points, symmetric)
