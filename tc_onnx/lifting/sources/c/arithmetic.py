"""C's literals, conversions and operators on numbers. A comparison stays a `bool` until it is used as an `int`."""

import codecs
import re

import numpy as np

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, FLOAT, INDEX, INT32, INT64, DType
from tc_onnx.lang.ir import Call, Const, Expr, call, cast, const, index, select
from tc_onnx.lang.numerics import compute
from tc_onnx.lang.operators import DIVISIONS, INFIX
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.headers import UINT32, UINT64

ZERO, ONE = index(0), index(1)
FALSE, TRUE = const(False, BOOL), const(True, BOOL)
_ON_INTEGERS = {
    "/": "trunc_div", "%": "trunc_mod", "&": "bit_and", "|": "bit_or", "^": "bit_xor",
    "<<": "shift_left", ">>": "shift_right",
}  # fmt: skip


def literal(kind: str, text: str) -> Const:
    if kind in ("float", "double"):
        digits = text[:-1] if kind == "float" else text
        value = float.fromhex(digits) if "x" in digits.lower() else float(digits)
        return const(value, FLOAT if kind == "float" else DOUBLE)
    if re.fullmatch(r"""'([ -&(-~]|\\[abfnrtv\\'"]|\\[0-3]?[0-7]{1,2}|\\x[\da-fA-F]{2})'""", text):
        return const(const(ord(codecs.decode(text[1:-1], "unicode_escape")), BY_NAME["int8"]).value, INT32)
    found = re.fullmatch(r"(0x|0b|0(?=\d)|)([\da-f]{1,64})([ul]*)", text.lower())
    if not found or not kind.endswith("int"):
        raise Obstacle(f"a literal of type '{kind}', such as {text[:40]}, cannot be lifted")
    prefix, digits, suffix = found.groups()
    number = int(digits, {"0x": 16, "0b": 2, "0": 8, "": 10}[prefix])
    kinds = "u" if "u" in suffix else "iu" if prefix else "i"
    for dtype in (INT32, UINT32, INT64, UINT64)[2 * ("l" in suffix) :]:
        if dtype.kind in kinds and number <= dtype.limits[1]:
            return const(number, dtype)
    raise Mistake(f"{text} is too large for its type")


def truth(value: Expr) -> Expr:
    return value if value.dtype == BOOL else binary("!=", value, const(0, INT32))


def converted(value: Expr, dtype: DType) -> Expr:
    return truth(value) if dtype == BOOL else cast(value, dtype)


def promoted(dtype: DType) -> DType:
    return INT32 if dtype.bits < 32 else dtype


def common_type(a: DType, b: DType) -> DType:
    """Unlike in the language, unsigned wins over signed."""
    return max(promoted(a), promoted(b), key=lambda dtype: (dtype.is_float, dtype.bits, dtype.kind == "u"))


def unary(symbol: str, value: Expr) -> Expr:
    value = cast(value, promoted(value.dtype))
    if symbol == "~" and value.dtype.is_float:
        raise Mistake("'~' needs an integer")
    return value if symbol == "+" else operation("neg" if symbol == "-" else "bit_not", value)


def binary(symbol: str, left: Expr, right: Expr) -> Expr:
    dtype = common_type(left.dtype, right.dtype)
    if dtype.is_float and symbol in _ON_INTEGERS and symbol != "/":
        raise Mistake(f"'{symbol}' needs integers")
    if symbol in ("<<", ">>"):
        dtype = promoted(left.dtype)
    name = INFIX[symbol] if dtype.is_float or symbol not in _ON_INTEGERS else _ON_INTEGERS[symbol]
    return operation(name, cast(left, dtype), cast(right, dtype))


def choice(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    if isinstance(condition, Const):
        return chosen if condition.value else otherwise
    return select(condition, chosen, otherwise)


def operation(name: str, *operands: Expr) -> Expr:
    """What C calls an integer constant expression comes out as a `Const`."""
    result = call(name, *operands)
    known = [operand for operand in result.operands if isinstance(operand, Const) and not operand.dtype.is_float]
    if len(known) < len(operands) or (name in DIVISIONS and known[1].value == 0):
        return result
    with np.errstate(all="ignore"):
        value = compute(name, [np.asarray(operand.value, operand.dtype.numpy) for operand in known], result.dtype)
    return const(value.item(), result.dtype)


def plus(a: Expr, b: Expr) -> Expr:
    return b if a is ZERO else a if b is ZERO else operation("add", a, b)


def minus(a: Expr, b: Expr) -> Expr:
    return a if b is ZERO else operation("sub", a, b)


def times(a: Expr, b: Expr) -> Expr:
    return ZERO if ZERO in (a, b) else b if a is ONE else a if b is ONE else operation("mul", a, b)


def as_index(value: Expr) -> Expr:
    """Arithmetic in `size_t` has the same bits in the type of indices, and needs no casts there."""
    if value.dtype.is_float:
        raise Mistake("a subscript or a size must be an integer")
    match value:
        case Call("cast", (inner,)) if value.dtype.bits == INDEX.bits and not inner.dtype.is_float:
            return as_index(inner)
        case Call("add" | "sub" | "mul" as name, operands) if value.dtype == UINT64:
            return operation(name, *map(as_index, operands))
    return index(value)


def exact_quotient(count: Expr, divisor: int) -> Expr | None:
    """None unless the count's form shows that it is a multiple."""
    match count:
        case _ if divisor == 1:
            return count
        case Const(value) if value % divisor == 0:
            return index(value // divisor)
        case Call("cast", (Call("mul", (a, b)) as product,)) if product.dtype == INT32:  # C lets no `int` overflow
            return exact_quotient(times(index(a), index(b)), divisor)
        case Call("mul", (a, b)):
            if (quotient := exact_quotient(b, divisor)) is not None:
                return times(a, quotient)
            if (quotient := exact_quotient(a, divisor)) is not None:
                return times(quotient, b)
        case Call("add" | "sub" as name, (a, b)):
            first, second = exact_quotient(a, divisor), exact_quotient(b, divisor)
            if first is not None and second is not None:
                return operation(name, first, second)
    return None
