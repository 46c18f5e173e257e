"""Matrix products."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tc_onnx.lang.ir import Expr, Tensor, index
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


class _Factor(NamedTuple):
    """An operand of an Einsum, with a label for each dimension."""

    tensor: Tensor
    labels: Sequence[str]

    def read(self, at: dict[str, Expr]) -> Expr:
        return broadcast(self.tensor, [at[label] for label in self.labels])


def _einsum(op: Operator) -> None:
    """Multiplies two operands at a time, and sums over each label as soon as nothing else needs it."""
    left, arrow, right = op.attribute("equation").replace(" ", "").partition("->")
    factors = [_Factor(x, _labels(term, x)) for term, x in zip(left.split(","), op.inputs, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(c for c, count in Counter(left).items() if c.isalpha() and count == 1))
    wanted = _labels(right, op.output())
    extents: dict[str, Expr] = {}
    for tensor, labels in factors:
        for label, extent in zip(labels, tensor.shape, strict=True):
            if extent is not index(1):
                op.require_equal([extents.setdefault(label, extent)], [extent])

    def contracted(pair: Sequence[_Factor], later: Sequence[_Factor]) -> _Factor:
        present = dict.fromkeys(label for factor in pair for label in factor.labels)
        needed = dict.fromkeys([*wanted, *(label for factor in later for label in factor.labels)])
        kept, summed = [label for label in needed if label in present], [x for x in present if x not in needed]

        def term(at: Point, along: Point) -> Expr:
            first, *second = (factor.read(dict(zip(kept + summed, [*at, *along], strict=True))) for factor in pair)
            return first * second[0] if second else first

        shape, over = ([extents.get(label, index(1)) for label in labels] for labels in (kept, summed))
        return _Factor(op.fold("add", shape, over, term), kept)

    product = contracted(factors[:2], factors[2:])
    for position in range(2, len(factors)):
        product = contracted([product, factors[position]], factors[position + 1 :])
    op.result(lambda at: product.read(dict(zip(wanted, at, strict=True))))


def _labels(term: str, tensor: Tensor) -> list[str]:
    """The dimensions under an ellipsis are numbered from its end, where broadcasting aligns them."""
    before, _, after = term.partition("...")
    return [*before, *map(str, range(len(before) + len(after) - len(tensor.shape), 0)), *after]


PATTERNS: dict[str, Pattern] = {"Einsum": _einsum, "Gemm": _gemm, "MatMul": _matmul}
