"""The interpreter's scalar instructions, held against NumPy and exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tc_onnx.lang.operators import OPERATORS, Kind
from tests.gpu.ptx.harness import kernel, run

# The compiler has two front ends, which spell things differently.
ARCHITECTURES = ("sm_80", "sm_120")
C_TYPES = {
    **{np.dtype(f"i{size}"): f"signed {name}" for size, name in {1: "char", 2: "short", 4: "int", 8: "long"}.items()},
    **{np.dtype(f"u{size}"): f"u{8 * size}" for size in (1, 2, 4, 8)},
    np.dtype("f4"): "float",
    np.dtype("f8"): "double",
}
REFERENCES = {
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "round": lambda a: np.trunc(a) + np.copysign(np.abs(a - np.trunc(a)) >= 0.5, a),
    "fma": lambda a, b, c: a.astype(np.longdouble) * b + c,
}


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield


def evaluate(expressions, inputs, result=None, architecture="sm_80"):
    """Each expression of `a`, `b` and `c`, which may also be statements that set `r`."""
    inputs = np.stack(inputs)
    count, outputs = inputs.shape[1], np.zeros((len(expressions), inputs.shape[1]), result or inputs.dtype)
    kind, result_kind = C_TYPES[inputs.dtype], C_TYPES[outputs.dtype]
    lines = [f"{kind} {name} = x[{n * count} + i];" for n, name in enumerate("abc"[: len(inputs)])]
    for n, text in enumerate(expressions):
        lines.append(f"{{ {result_kind} r; {text if ';' in text else f'r = {text};'} y[{n * count} + i] = r; }}")
    run(kernel(f"{kind}* x, {result_kind}* y", "\n".join(lines), architecture), inputs, outputs, blocks=count // 32)
    return outputs


def reals(dtype, seed):
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    edges = [0, -0.0, 1, -1, 0.5, 2.5, -3, np.inf, -np.inf, np.nan, 1e6, -1e22, 88, -100]
    edges += [limits.max / 2, limits.tiny / 8]
    values = np.concatenate([edges * 4, random.normal(size=192) * 10.0 ** random.integers(-3, 3, 192)])
    return random.permutation(values).astype(dtype)


def integers(dtype, seed):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, 128, dtype, endpoint=True)
    values[:64] >>= random.integers(0, limits.bits, 64).astype(dtype)
    values[:4] = limits.min, limits.max, 0, 1
    return random.permutation(values)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("dtype", "suffix"), [(np.float32, "f"), (np.float64, "")])
def test_every_real_operator_matches_numpy(dtype, suffix, architecture):
    arities = {name: arity for name, (kind, arity) in OPERATORS.items() if kind is Kind.REAL}
    inputs = [reals(dtype, seed) for seed in range(3)]
    calls = [f"{name}{suffix}({', '.join('abc'[:arity])})" for name, arity in arities.items()]
    results, limits = evaluate(calls, inputs, architecture=architecture), np.finfo(dtype)
    for (name, arity), result in zip(arities.items(), results, strict=True):
        expected = (REFERENCES.get(name) or getattr(np, name))(*(x.astype(np.float64) for x in inputs[:arity]))
        tolerances = {"rtol": 6 * limits.eps, "atol": 4 * limits.smallest_subnormal}
        np.testing.assert_allclose(result, expected.astype(dtype), **tolerances, err_msg=name)


def test_fast_functions_are_close():
    a, b = np.random.default_rng(0).uniform(0.1, 9, (2, 64)).astype(np.float32)
    cases = {
        "__expf(a)": np.exp(a),
        "__logf(a)": np.log(a),
        "__fdividef(a, b)": a / b,
        "__fdividef(a, b * 1e36f + 1e38f)": 0 * a,
        "rsqrtf(a)": a**-0.5,
        "__frcp_rn(a)": 1 / a,
        "__saturatef(a - b)": np.clip(a - b, 0, 1),
        'asm("tanh.approx.f32 %0, %1;" : "=f"(r) : "f"(a));': np.tanh(a),
    }
    np.testing.assert_allclose(evaluate(list(cases), [a, b]), list(cases.values()), rtol=2e-6)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_calls_pass_structures_and_read_constants(architecture):
    a, b = np.arange(32, dtype=np.float32), np.arange(-16, 16, dtype=np.float32)
    results = evaluate([f"a > 2 ? called(a, (int)b).{field} : 7" for field in "xyzw"], [a, b], None, architecture)
    np.testing.assert_array_equal(results, np.where(a > 2, [a, a * b, (b % 4) ** 2, b], 7))


def nearest(exact, dtype):
    guess = dtype(float(exact))
    neighbours = [guess, np.nextafter(guess, dtype(np.inf)), np.nextafter(guess, dtype(-np.inf))]
    return min(neighbours, key=lambda x: (abs(Fraction(float(x)) - exact), x.view(f"u{x.itemsize}") & 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", ["cancelling", "nearly halfway", "subnormal"])
def test_fma_rounds_once(dtype, case):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    a, b, c = random.uniform(1, 2, (3, 64)).astype(dtype)
    # The product of these is just under 1, by less than a wider sum can show.
    above, below = (np.full(64, 1 + sign * limits.eps, dtype) for sign in (1, -1))
    if case == "cancelling":
        c = -a * b
    elif case == "nearly halfway":
        a, b = above * limits.eps / 2, below
    else:
        a, b, c = above * limits.tiny, below * limits.eps / 2, c * limits.tiny / 4
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in np.stack([a, b, c], axis=1).tolist()]
    assert evaluate(["fma(a, b, c)"], [a, b, c])[0].tolist() == [nearest(value, dtype) for value in exact]


@pytest.mark.parametrize(("dtype", "prefix"), [(np.float32, "__f"), (np.float64, "__d")])
def test_directed_rounding_brackets_the_sum(dtype, prefix):
    a, b = (np.random.default_rng(0).normal(size=(2, 64)) * [[1], [1e-3]]).astype(dtype)
    down, up, inward = evaluate([f"{prefix}add_{mode}(a, b)" for mode in ("rd", "ru", "rz")], [a, b])
    for low, high, x, y in np.stack([down, up, a, b], axis=1).tolist():
        assert low < Fraction(x) + Fraction(y) < high or low == Fraction(x) + Fraction(y) == high
    assert (up <= np.nextafter(down, np.inf)).all()
    np.testing.assert_array_equal(inward, np.where(down > 0, down, up))


def test_comparisons_and_extremes_know_nan():
    a, b = reals(np.float32, 0), reals(np.float32, 1)
    cases = {
        "a < b": a < b,
        "!(a <= b)": ~(a <= b),
        "a != b": a != b,
        "a < b || a > b": (a < b) | (a > b),
        "fmaxf(a, b)": np.fmax(a, b),
        'asm("max.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));': np.maximum(a, b),
        'asm("min.NaN.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b));': np.minimum(a, b),
    }
    np.testing.assert_array_equal(evaluate(list(cases), [a, b]), list(cases.values()))


def truncated(a, b):
    return int(Fraction(a, b))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("dtype", [dtype for dtype in C_TYPES if dtype.kind != "f"], ids=str)
def test_integer_operators_match_python(dtype, architecture):
    bits = 8 * dtype.itemsize
    cases = {
        "(u64)a * b + c": lambda a, b, c: a * b + c,
        "(u64)a - b": lambda a, b, c: a - b,
        "b > 0 || b < 0 && b < -1 ? a / b : 0": lambda a, b, c: truncated(a, b) if b not in (0, -1) else 0,
        "c > 0 ? a % c : 0": lambda a, b, c: a - c * truncated(a, c) if c > 0 else 0,
        "a / 7": lambda a, b, c: truncated(a, 7),
        "a % 24": lambda a, b, c: a - 24 * truncated(a, 24),
        "a < b ? a : b": lambda a, b, c: min(a, b),
        "a > c ? a : c": lambda a, b, c: max(a, c),
        "a < 0 ? -(u64)a : a": lambda a, b, c: abs(a),
        "~a & b | a ^ c": lambda a, b, c: ~a & b | a ^ c,
        f"(u64)a << (b & {bits - 1})": lambda a, b, c: a << b % bits,
        f"a >> (b & {bits - 1})": lambda a, b, c: a >> b % bits,
        "a >> 3 & 15": lambda a, b, c: a >> 3 & 15,
        "(signed char)(a >> 2)": lambda a, b, c: ((a >> 2) + 128) % 256 - 128,
        "(a <= b) != (b == c || !a)": lambda a, b, c: (a <= b) != (b == c or not a),
    }
    inputs = [integers(dtype, seed) for seed in range(3)]
    results = evaluate(list(cases), inputs, architecture=architecture).view(f"u{dtype.itemsize}")
    for (text, reference), result in zip(cases.items(), results, strict=True):
        assert result.tolist() == [reference(*row) % 2**bits for row in np.stack(inputs, axis=1).tolist()], text


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def permuted(a, b, selectors):
    chosen = [(b << 32 | a).to_bytes(8, "little")[selectors >> 4 * n & 7] for n in range(4)]
    return int.from_bytes([255 * (x >> 7) if selectors >> 4 * n & 8 else x for n, x in enumerate(chosen)], "little")


def test_bit_instructions_match_python():
    operands = ' : "=r"(r) : "r"(a), "r"(b), "r"(c));'
    cases = {
        'asm("prmt.b32 %0, %1, %2, %3;"' + operands: permuted,
        'asm("bfe.u32 %0, %1, 5, 9;"' + operands: lambda a, b, c: a >> 5 & 511,
        'asm("bfe.s32 %0, %1, 5, 9;"' + operands: lambda a, b, c: signed(a >> 5, 9),
        'asm("bfe.s32 %0, %1, 28, 9;"' + operands: lambda a, b, c: signed(a >> 28, 4),
        'asm("bfi.b32 %0, %1, %2, 8, 4;"' + operands: lambda a, b, c: b & ~0xF00 | (a & 15) << 8,
        'asm("shl.b32 %0, %1, %2;"' + operands: lambda a, b, c: a << min(b, 32),
        'asm("shr.s32 %0, %1, %2;"' + operands: lambda a, b, c: signed(a, 32) >> min(b, 32),
        'asm("dp2a.hi.u32.s32 %0, %1, %2, %3;"' + operands: (
            lambda a, b, c: a % 65536 * signed(b >> 16, 8) + (a >> 16) * signed(b >> 24, 8) + c
        ),
        'asm("dp4a.s32.u32 %0, %1, %2, %3;"' + operands: (
            lambda a, b, c: sum(signed(a >> n, 8) * (b >> n & 255) for n in (0, 8, 16, 24)) + c
        ),
        "__funnelshift_l(a, b, c)": lambda a, b, c: (b << 32 | a) << c % 32 >> 32,
        "__funnelshift_rc(a, b, c)": lambda a, b, c: (b << 32 | a) >> min(c, 32),
        "__mulhi(a, b)": lambda a, b, c: signed(a, 32) * signed(b, 32) >> 32,
        "__umul64hi((u64)a << 32 | b, (u64)c << 32 | a)": lambda a, b, c: (a << 32 | b) * (c << 32 | a) >> 64,
        "__mul64hi((u64)a << 32 | b, -(i64)c) >> 3": lambda a, b, c: signed(a << 32 | b, 64) * -c >> 67,
        "__clz(a)": lambda a, b, c: 32 - a.bit_length(),
        "__popc(a)": lambda a, b, c: a.bit_count(),
        "__brev(a)": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    }
    inputs = [integers(np.uint32, seed) for seed in range(3)]
    for (text, reference), result in zip(cases.items(), evaluate(list(cases), inputs), strict=True):
        assert result.tolist() == [reference(*row) % 2**32 for row in np.stack(inputs, axis=1).tolist()], text


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_casts_round_and_saturate(dtype):
    a, limits = np.nan_to_num(reals(np.float32, 0)), np.iinfo(dtype)
    assert evaluate(["a"], [a], dtype)[0].tolist() == [min(max(int(x), limits.min), limits.max) for x in a.tolist()]
    whole = integers(dtype, 0)
    assert evaluate(["a"], [whole], np.float32)[0].tolist() == [nearest(x, np.float32) for x in whole.tolist()]


def test_narrow_floats_round_to_nearest():
    a, b = reals(np.float32, 0), reals(np.float32, 1)
    a[:2] = 1 + 2**-11, -1 - 2**-11  # ties
    widen = 'asm("cvt.f32.f16 %0, %1;" : "=f"(r) : "h"((u16)h));'
    scale = 2.0 ** (np.maximum(np.frexp(a)[1], -125) - 11)
    cases = {
        'u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(a));' + widen: a.astype(np.float16),
        'u32 h; asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(h) : "f"(a), "f"(b));' + widen: b.astype(np.float16),
        'u16 h; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(a)); r = __uint_as_float(h << 16);': a.astype(
            ml_dtypes.bfloat16
        ),
        'u32 h; asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(h) : "f"(a), "f"(b)); r = __uint_as_float(h & ~65535);': (
            a.astype(ml_dtypes.bfloat16)
        ),
        'u32 h; asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(h) : "f"(a)); r = __uint_as_float(h);': (
            np.trunc(a / scale + np.copysign(0.5, a)) * scale
        ),
    }
    for (text, expected), result in zip(cases.items(), evaluate(list(cases), [a, b]), strict=True):
        np.testing.assert_array_equal(result, expected.astype(np.float32), err_msg=text)
