"""Each reading is run by the interpreter, and held against Python itself."""

import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest

from benchmarks.lifting.kernels import python_kernels
from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BY_NAME, FLOAT
from tc_onnx.lifting import interpreter
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.python import read
from tests.lifting import python_cases
from tests.lifting.python_data import arguments, assert_alike

CASES = [f for name, f in vars(python_cases).items() if inspect.isfunction(f) and not name.startswith("_")]


def interpreted(program):
    def function(*given):
        results = interpreter.run(program, [*given, *(p.default for p in program.parameters[len(given) :])])
        return tuple(results) if len(results) > 1 else results[0] if results else None

    return function


def signature(text, **hints):
    parameters = read(text, Hints(**hints)).parameters
    return ", ".join(f"{p.tensor.dtype}{'[]' * len(p.tensor.shape)} {p.name}" for p in parameters)


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_a_reading_does_what_python_does(function):
    rng = np.random.default_rng(0)
    given = dict(zip(inspect.signature(function).parameters, arguments(function, rng), strict=False))
    arrays = {name: x for name, x in given.items() if np.ndim(x)}
    types = {name: BY_NAME[x.dtype.name] for name, x in arrays.items()}
    hints = Hints(function.__name__, {name: x.shape for name, x in arrays.items()}, types)
    program = read(Path(python_cases.__file__).read_text(), hints)
    for _ in range(4):
        assert_alike(interpreted(program), function, arguments(function, rng), strict=False)


@pytest.mark.parametrize("kernel", python_kernels(), ids=lambda kernel: f"{kernel.suite}.{kernel.name}")
def test_a_kernel_is_read_without_hints(kernel):
    program, rng = read(kernel.path.read_text(), Hints(kernel.name)), np.random.default_rng(0)
    given = []
    for tensor in (parameter.tensor for parameter in program.parameters):
        shape = {0: (), 1: (40,)}.get(len(tensor.shape), (4,) * len(tensor.shape))
        value = rng.uniform(0.5, 31, shape) if tensor.dtype.is_float else rng.integers(2, 5, shape)
        given.append(value if shape else value.item())
    if kernel.name == "ger":
        given[1:3] = given[1][:4], given[2][:4]
    function = getattr(importlib.import_module(f"benchmarks.lifting.kernels.{kernel.suite}"), kernel.name)
    assert_alike(interpreted(program), function, given, strict=False)


@pytest.mark.parametrize(
    ("header", "body", "expected"),
    [
        ("a, n, k", "m = n - 1\n for i in range(m): a[i][k + 1] = 0", "double[][] a, int64 n, int64 k"),
        ("a, b", "c = np.zeros_like(a)\n c[0, 0] = b.shape[2]", "double[][] a, double[][][] b"),
        ("a, s", "a *= s\n m, n = a.shape", "double[][] a, double s"),
        ("a, x, y", "for i in range(len(y)): y[i] = a[i] @ x", "double[][] a, double[] x, double[] y"),
        ("a, ids", "for i in ids: a[i] += 1", "double[] a, int64[] ids"),
        ("a, x", "for v in x: a[int(v)] += 1", "double[] a, double[] x"),
        ("a, n", "for i in range(int(n)): a[i] = 0", "double[] a, int64 n"),
        ("a, n", "i = 0\n while i < n: a[0] += 1; i += 1", "double[] a, int64 n"),
        ("a, bits", "a[0] = bits[0] >> 1", "double[] a, int64[] bits"),
        ("a, mask, b", "a[0] = 1 if mask[0] else 1 / b[0] if b[0] else 0", "double[] a, bool[] mask, double[] b"),
        ("a, s=1, k=1, flag=True", "a[k] = s * flag", "double[] a, double s, int64 k, bool flag"),
        ("a: 'NDArray[np.float32]', b: list[list[int]], n: int", "pass", "float[] a, int64[][] b, int64 n"),
    ],
)
def test_use_decides_ranks_and_types(header, body, expected):
    assert signature(f"import numpy as np\ndef f({header}):\n {body}") == expected


def test_hints_settle_what_use_leaves_open():
    text = "def f(a, b, n):\n for i in range(len(a)): a[i] = b[i] / n"
    hints = {"shapes": {"a": (2, 3), "b": (2, 3)}, "types": {"b": FLOAT}, "sizes": {"n": 3}}
    assert signature(text, **hints) == "double[][] a, float[][] b, int64 n"


def test_a_slice_of_what_is_annotated_as_a_list_is_a_copy():
    data = np.ones(2)
    [result] = interpreter.run(read("def f(a: list[float]):\n b = a[:]\n b[0] = 5\n return b", Hints()), [data])
    assert (data.tolist(), result.tolist()) == ([1, 1], [5, 1])


MODULE = """\ufeff'''A script.'''
import sys, time
from numpy import *
try:
\tfrom numba import njit, prange
except ImportError:
\tprange = range
N: int = 2 ** 2
def init_array(a):
\tfor i in range(N): a[i] = i
def square(v): return v * v
@njit(parallel=True)
def kernel(a):
\tfor i in prange(N): a[i] = sqrt(square(a[i]))  # \udcff
def run():
\tfor _ in range(3): print(kernel(zeros(N)))
if __name__ == "__main__":
\tsys.exit(run())
"""


def test_the_kernel_is_found_in_a_script():
    program, data = read(MODULE.replace("\n", "\r\n"), Hints()), -np.arange(5.0)
    interpreter.run(program, [data])
    assert (program.name, program.line, data.tolist()) == ("kernel", 13, [0, 1, 2, 3, -4])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if a[i] > 0: break", "'break'"),
        ("if a[i] > 0: return i", "'return'"),
        ("if a[i] > 0: raise ValueError", "an exception"),
        ("print(a[i])", "the function 'print'"),
        ("a[i] = np.random.rand()", "the function 'numpy.random.rand'"),
        ("a[i] = np.sum(a, where=b)", "with these arguments"),
        ("a[i] = f(a, b)", "calls itself"),
        ("a[i] = count", "'count' is no constant"),
        ("a[i] = table[0]", "'table' is an array that may change"),
        ("a[i] = unknown", "'unknown' is not defined"),
        ("a[i] = a[i / 2]", "a float is used"),
        ("a[i] = 2 ** 70", "64 bits"),
        ("a[i] = 1 / 0", "no real number"),
        ("a[i] = 1j", "'1j' is not understood"),
        ("a[i] = b[a > 0].sum()", "a mask"),
        ("a[0], b[0] = 0, 0; a, b = b, a", "decides which array"),
        ("old = t; t = t + 1; a[i] = old[0]", "two names"),
        ("rows = [[0] * 2] * 2", "all one row"),
        ("rows = [t for _ in a]", "part of something else"),
        ("rows = [[0] * k for k in range(i)]", "differ in length"),
        ("a[i] = ([1, 2] + [3, 4])[0]", "a list is used in arithmetic"),
        ("items = []; items.append(i)", "exactly one item"),
        ("a.flat[i] = 0", "the attribute 'flat'"),
        ("del a", "'del a' is not understood"),
    ],
)
def test_a_refusal_has_its_line_and_reason(body, reason):
    text = "import numpy as np\ncount, table = 0, [1, 2]\ncount += 1\ntable[0] = 3\ndef f(a, b):\n t = np.zeros(3)\n"
    with pytest.raises(Refusal, match=rf"^line 8: .*{reason}"):
        read(f"{text} for i in range(len(a)):\n  {body}", Hints())


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("if v > 0: out.append(v)", "exactly one item"),
        ("out.append(v); out.append(v)", "exactly one item"),
        ("row = [v, v]; out.append(row); row[0] = 0", "changed after"),
    ],
)
def test_a_list_is_refused_where_an_array_would_differ(body, reason):
    with pytest.raises(Refusal, match=rf"^line 4: .*{reason}"):
        read(f"def f(a):\n out = []\n for v in a:\n  {body}\n return out", Hints())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no function"),
        ("def f(a):\n a[0] = = 1", "^line 2: invalid syntax"),
        ("def f(a):\n \0", "^line 1: .*null"),
        ("def f(a):\n a[0] = 1" + " + a[0]" * 900, "^line 1: .*nested too deeply"),
        ("def f(a):\n a[0] = " + "-" * 9000 + "1", "^line 1: .*nested too deeply"),
        ("@timed\ndef f(a): pass", "^line 1: the decorator 'timed'"),
        ("def f(*a): pass", "^line 1: .*any number of arguments"),
        ("def f(a): a[0] = 0\ndef g(a): a[0] = 1", "--function: f, g"),
        ("def f0(a): pass\n" + "".join(f"def f{n + 1}(a): f{n}(a); f{n}(a)\n" for n in range(30)), "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text, Hints())
