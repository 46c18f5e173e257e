"""Matrix products."""

from tc_onnx.lang.ir import Expr
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast


def _matmul(op: Operator) -> None:
    """A vector on either side gives the result no row or no column."""
    a, b = op.inputs
    has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1

    def term(at: Point, along: Point) -> Expr:
        batches = len(at) - has_rows - has_columns
        batch, row, column = at[:batches], at[batches : batches + has_rows], at[batches + has_rows :]
        return broadcast(a, [*batch, *row, *along]) * broadcast(b, [*batch, *along, *column])

    product = op.fold("add", op.output().shape, a.shape[-1:], term)
    op.result(lambda at: product(*at))


def _gemm(op: Operator) -> None:
    a, b = op.input(0), op.input(1)
    a_order, b_order = (-1 if op.attribute(name) else 1 for name in ("transA", "transB"))
    alpha, beta = op.attribute("alpha"), op.attribute("beta")
    if not a.dtype.is_float and (alpha != int(alpha) or beta != int(beta)):
        raise Refused("it scales integers by a fraction")

    def term(at: Point, along: Point) -> Expr:
        return a(*[at[0], *along][::a_order]) * b(*[*along, at[1]][::b_order])

    product = op.fold("add", op.output().shape, a.shape[::a_order][1:], term)

    def value(at: Point) -> Expr:
        result = _scaled(product(*at), alpha)
        return result + _scaled(broadcast(op.input(2), at), beta) if op.has_input(2) and beta else result

    op.result(value)


def _scaled(value: Expr, factor: float) -> Expr:
    return value if factor == 1 else value * factor


PATTERNS: dict[str, Pattern] = {"Gemm": _gemm, "MatMul": _matmul}
