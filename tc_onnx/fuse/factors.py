"""Cheaper ways to scale a sum of products.

Both move a rounding, which is allowed only here: such a sum's last bits depend on its order already.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Tensor, call
from tc_onnx.lang.transform import value_at
from tc_onnx.lang.traverse import fresh_names, reads, rewrite

_MODERATE = 1e30  # both a divisor within this factor of 1 and its reciprocal are normal floats


def hoist_factors(comprehension: Comprehension) -> Comprehension:
    """`P(i, k) = E(i, k) / Z(i)` and `Y(i, j) +=! P(i, k) * V(k, j)` become a sum over `E`, divided by `Z(i)`."""
    statements = comprehension.statements
    uses = Counter([*comprehension.outputs, *(read.tensor for s in statements for read in reads(s.value))])
    private = {s.target: s for s in statements if s.reduction is None and uses[s.target] == 1}
    names = fresh_names("unscaled", (tensor.name for tensor in uses))
    return replace(comprehension, statements=tuple(new for s in statements for new in _hoisted(s, private, names)))


def _hoisted(statement: Statement, private: Mapping[Tensor, Statement], names: Iterator[str]) -> list[Statement]:
    contraction = as_contraction(statement)
    if contraction is None or not statement.target.dtype.is_float:
        return [statement]
    for operand, other in ((contraction.left, contraction.right), (contraction.right, contraction.left)):
        if not isinstance(operand, Read) or (source := private.get(operand.tensor)) is None:
            continue
        match value_at(source, operand):
            case Call("mul" | "div" as op, (Read() as read, factor)) if factor.variables.isdisjoint(
                dict(statement.reduced)
            ):
                total = Tensor(next(names), statement.target.dtype, statement.target.shape)
                finished = call(op, total(*statement.indices), factor)
                return [
                    replace(statement, target=total, value=read * other),
                    Statement(
                        statement.target,
                        statement.indices,
                        finished,
                        origins=statement.origins | source.origins,
                    ),
                ]
    return [statement]


def multiply_by_reciprocals(comprehension: Comprehension) -> Comprehension:
    """`T(i, j) / 8.0` becomes `T(i, j) * 0.125`, where `T` is a contraction."""
    products = {s.target for s in comprehension.statements if s.target.dtype.is_float and as_contraction(s)}

    def rule(node: Expr) -> Expr:
        match node:
            case Call("div", (dividend, Const(float(divisor)))) if 1 / _MODERATE < abs(divisor) < _MODERATE:
                if _is_affine_in(dividend, products):
                    return dividend * (1 / divisor)
        return node

    return replace(
        comprehension,
        statements=tuple(replace(s, value=rewrite(s.value, rule)) for s in comprehension.statements),
    )


def _is_affine_in(value: Expr, products: set[Tensor]) -> bool:
    """Not after a `floor` or a comparison, which would make the value exact again."""
    if isinstance(value, Read):
        return value.tensor in products
    return is_call(value, "add", "sub", "mul") and any(_is_affine_in(part, products) for part in value.operands)
