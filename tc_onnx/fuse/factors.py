"""Cheaper ways to scale a sum of products.

Both move a rounding, which is allowed only here: such a sum's last bits depend on its order already.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations

from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Tensor, Var, call, cast, const, select
from tc_onnx.lang.transform import value_at
from tc_onnx.lang.traverse import fresh_names, reads, rewrite, substitute, walk

_STEPS = ("floor", "ceil", "trunc", "round", "rint", "fmod", "logb", "remainder", "nextafter")
_MODERATE = 1e30  # both a divisor within this factor of 1 and its reciprocal are normal floats


def hoist_factors(comprehension: Comprehension) -> Comprehension:
    """`P(i, k) = E(i, k) / Z(i)` and `Y(i, j) +=! P(i, k) * V(k, j)` become a sum over `E`, divided by `Z(i)`.

    It applies only where `E` is at most 1, since otherwise the factor may be what keeps the sum from overflowing.
    Where the product rounded `P` to a narrow type, it rounds `E` instead.
    """
    statements = comprehension.statements
    uses = Counter([*comprehension.outputs, *(read.tensor for s in statements for read in reads(s.value))])
    sources = {statement.target: statement for statement in statements}
    names = fresh_names("unscaled", (tensor.name for tensor in uses))

    def hoisted(statement: Statement) -> list[Statement]:
        contraction = as_contraction(statement)
        for operand, other in permutations(statement.value.operands) if contraction else ():
            operand, stored = _before_rounding(operand)
            source = sources.get(operand.tensor) if isinstance(operand, Read) and uses[operand.tensor] == 1 else None
            match _definition(operand, sources):
                case Call("mul" | "div" as op, (read, factor)) if source and _is_at_most_one(read, sources):
                    if factor.variables.isdisjoint(dict(statement.reduced)):
                        total = Tensor(next(names), statement.target.dtype, statement.target.shape)
                        finished = call(op, total(*statement.indices), _unless_empty(factor, statement))
                        origins = statement.origins | source.origins
                        return [
                            replace(statement, target=total, value=cast(read, stored) * other),
                            Statement(statement.target, statement.indices, finished, origins=origins),
                        ]
        return [statement]

    return replace(comprehension, statements=tuple(new for old in statements for new in hoisted(old)))


def _unless_empty(factor: Expr, statement: Statement) -> Expr:
    """A sum of no terms is 0, and must stay so although its factor is then infinite."""
    for _, extent in statement.reduced:
        if extent not in statement.target.shape and Simplifier().bounds(extent)[0] < 1:
            factor = select(extent >= 1, factor, const(1, factor.dtype))
    return factor


def _before_rounding(operand: Expr) -> tuple[Expr, DType]:
    """`x` and `half` from `float(half(x))`. Any other operand comes with its own type."""
    match operand:
        case Call("cast", (Call("cast", (wide,)) as rounded,)) if rounded.dtype.is_narrow:
            return wide, rounded.dtype
    return operand, operand.dtype


def _definition(value: Expr, sources: Mapping[Tensor, Statement]) -> Expr | None:
    """What a read of a pointwise statement stands for."""
    if isinstance(value, Read) and (source := sources.get(value.tensor)) and source.reduction is None:
        return value_at(source, value)
    return None


def _is_at_most_one(value: Expr, sources: Mapping[Tensor, Statement]) -> bool:
    """True of `exp(x - m)`, where `m` is a maximum that has `x` among its terms."""
    match _definition(value, sources):
        case Call("exp", (Call("sub", (term, Read(tensor) as largest)),)) if tensor in sources:
            match sources[tensor]:
                case Statement(reduction="max", reduced=((along, _),)) as maximum:
                    terms = substitute(maximum.value, {along: (hole := Var("", along.dtype))})
                    terms = value_at(replace(maximum, value=terms), largest)
                    return any(substitute(terms, {hole: index}) is term for index in term.variables)
    return False


def multiply_by_reciprocals(comprehension: Comprehension) -> Comprehension:
    """`T(i, j) / 8.0` becomes `T(i, j) * 0.125`, where `T` is a contraction."""
    products = {s.target for s in comprehension.statements if s.target.dtype.is_float and as_contraction(s)}

    def rule(node: Expr) -> Expr:
        match node:
            case Call("div", (dividend, Const(float(divisor)))) if 1 / _MODERATE < abs(divisor) < _MODERATE:
                if _is_affine_in(dividend, products):
                    return dividend * (1 / divisor)
        return node

    def rewritten(statement: Statement) -> Statement:
        # Whole numbers do sum exactly, and `floor(41.0 * (1 / 41.0))` is 0.
        has_steps = any(is_call(node, *_STEPS) or _is_truncation(node) for node in walk(statement.value))
        return statement if has_steps else replace(statement, value=rewrite(statement.value, rule))

    return replace(comprehension, statements=tuple(map(rewritten, comprehension.statements)))


def _is_truncation(node: Expr) -> bool:
    """A comparison of floats, or a cast from one to an integer."""
    return not node.dtype.is_float and any(operand.dtype.is_float for operand in node.operands)


def _is_affine_in(value: Expr, products: set[Tensor]) -> bool:
    if isinstance(value, Read):
        return value.tensor in products
    return is_call(value, "add", "sub", "mul") and any(_is_affine_in(part, products) for part in value.operands)
