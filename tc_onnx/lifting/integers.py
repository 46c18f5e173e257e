"""Integers that depend on no data: counters, sizes, and what is computed from them."""

from collections.abc import Callable
from itertools import count

from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.dtypes import BOOL, INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, cast, const, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.operators import COMPARISONS, DIVISIONS
from tc_onnx.lang.traverse import walk

TRUE, FALSE = const(True, BOOL), const(False, BOOL)

_SERIALS = count()
_ANY = Range(index(-(1 << 40)), index(1 << 40))
_WRAPPING = ("add", "sub", "neg", "mul")  # the low bits of their results come from the low bits of their operands
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
_EXACT = (*_WRAPPING, *DIVISIONS, *COMPARISONS, "min", "max", "abs")


class Index(Var):
    """A variable that runs over a range, which may reach below 0. Any other `Var` is a size."""

    @staticmethod
    def named(name: str) -> "Index":
        return Index(fresh_name(name), INDEX)


def fresh_name(name: str) -> str:
    """One that nothing else has. Later ones sort later, so that results do not depend on what was lifted before."""
    return f"{stem(name)}#{next(_SERIALS):012}"


def stem(name: str) -> str:
    return name.partition("#")[0]


def indices_in(expr: Expr) -> list[Var]:
    return sorted((v for v in expr.variables if isinstance(v, Index)), key=lambda variable: variable.name)


def simplified(expr: Expr) -> Expr:
    return _simplifier(expr)(expr)


def linear(expr: Expr) -> Linear:
    return _simplifier(expr).linear(expr)


def is_affine(expr: Expr) -> bool:
    """Whether integer sets can say exactly what it is. A product of sizes counts as one more size."""
    match expr:
        case _ if expr.depends_on_data or not expr.dtypes <= {INDEX, BOOL}:
            return False
        case Call("mul", (Const(), other) | (other, Const())):
            return is_affine(other)
        case Call(op, (other, Const(divisor))) if op in DIVISIONS:
            return divisor > 0 and is_affine(other)
        case Call(op, args) if op == "mul" or op in DIVISIONS:
            return not indices_in(expr) and all(map(is_affine, args))
        case Call(op, args):
            is_on_truths = op in COMPARISONS and args[0].dtype == BOOL
            return op in (*_EXACT, "select", "and", "or", "not") and not is_on_truths and all(map(is_affine, args))
    return True


def as_index(expr: Expr) -> Expr | None:
    """The value of an integer that depends on no data, unless it seems meant to wrap."""
    match expr:
        case _ if expr.depends_on_data or expr.dtype.kind not in "iu":
            return None
        case Const(value):
            return const(value, INDEX)
        case Call("cast", (inner,)) if inner.dtype == INDEX and expr.dtype.bits >= 32:
            largest = max((abs(node.value) for node in walk(inner) if isinstance(node, Const)), default=0)
            return inner if largest < 1 << expr.dtype.bits * 3 // 4 else None
    return expr if expr.dtype == INDEX else None


def as_address(expr: Expr) -> Expr:
    """Takes its unsigned sums and products not to wrap, since a subscript that did would leave its array."""
    if is_call(expr, "cast", *_WRAPPING) and expr.dtype.kind in "iu" and any(t.kind == "u" for t in expr.dtypes):
        return settled(expr.with_operands([*map(as_address, expr.operands)]))
    return expr


def settled(node: Expr, fits: Callable[[Expr], bool] = lambda _: True) -> Expr:
    """Moves an operation on such integers into the type of indices, where the algebra can see it.

    `int32(i) + 1` becomes `int32(i + 1)`, and `int64(int32(i + 1))` becomes `i + 1`. Where more than an
    operand's low bits matter, `fits` must say that it has not wrapped.
    """
    if not isinstance(node, Call) or node.depends_on_data:
        return node
    is_narrowing = node.op == "cast" and node.dtype.kind in "iu" and node.dtype.bits <= node.args[0].dtype.bits
    is_modular = is_narrowing or node.op in (*_WRAPPING, "select", "shift_left", "bit_and")
    match node.op, [as_index(arg) if is_modular or fits(arg) else None for arg in node.args]:
        case "select", [_, Expr() as chosen, Expr() as otherwise]:
            result: Expr = Call("select", (node.args[0], chosen, otherwise), INDEX)
        case "select", _ if node.dtype == BOOL and all(map(is_affine, node.args)):
            condition, chosen, otherwise = node.args
            result = either(both(condition, chosen), both(negation(condition), otherwise))
        case "not", _:
            result = negation(node.args[0])
        case "cast", [Expr() as value]:
            result = value
        case "shift_left" | "shift_right", [Expr() as value, Const(bits)] if 0 <= bits < 31:
            result = value * (1 << bits) if node.op == "shift_left" else value // (1 << bits)
        case "bit_and", [Expr() as value, Const(mask)] if 0 < mask < 1 << 31 and mask & (mask + 1) == 0:
            result = value % (mask + 1)
        case op, values if op in _EXACT and all(values):
            result = _floored(op, *filter(None, values))
        case _:
            return simplified(node) if node.dtype == BOOL else _whole_quotient(node)
    return cast(simplified(result), node.dtype)


def both(*conditions: Expr) -> Expr:
    return _joined("and", TRUE, FALSE, conditions)


def either(*conditions: Expr) -> Expr:
    return _joined("or", FALSE, TRUE, conditions)


def negation(condition: Expr) -> Expr:
    match condition:
        case Const(holds):
            return const(not holds, BOOL)
        case Call("not", (inner,)):
            return inner
        case Call("and" | "or" as op, parts):
            return call("or" if op == "and" else "and", *map(negation, parts))
        case Call(op, (left, right)) if op in _OPPOSITES and not left.dtype.is_float:
            return call(_OPPOSITES[op], left, right)
    return call("not", condition)


def _joined(op: str, neutral: Expr, decisive: Expr, conditions: tuple[Expr, ...]) -> Expr:
    total = neutral
    for condition in dict.fromkeys(conditions):
        if condition is decisive:
            return decisive
        if condition is not neutral:
            total = condition if total is neutral else call(op, total, condition)
    return total


def _floored(op: str, *values: Expr) -> Expr:
    """C's division is the language's own where nothing is negative."""
    is_natural = op.startswith("trunc_") and all(_simplifier(value).bounds(value)[0] >= 0 for value in values)
    return call(op.removeprefix("trunc_") if is_natural else op, *values)


def _whole_quotient(node: Call) -> Expr:
    """`int(n / 2)` and its like, which go through a float only for want of an operator."""
    rounding, quotient = "trunc", node.args[0]
    if isinstance(quotient, Call) and quotient.op in ("trunc", "floor", "ceil"):
        rounding, quotient = quotient.op, quotient.args[0]
    match quotient:
        case Call("div", (Call("cast", (whole,)), Const(divisor))) if node.op == "cast" and node.dtype.kind == "i":
            if whole.dtype == INDEX and quotient.dtype.bits == 64 and 0 < divisor < 1 << 31 and divisor % 1 == 0:
                whole, op = whole + (divisor - 1) * (rounding == "ceil"), "trunc_div" if rounding == "trunc" else "div"
                return cast(simplified(_floored(op, whole, index(divisor))), node.dtype)
    return node


def _simplifier(expr: Expr) -> Simplifier:
    return Simplifier(dict.fromkeys(indices_in(expr), _ANY))
