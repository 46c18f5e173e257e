"""Any text gives definitions or an error of ours. `TC_FUZZ_SECONDS` and `TC_FUZZ_SEED` say how long and from where."""

import os
import random
import re
import time
from contextlib import suppress
from itertools import count

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BY_NAME
from tc_onnx.lang.expressions import FUNCTIONS
from tc_onnx.lang.parser import definitions, parse
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.syntax import SourceError

PROGRAMS = [
    """def dense(float(R, K) X, float(U, K) W, float(U) B) -> (Y) {
        Y(r, u) +=! X(r, k) * W(u, k)  # a comment
        Y(r, u) = fmax(Y(r, u) + B(u), 0) <=> relu(Y(r, u))
    }""",
    """def pool(half(C, N) X, int32 stride, int64 width) -> (half(C, P) Y, At) {
        Y(c, p) max= X(c, stride * p + u) where u in 0:width
        At(c) argmax=! Y(c, p) * 0.5 where p in 1:Y.1
    }""",
    """def count(int32(N) Bin, double(N, 3) X, uint8 B) -> (double(B, 3) H, Total, Wide) {
        H(Bin(i), d) += X(i, d)
        Total *=! H(b, 0) / 2E-3
        Wide(checked(Bin(i) % 4, B), 2 * i + k + 1) min=! k where k in -1:2
    }""",
    """def pad(float(N) X, float(2 * M + 1) Z, float gain, bool flag) -> (Y, int32(N) V) {
        Y(p) = p >= 1 && p <= N || !flag ? v * gain() : Z(p / 2) where p in 0:N + 2, v = X(p - 1)
        V(p) = int32(-Y(min(p, N - 1))) + p where exists X(p)
    }""",
]
SYMBOLS = (
    "+ - * / % ( ) { } , ? : = < > ! -> <=> <= >= == != && || += *=! min= max=! argmin=! [ . # def where in exists"
)
NUMBERS = f"0 1 2 7 -1 .5 1e999 nan inf 0x7f 1.5f 2147483648 9223372036854775807 {'9' * 5000} X.0 X.{'7' * 5000}"
GROUPS = [SYMBOLS.split(), NUMBERS.split(), list(BY_NAME), sorted(FUNCTIONS), list("+-*/%"), list("\0\r\n\t\ufeffé²٣")]
TOKEN = re.compile(r"#.*\n|(?:arg)?(?:min|max|[+*])=!?|[\w.]+(?:(?<=\dE)-\d)?|<=>|->|[<>=!]=|&&|\|\||\S")


def expression(chance, names, depth):
    """One that is well formed, and so gets past the grammar."""
    if depth == 0 or chance.random() < 0.3:
        return chance.choice(chance.choice([names, names, GROUPS[1][:13]]))
    a, b, c = (expression(chance, names, depth - 1) for _ in range(3))
    function = chance.choice(chance.choice([names, ["min", "max", "checked"], *GROUPS[2:4]]))
    infix = f"({a} {chance.choice(GROUPS[4])} {b})"
    return chance.choice(
        [infix, infix, f"-{a}", f"({a} < {b} ? {c} : {a})", f"{function}({a})", f"{function}({a}, {b})"]
    )


def mutated(chance):
    tokens = TOKEN.findall(chance.choice(PROGRAMS))
    names = [token for token in tokens if token.isidentifier() and token not in (*GROUPS[0], *BY_NAME)]
    for _ in range(chance.choice([1, 1, 1, 2, 3, 6])):
        at = chance.randrange(len(tokens))
        leaves = [n for n, token in enumerate(tokens[:-1]) if token[0].isalnum() and tokens[n + 1] in "),+-*:"]
        match chance.randrange(10):
            case 0:
                del tokens[at : at + chance.randint(1, 3)]
            case 1:
                tokens.insert(at, chance.choice(chance.choice(GROUPS)))
            case 2:
                tokens[at:at] = tokens[at : at + chance.randint(1, 8)] * chance.choice([1, 2, 150])
            case 3 | 4:
                tokens[at] = chance.choice(next((group for group in GROUPS[::-1] if tokens[at] in group), names))
            case _:
                tokens[chance.choice(leaves)] = expression(chance, names, chance.randint(0, 3))
    return " ".join(tokens)


def soup(chance):
    tokens = (chance.choice(chance.choice([*GROUPS, ["X", "Y", "i", "N"]])) for _ in range(chance.randint(0, 12)))
    return chance.choice(["", "def f(", "def f(float(N) X) -> (Y) { Y(i) = "]) + chance.choice(["", " "]).join(tokens)


def is_accepted(source, chance):
    try:
        found = definitions(source)
    except SourceError:
        return False
    for definition in found.values():
        with suppress(InputError):
            scalars = {name: chance.randint(-1, 4) for name in definition.static_scalars}
            parse(format_comprehension(definition.comprehension(scalars, accumulates=True)))
    return True


def test_the_programs_are_valid_as_their_tokens():
    for source in PROGRAMS:
        assert parse(" ".join(TOKEN.findall(source))) == parse(source)


def test_only_our_own_errors_escape():
    deadline = time.monotonic() + float(os.environ.get("TC_FUZZ_SECONDS", "1"))
    verdicts = set()
    for tried, seed in enumerate(count(int(os.environ.get("TC_FUZZ_SEED", "0")))):
        if tried >= 100 and time.monotonic() > deadline:
            break
        chance = random.Random(seed)
        source = soup(chance) if seed % 5 == 0 else mutated(chance)
        try:
            verdicts.add(is_accepted(source, chance))
        except Exception as error:
            error.add_note(f"TC_FUZZ_SEED={seed} gives:\n{source[:2000]}")
            raise
    assert verdicts == {True, False}
