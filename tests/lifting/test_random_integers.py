"""Loops over C's integer types against gcc, at sizes where they wrap and the lifter's own check does not look."""

import ctypes
import random
import subprocess
from contextlib import suppress

import numpy as np
import pytest

from tc_onnx.errors import InputError
from tc_onnx.lifting.checking import Mismatch, by_evaluating
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.pinning import bound
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.c import read
from tests.support.seeds import seeds

LENGTH, SIZES = 300, (0, 1, 37, 300)
HUGE = 1 << 64
COUNTERS = ["int", "int", "long", "unsigned", "unsigned long", "short"]
NARROW = {"signed char": 1 << 7, "unsigned char": 1 << 8, "short": 1 << 15, "unsigned short": 1 << 16, "_Bool": 1}


def integer(chance, names, depth):
    """Its text, and a bound on its size. It is `HUGE` for all that is unsigned, so that nothing signed overflows."""
    if not depth:
        return chance.choice([*names.items(), *names.items(), (str(number := chance.randint(1, 200)), number)])
    (a, most), (b, other) = integer(chance, names, depth - 1), integer(chance, names, chance.randrange(depth))
    match chance.randrange(9):
        case 0 | 1 | 2:
            op = chance.choice("+--*")
            most = most * other if op == "*" else most + other
            return (f"({a} {op} {b})", most) if most < 1 << 31 else (f"((unsigned){a} {op} (unsigned){b})", HUGE)
        case 3:
            return f"({a} {chance.choice('/%')} {chance.choice([2, 3, 7, 16, 100, -3])})", most
        case 4:
            return f"({a} {chance.choice(['>> 1', '>> 4', '& 7', '& 255', '& -8', '| 1', '^ 5'])})", 2 * most + 255
        case 5:
            name = chance.choice([*NARROW, "unsigned", "unsigned long", "int", "long"])
            return f"(({name}){a})", NARROW.get(name, HUGE if "unsigned" in name else most)
        case 6:
            return f"({a} {chance.choice(['<', '>=', '==', '!='])} {b})", 1
        case 7:
            return f"({a} {chance.choice('<>')} {b} ? {a} : {b})", max(most, other)
    return f"({a} - {(number := chance.randint(1, 200))})" if most < 1 << 30 else f"(~{a})", most + 200


def random_function(seed):
    chance = random.Random(seed)
    counter, inner, stepped = chance.choice(COUNTERS), chance.choice(COUNTERS), chance.choice([*COUNTERS, *NARROW])
    names = {"i": HUGE if "unsigned" in counter else LENGTH, "n": LENGTH}

    def value(**more):
        return integer(chance, names | more, chance.randint(1, 3))[0]

    body = chance.choice(
        [
            f"y[i] = {value()};",
            f"if ({value()} < {value()}) y[i] += x[i];",
            f"y[i] = x[{value()} & 255];",
            f"y[(unsigned){value()} % 50] += x[i];",
            f"y[i] = {value(k=HUGE)}; k += {chance.choice([1, 3, -1, -7, 250])};",
            f"for ({inner} j = 0; j < ({value()} & 15); j += {chance.randint(1, 3)}) y[i] += x[j];",
            f"for ({inner} j = 0; j < n; j++) if ({value(j=HUGE if 'unsigned' in inner else LENGTH)}) y[i] += x[j];",
        ]
    )
    loop = chance.choice(["i = 0; i < n; i++", "i = 0; i != n; ++i", "i = 1; i < n; i += 2", "i = n; i-- > 0;"])
    parameters = f"int n, double x[{LENGTH}], double y[{LENGTH}]"
    return f"void f{seed}({parameters}) {{\n  {stepped} k = 5;\n  for ({counter} {loop}) {{ {body} }}\n}}\n"


def holds(lifted, n):
    with suppress(InputError):
        return bound(lifted, {"n": n})
    return None


@pytest.mark.parametrize("first", seeds(40, 260, step=20))
def test_a_lift_is_what_gcc_computes(first, tmp_path):
    texts = {f"f{seed}": random_function(seed) for seed in range(first, first + 20)}
    (tmp_path / "loops.c").write_text("".join(texts.values()))
    subprocess.run(["gcc", "-w", "-shared", "-fPIC", "loops.c", "-o", "loops.so"], cwd=tmp_path, check=True)
    library, x, compared = ctypes.CDLL(tmp_path / "loops.so"), np.arange(LENGTH) ** 2.0, 0
    for name, text in texts.items():
        try:
            lifted = lift(read(text, Hints()))
        except Mismatch:
            raise
        except Refusal:
            continue
        for n in (n for n in SIZES if holds(lifted, n)):
            ours, theirs = np.zeros(LENGTH), np.zeros(LENGTH)
            library[name](n, x.ctypes, theirs.ctypes)
            by_evaluating()(lifted, [np.array(n, np.int32), x, ours])
            np.testing.assert_array_equal(ours, theirs, err_msg=f"at n = {n}:\n{text}")
            compared += n == LENGTH
    assert compared > len(texts) / 2
