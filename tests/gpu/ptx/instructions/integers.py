"""Arithmetic and logic on integers, bits and predicates, and comparisons."""

import numpy as np

from tests.gpu.ptx.instructions.forms import BITS, FLOAT, INTEGER, form
from tests.gpu.ptx.lanes import RAW, join, split
from tests.gpu.ptx.syntax import CARRY, TYPES

_LOGIC = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_ORDERED = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_FLOAT_COMPARISONS = _ORDERED | {
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}


def _widened(a):
    return a.astype(f"{a.dtype.kind}{2 * a.itemsize}")


def _high_product(a, b):
    if a.itemsize < 8:
        return (_widened(a) * b >> 8 * a.itemsize).astype(a.dtype)
    # The high halves keep their signs, and no partial sum overflows.
    low = 0xFFFFFFFF
    carry = ((a & low).view(np.uint64) * (b & low).view(np.uint64) >> 32).view(a.dtype)
    middle = (a >> 32) * (b & low) + carry
    return (a >> 32) * (b >> 32) + (middle >> 32) + ((a & low) * (b >> 32) + (middle & low) >> 32)


def _quotient(a, b):
    """Rounds towards zero. Division by zero gives an unspecified value and no trap, as on a GPU."""
    return a // b if a.dtype.kind == "u" or min(a.min(), b.min()) >= 0 else (a - np.fmod(a, b)) // b


_BINARY = _LOGIC | {
    "add": np.add,
    "sub": np.subtract,
    "mul.lo": np.multiply,
    "mul.hi": _high_product,
    "div": _quotient,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
}


@form(f"(add|sub|mul.lo|mul.hi|div|rem|min|max).({INTEGER})", f"(and|or|xor).({BITS}|pred)")
def _binary(operands, name, kind):
    return operands.compute(_BINARY[name], kind, kind, kind)


@form("(neg|abs).(s16|s32|s64)", f"(not).({BITS}|pred)")
def _unary(operands, name, kind):
    return operands.compute({"neg": np.negative, "abs": np.abs, "not": np.invert}[name], kind, kind)


@form(f"mad.(lo|hi).({INTEGER})")
def _multiply_add(operands, half, kind):
    multiply = _BINARY[f"mul.{half}"]
    return operands.compute(lambda a, b, c: multiply(a, b) + c, kind, kind, kind, kind)


@form("(mul|mad).wide.([su])(16|32)")
def _wide_multiply(operands, name, sign, bits):
    kind, wide = sign + bits, f"{sign}{2 * int(bits)}"
    if name == "mul":
        return operands.compute(lambda a, b: _widened(a) * _widened(b), wide, kind, kind)
    return operands.compute(lambda a, b, c: _widened(a) * _widened(b) + c, wide, kind, kind, wide)


@form("dp4a().([su])32.([su])32", "dp2a.(lo|hi).([su])32.([su])32")
def _dot_product(operands, half, a_sign, b_sign):
    a_type, b_type = TYPES[a_sign + ("16" if half else "8")], TYPES[b_sign + "8"]
    chosen = {"": slice(4), "lo": slice(2), "hi": slice(2, 4)}[half]

    def dot(a, b, c):
        return (split(a, a_type).astype(np.int32) * split(b, b_type)[..., chosen]).sum(axis=-1, dtype=np.int32) + c

    return operands.compute(dot, "s32", "b32", "b32", "s32")


@form("(add|sub)(c)?()(.cc)?.([su](?:32|64))", "(mad)(c)?.(lo|hi)(.cc)?.(u32|u64)")
def _with_carry(operands, name, takes_carry, half, gives_carry, kind):
    kind = "u" + kind[1:]
    target, *texts = operands.exactly(4 if half else 3)
    reads = [operands.source(text, kind) for text in texts]
    write = operands.target(target, kind)
    read_carry = operands.source(CARRY if takes_carry else "0", "pred")
    write_carry = operands.target(CARRY if gives_carry else "_", "pred")

    def step(batch):
        *factors, b = (read(batch) for read in reads)
        a, carry = _BINARY[f"mul.{half}"](*factors) if half else factors[0], read_carry(batch)
        result = a - b - carry if name == "sub" else a + b + carry
        write(batch, result)
        write_carry(batch, (result > a if name == "sub" else result < a) | (carry & (result == a)))

    return step


@form(f"(shl).({BITS})", f"(shr).({BITS}|{INTEGER})")
def _shift(operands, name, kind):
    # NumPy, like PTX, shifts everything out when the distance is the width or more.
    shift = np.left_shift if name == "shl" else np.right_shift
    return operands.compute(lambda a, by: shift(a, np.minimum(by, 64).astype(a.dtype)), kind, kind, "u32")


@form("shf.(l|r).(wrap|clamp).b32")
def _funnel_shift(operands, direction, mode):
    def shift(low, high, by):
        both, by = join([low, high]), by & 31 if mode == "wrap" else np.minimum(by, 32)
        return (both << by >> 32 if direction == "l" else both >> by).astype(np.uint32)

    return operands.compute(shift, "b32", "b32", "b32", "u32")


def _low_bits(count, dtype):
    return ~(~dtype.type(0) << count.astype(dtype))


@form("bfe.([su](?:32|64))")
def _extract_field(operands, kind):
    dtype = TYPES[kind]

    def extract(a, start, length):
        start, length = (start & 0xFF).astype(dtype), (length & 0xFF).astype(dtype)
        unused = np.maximum(length, 8 * dtype.itemsize) - length
        return np.where(length == 0, 0, a >> start << unused >> unused)

    return operands.compute(extract, kind, kind, "u32", "u32")


@form("bfi.(b32|b64)")
def _insert_field(operands, kind):
    def insert(field, base, start, length):
        place = _low_bits(length & 0xFF, base.dtype) << (start & 0xFF)
        return base & ~place | field << (start & 0xFF) & place

    return operands.compute(insert, kind, kind, kind, "u32", "u32")


@form("prmt.b32")
def _permute(operands):
    def permute(a, b, selectors):
        both, result = join([a, b]), np.uint32(0)
        for position in range(4):
            selector = selectors >> 4 * position
            byte = (both >> 8 * (selector & 7)).astype(np.uint32) & 0xFF
            if (selector & 8).any():
                byte = np.where(selector & 8, (byte >> 7) * 0xFF, byte)
            result = result | byte << 8 * position
        return result

    return operands.compute(permute, "b32", "b32", "b32", "b32")


@form("(popc|clz).(b32|b64)")
def _count_bits(operands, name, kind):
    def count(a):
        if name == "clz":
            for distance in (1, 2, 4, 8, 16, 32):
                a = a | a >> distance
            a = ~a
        return np.bitwise_count(a).astype(np.uint32)

    return operands.compute(count, "u32", kind)


@form("brev.(b32|b64)")
def _reverse_bits(operands, kind):
    def reverse(a):
        bits = np.unpackbits(split(a, np.uint8), axis=-1, bitorder="little")
        return np.packbits(bits[..., ::-1], axis=-1, bitorder="little").view(RAW[a.itemsize])[..., 0]

    return operands.compute(reverse, kind, kind)


@form(
    f"setp.({'|'.join(_ORDERED)}).({INTEGER})",
    f"setp.(eq|ne).({BITS})",
    f"setp.({'|'.join(_FLOAT_COMPARISONS)}).({FLOAT})",
)
def _compare(operands, name, kind):
    return operands.compute((_FLOAT_COMPARISONS if kind[0] == "f" else _ORDERED)[name], "pred", kind, kind)


@form(f"selp.({BITS}|{INTEGER}|{FLOAT})")
def _select(operands, kind):
    def select(a, b, holds):
        # Where every thread agrees, the result keeps the chosen operand's short axes.
        chosen = np.count_nonzero(holds)
        return a if chosen == holds.size else np.where(holds, a, b) if chosen else b

    return operands.compute(select, kind, kind, kind, "pred")
