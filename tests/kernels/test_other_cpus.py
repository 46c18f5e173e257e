"""NEON kernels run under an emulator. QEMU has no AVX-512, so that code is only read."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.accuracy import relative_error
from tc_onnx.kernels.cpu.target import AARCH64, typical_target
from tc_onnx.lang.evaluate import evaluate
from tests.kernels.test_vector_math import EXACT, MOST_ULPS, SPECIAL
from tests.support.convnets import random_convnet
from tests.support.cpu_code import (
    MULTIPLY_ADD,
    Emulator,
    assembly,
    innermost_loops,
    stack_traffic,
    toolchain_for,
)
from tests.support.kernels import MATMUL, first_choice, workload_of
from tests.support.models import model_from_text, normal, oracle
from tests.support.translations import run_translation, translate

NEON = typical_target("neon")
PRODUCTS = {
    "matmul": "def f(float(120, 384) A, float(384, 1440) W) -> (Y) { Y(i, j) +=! A(i, k) * W(k, j) }",
    "winograd": "def f(float(36, 50, 64) A, float(36, 64, 64) W) -> (Y) { Y(p, i, j) +=! A(p, i, k) * W(p, k, j) }",
    "scores": "def f(float(12, 96, 64) Q, float(12, 64, 96) K) -> (Y) { Y(h, i, j) +=! Q(h, i, k) * K(h, k, j) }",
}


@pytest.fixture(scope="module")
def neon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neon")
    if not (qemu := shutil.which(f"qemu-{AARCH64}")):
        pytest.skip("qemu-aarch64 is not installed")
    toolchain = toolchain_for(NEON, folder)
    libc = Path(subprocess.check_output([*toolchain.command, "-print-file-name=libc.so.6"], text=True).strip())
    if not libc.is_absolute():
        pytest.skip("there is no C library for aarch64 to run with")
    return Emulator(toolchain, folder, [qemu, "-L", libc.resolve().parents[1]])


def assert_model_is_right(neon, model, feeds, folder):
    translation, kernel_of = translate(model, folder), cache(lambda workload: first_choice(workload, NEON))

    def run(workload, inputs, sizes=None):
        return neon.run(kernel_of(workload), inputs, sizes)

    for feed in feeds:
        assert relative_error(run_translation(translation, feed, run=run), oracle(model, feed)) < 2e-5


@pytest.mark.parametrize("name", ["neon", "avx512"])
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_product_fills_the_registers_and_does_not_spill(name, product, tmp_path):
    target = typical_target(name)
    toolchain, kernel = toolchain_for(target, tmp_path), first_choice(workload_of(PRODUCTS[product], "W"), target)
    if "-fno-tree-ter" not in toolchain.flags:
        pytest.skip("this reads gcc's assembly")
    assert 16 <= kernel.schedule["0.rows"] * kernel.schedule["0.vectors"] < target.instructions.registers
    loops = [loop for loop in innermost_loops(assembly(kernel, toolchain)) if any(map(MULTIPLY_ADD.search, loop))]
    assert loops
    assert not [line for loop in loops for line in stack_traffic(loop)]
    largest = max(loops, key=len)
    multiply_adds = list(filter(MULTIPLY_ADD.search, largest))
    assert len(multiply_adds) > 0.6 * len(largest)
    assert name != "neon" or all(line.endswith(".s[0]") for line in multiply_adds)


def test_a_product_with_tails(neon):
    a, w, b = normal(37, 53), normal(53, 101), normal(101)
    [y] = neon.run(first_choice(workload_of(MATMUL, "WB"), NEON), [a, w, b])
    assert_allclose(y, a.astype(float) @ w + b, atol=2e-5)


def test_attention(neon, tmp_path):
    model = model_from_text("""g (float[3, 13, 10] q, float[3, 10, 19] k, float[3, 19, 10] v) => (y) {
        s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)
    }""")
    assert_model_is_right(
        neon, model, [{"q": normal(3, 13, 10), "k": normal(3, 10, 19), "v": normal(3, 19, 10)}], tmp_path
    )


def test_winograd_and_depthwise_convolutions(neon, tmp_path):
    text = """g (float[1, 32, 24, 24] x) => (y) {
        c = Conv<pads=[1, 1, 1, 1]>(x, w)  r = Relu(c)  y = Conv<group=32, pads=[1, 1, 1, 1]>(r, d)
    }"""
    model = model_from_text(text, w=normal(32, 32, 3, 3), d=normal(32, 1, 3, 3))
    assert_model_is_right(neon, model, [{"x": normal(1, 32, 24, 24)}], tmp_path)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_network(neon, seed, tmp_path):
    assert_model_is_right(neon, *random_convnet(seed), tmp_path)


def test_open_sizes_with_every_remainder(neon):
    source = """def f(float(M, 5) A, float(5, N) B) -> (Y) {
        T(i, j) +=! A(i, k) * B(k, j)
        Top(i) max=! T(i, j) - 100.0
        Y(i, j) = T(i, j) - Top(i)
    }"""
    kernel = first_choice(workload := workload_of(source, typical_sizes=(3, 8)), NEON)
    for n in range(14):
        inputs = [normal(1 + 5 * n % 11, 5), normal(5, n)]
        assert_allclose(neon.run(kernel, inputs)[0], evaluate(workload.comprehension, inputs)[0], rtol=1e-5)


def test_vector_maths_keep_their_stated_errors(neon):
    everywhere = np.arange(0, 1 << 32, 400_009, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate([SPECIAL, everywhere, np.linspace(-12, 12, 10_001, dtype=np.float32)])
    functions = EXACT | {"sqrt": np.sqrt}
    body = "  ".join(f"Y{name}(i) = {name}(X(i))" for name in functions)
    source = f"def f(float({len(x)}) X) -> ({', '.join(f'Y{name}' for name in functions)}) {{ {body} }}"
    for name, actual in zip(functions, neon.run(first_choice(workload_of(source), NEON), [x]), strict=True):
        with np.errstate(all="ignore"):
            exact = functions[name](x.astype(np.float64))
            rounded = exact.astype(np.float32)
        finite = np.isfinite(rounded)
        assert_array_equal(actual[~finite], rounded[~finite])
        ulps = np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))
        assert ulps.max() <= MOST_ULPS.get(name, 0.5), name


def test_min_and_max_keep_nan_and_fmin_and_fmax_drop_it(neon):
    x, z = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    exact = {"max": np.maximum, "min": np.minimum, "fmax": np.fmax, "fmin": np.fmin}
    cases = {f"{name}(X(i), {text})": f(x, y) for name, f in exact.items() for text, y in (("Z(i)", z), ("0.5", 0.5))}
    body = "  ".join(f"Y{n}(i) = {case}" for n, case in enumerate(cases))
    outputs = ", ".join(f"Y{n}" for n in range(len(cases)))
    workload = workload_of(f"def f(float({len(x)}) X, float({len(x)}) Z) -> ({outputs}) {{ {body} }}")
    assert_array_equal(neon.run(first_choice(workload, NEON), [x, z]), list(cases.values()))


def test_doubles(neon):
    source = """def f(double(37, 70) A, double(21, 70) B) -> (Y, Top) {
        T(i, j) +=! (k <= i ? A(i, k) : 0) * B(j, k)
        Y(i, j) = j < i ? sqrt(abs(T(i, j))) : fmin(T(i, j), 0.5) / 3
        Top(i) max=! Y(i, j)
    }"""
    inputs, workload = [normal(37, 70).astype(float), normal(21, 70).astype(float)], workload_of(source)
    actual = neon.run(first_choice(workload, NEON), inputs)
    assert relative_error(actual, evaluate(workload.comprehension, inputs)) < 1e-12


def test_halves(neon):
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    source = "def f(half(65536) X) -> (Y) { Y(i) = half(float(X(i)) * 0.3) }"
    with np.errstate(all="ignore"):
        expected = (every.astype(np.float32) * np.float32(0.3)).astype(np.float16)
    assert_array_equal(neon.run(first_choice(workload_of(source), NEON), [every])[0], expected)
