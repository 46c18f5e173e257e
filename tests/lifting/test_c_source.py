"""The C reader, held against gcc."""

import ctypes
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Const
from tc_onnx.lifting.checking import by_evaluating
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.interpreter import run
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.sources.c import read

HERE = Path(__file__).parent
KERNELS, SEMANTICS, WRAPPING = HERE / "c/kernels.c", HERE / "c/semantics.c", HERE / "c/wrapping.c"
POLYBENCH = HERE.parents[1] / "benchmarks/lifting/kernels/polybench.c"
SIZES = {"m": 4, "n": 5, "k": 3, "lda": 7, "ldb": 8, "ldc": 9, "incx": 2, "incy": 3}
SIZES |= {"ni": 2, "nj": 3, "nk": 4, "nl": 5, "nm": 6, "nr": 2, "nq": 3, "np": 4}
FLAT_LENGTH, ROW_LENGTH = 80, 8


def cases(*paths):
    """The functions that are neither static nor there to call another."""
    names = [
        (path, name) for path in paths for name in re.findall(r"^(?!static)\w+ \*?(\w+)\(", path.read_text(), re.M)
    ]
    return [pytest.param(path, name, id=name) for path, name in names if not name.startswith("call_")]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    if not shutil.which("gcc"):
        pytest.skip("gcc is the reference")
    folder = tmp_path_factory.mktemp("c")

    @cache
    def library(path):
        built = folder / f"{path.stem}.so"
        flags = ["-std=gnu11", "-w", "-shared", "-fPIC", "-fsigned-char", "-ffp-contract=off", "-Wl,-Bsymbolic"]
        subprocess.run(["gcc", *flags, path, "-o", built, "-lm"], check=True)
        return ctypes.CDLL(str(built))

    return library


def random_arguments(program):
    random, arguments, sizes = np.random.default_rng(0), [], {}
    for parameter in program.parameters:
        dtype = parameter.tensor.dtype
        if parameter.is_value and not dtype.is_float:
            sizes[parameter.name] = SIZES[parameter.name.rpartition("_")[2]]
            arguments.append(np.array(sizes[parameter.name], dtype.numpy))
            continue
        unstated = FLAT_LENGTH if parameter.is_flat else ROW_LENGTH
        shape = [e.value if isinstance(e, Const) else sizes.get(e.name, unstated) for e in parameter.tensor.shape]
        values = random.uniform(-1, 1, shape) if dtype.is_float else random.integers(-100, 100, shape)
        arguments.append(np.array(5.0 if parameter.name == "float_n" else values).astype(dtype.numpy))
    return arguments


def run_compiled(library, path, program, arguments):
    """Parameters that the function's heading does not name are globals."""
    function = getattr(library, f"call_{program.name}", None)
    heading = re.search(rf"\b{program.name}\((.*?)\)\s[{{\w]", path.read_text(), re.S)[1]
    passed, shared = [], []
    for parameter, argument in zip(program.parameters, arguments, strict=True):
        if function is None and not re.search(rf"\b{parameter.name}\b", heading):
            variable = (ctypes.c_char * argument.nbytes).in_dll(library, parameter.name)
            shared.append((argument, np.frombuffer(variable, argument.dtype).reshape(argument.shape)))
        elif parameter.is_value:
            passed.append(np.ctypeslib.as_ctypes_type(argument.dtype)(argument.item()))
        else:
            passed.append(ctypes.c_void_p(argument.ctypes.data))
    function = function or library[program.name]
    function.restype = None
    for tensor in program.returned:
        number = np.ctypeslib.as_ctypes_type(tensor.dtype.numpy)
        function.restype = ctypes.POINTER(number) if tensor.shape else number
    for argument, variable in shared:
        variable[...] = argument
    result = function(*passed)
    for argument, variable in shared:
        argument[...] = variable
    return [result[: SIZES["n"]] if tensor.shape else result for tensor in program.returned]


@pytest.mark.parametrize(("path", "name"), cases(SEMANTICS, KERNELS, POLYBENCH))
def test_a_reading_does_what_gcc_does(compiled, path, name):
    program = read(path.read_text(), Hints(name))
    ours, theirs = random_arguments(program), random_arguments(program)
    results = run(program, ours), run_compiled(compiled(path), path, program, theirs)
    before = random_arguments(program)
    assert program.returned or any(not np.array_equal(a, b) for a, b in zip(before, theirs, strict=True))
    for actual, expected in zip([*ours, *results[0]], [*theirs, *results[1]], strict=True):
        if actual.dtype.kind == "f":  # only the last bit of a library function may differ
            np.testing.assert_allclose(actual, expected, rtol=4 * np.finfo(actual.dtype).eps)
        else:
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("path", "name"), cases(KERNELS))
def test_a_lift_does_what_gcc_does(compiled, path, name):
    program = read(path.read_text(), Hints(name))
    ours, theirs = random_arguments(program), random_arguments(program)
    results = by_evaluating()(lift(program), ours), run_compiled(compiled(path), path, program, theirs)
    for actual, expected in zip([*ours, *results[0]], [*theirs, *results[1]], strict=True):
        rounding = 16 * np.finfo(actual.dtype).eps if actual.dtype.kind == "f" else 0  # sums run in another order
        np.testing.assert_allclose(actual, expected, rtol=rounding, atol=rounding)


@pytest.mark.parametrize(("path", "name"), cases(WRAPPING))
def test_integers_wrap_as_they_do_in_gcc(compiled, path, name):
    program = read(path.read_text(), Hints(name))
    ours, theirs = ([np.array(70), np.arange(FLAT_LENGTH, dtype=np.float64)] for _ in range(2))
    by_evaluating()(lift(program), ours)
    run_compiled(compiled(path), path, program, theirs)
    np.testing.assert_array_equal(ours[1], theirs[1])


def test_a_narrow_counter_limits_the_sizes():
    text = "void f(int n, double *x) { for (int i = 0; i < n; i++) for (unsigned char j = i; j < 4; j++) x[i] += j; }"
    lifted, x = lift(read(text, Hints())), np.zeros(300)
    by_evaluating()(lifted, [256, x])
    assert x.sum() == 20
    with pytest.raises(InputError, match="holds where n < 257"):
        by_evaluating()(lifted, [257, x])
