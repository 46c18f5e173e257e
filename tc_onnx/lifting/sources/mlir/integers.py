"""What the integer operations compute. Each decides for itself whether its operands have a sign."""

from collections.abc import Callable
from functools import partial

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DType
from tc_onnx.lang.ir import Const, Expr, call, cast, const, select

Formula = Callable[..., Expr]


def signed(value: Expr) -> Expr:
    """As a signed number, the one bit of `true` is -1."""
    return call("neg", cast(value, BY_NAME["int8"])) if value.dtype == BOOL else value


def unsigned(value: Expr) -> Expr:
    return cast(value, unsigned_type(value.dtype))


def unsigned_type(dtype: DType) -> DType:
    return BY_NAME[f"uint{max(dtype.bits, 8)}"]


def wrapped(value: Expr, dtype: DType) -> Expr:
    """Its lowest bits."""
    if dtype == BOOL and value.dtype != BOOL:
        return call("ne", call("bit_and", value, 1), 0)
    return cast(value, dtype)


def _as(view: Callable[[Expr], Expr], formula: str | Formula) -> Formula:
    compute = partial(call, formula) if isinstance(formula, str) else formula
    return lambda *operands: wrapped(compute(*map(view, operands)), operands[0].dtype)


def _bitwise(op: str, logical: str) -> Formula:
    return lambda a, b: call(logical if a.dtype == BOOL else op, a, b)


def _exclusive_or(a: Expr, b: Expr) -> Expr:
    if b == Const(True, BOOL):
        return call("not", a)
    return _bitwise("bit_xor", "ne")(a, b)


def _divided_up(a: Expr, b: Expr) -> Expr:
    return a // b + cast(call("ne", a % b, 0), a.dtype)


def _ones(bits: Expr) -> Expr:
    """Counts them in pairs, in fours and in bytes, and a product adds the bytes up."""
    full = (1 << bits.dtype.bits) - 1
    for width in 1, 2, 4:
        mask = full // ((1 << width) + 1)
        bits = call("bit_and", bits, mask) + call("bit_and", call("shift_right", bits, width), mask)
    return call("shift_right", bits * (full // 255), bits.dtype.bits - 8)


def _leading_zeros(value: Expr) -> Expr:
    bits = unsigned(value)
    for doubling in range(value.dtype.bits.bit_length() - 1):
        bits = call("bit_or", bits, call("shift_right", bits, 1 << doubling))
    return wrapped(value.dtype.bits - _ones(bits), value.dtype)


def _trailing_zeros(value: Expr) -> Expr:
    bits = unsigned(value)
    count = _ones(call("bit_and", call("bit_not", bits), bits - 1))
    return wrapped(call("min", count, value.dtype.bits), value.dtype)


def _high_half(a: Expr, b: Expr) -> Expr:
    """Of the product of two unsigned numbers, by long multiplication of their halves."""
    half = a.dtype.bits // 2

    def split(value: Expr) -> tuple[Expr, Expr]:
        return call("shift_right", value, half), call("bit_and", value, (1 << half) - 1)

    (a_high, a_low), (b_high, b_low) = split(a), split(b)
    carry, middle = split(a_high * b_low + split(a_low * b_low)[0])
    return a_high * b_high + carry + split(a_low * b_high + middle)[0]


def _signed_high_half(a: Expr, b: Expr) -> Expr:
    zero = const(0, a.dtype)
    return cast(_high_half(unsigned(a), unsigned(b)), a.dtype) - select(a < 0, b, zero) - select(b < 0, a, zero)


_SIGNED = {
    "addi": "add", "subi": "sub", "muli": "mul", "divsi": "trunc_div", "remsi": "trunc_mod", "floordivsi": "div",
    "minsi": "min", "maxsi": "max", "shli": "shift_left", "shrsi": "shift_right",
}  # fmt: skip
_UNSIGNED = {"divui": "div", "remui": "mod", "minui": "min", "maxui": "max", "shrui": "shift_right"}

BINARY: dict[str, Formula] = {
    **{name: _as(signed, op) for name, op in _SIGNED.items()},
    **{name: _as(unsigned, op) for name, op in _UNSIGNED.items()},
    "ceildivsi": _as(signed, _divided_up),
    "ceildivui": _as(unsigned, _divided_up),
    "andi": _bitwise("bit_and", "and"),
    "ori": _bitwise("bit_or", "or"),
    "xori": _exclusive_or,
}

UNARY: dict[str, Formula] = {
    "absi": _as(signed, "abs"),
    "ctpop": _as(unsigned, _ones),
    "ctlz": _leading_zeros,
    "cttz": _trailing_zeros,
}

# Each gives the wrapped result, and what did not fit into that.
EXTENDED: dict[str, tuple[Formula, Formula]] = {
    "addui_extended": (BINARY["addi"], lambda a, b: unsigned(BINARY["addi"](a, b)) < unsigned(a)),
    "mului_extended": (BINARY["muli"], _as(unsigned, _high_half)),
    "mulsi_extended": (BINARY["muli"], _as(signed, _signed_high_half)),
}


def _comparison(view: Callable[[Expr], Expr], op: str) -> Formula:
    return lambda a, b: call(op, view(a), view(b))


PREDICATES: dict[str, Formula] = {
    "eq": partial(call, "eq"),
    "ne": partial(call, "ne"),
    **{f"s{op}": _comparison(signed, op) for op in ("lt", "le", "gt", "ge")},
    **{f"u{op}": _comparison(unsigned, op) for op in ("lt", "le", "gt", "ge")},
}
