"""Each mechanism of the CUDA kernels, held against NumPy in float64."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.cuda.generate import generate
from tc_onnx.kernels.cuda.space import Schedules
from tc_onnx.kernels.cuda.target import Target, typical_gpu
from tc_onnx.kernels.cuda.tiler import Engine
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.dtypes import BY_NAME
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.operators import BUILTINS, OPERATORS, Kind
from tc_onnx.lang.transform import bind_sizes
from tests.support.kernels import workload_of
from tests.support.machine_code import counts, opcodes
from tests.support.models import normal

PRODUCT = """def product(TYPE(70, 200) A, TYPE(200, 88) B) -> (Y) {
    T(i, j) +=! LEFT * RIGHT
    Y(i, j) = TYPE(T(i, j))
}"""
ATTENTION = """def attention(float(2, 40, 24) Q, float(2, KEYS, 24) K, float(2, KEYS, 24) V, float(40, KEYS) B) -> (Y) {
    P(h, i, k) +=! Q(h, i, d) * K(h, k, d)
    S(h, i, k) = P(h, i, k) + B(i, k)
    M(h, i) max=! S(h, i, k)
    E(h, i, k) = exp(S(h, i, k) - M(h, i))
    Z(h, i) +=! E(h, i, k)
    O(h, i, d) +=! E(h, i, k) * V(h, k, d)
    Y(h, i, d) = O(h, i, d) / Z(h, i)
}"""
ENGINES = [
    {"engine": Engine.SHARED, "threads": 64, "across": 8, "rows": 2, "columns": 4},
    {"engine": Engine.TENSOR, "threads": 64, "across": 4, "rows": 2, "columns": 8},
    {"engine": Engine.TENSOR, "threads": 128, "across": 8, "rows": 2, "columns": 4},
]


def build(gpu, source, *, tf32=False, **schedule):
    workload = workload_of(source)
    workload = replace(workload, typical_sizes=(64,) * len(workload.comprehension.size_variables))
    return generate(workload, Target(gpu, tf32), {"threads": 64} | schedule)


def run(runner, source, *arrays, **schedule):
    return runner.run(build(runner.driver.gpu, source, **schedule), arrays)


def attention(q, k, v, b):
    with np.errstate(invalid="ignore"):
        scores = q.astype(float) @ k.swapaxes(1, 2) + b
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        return powers @ v / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("name", ["float", "half", "bfloat16"])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_tensor_cores_take_either_layout_of_both_factors(each_gpu_runner, name, is_transposed):
    dtype, gpu = BY_NAME[name], each_gpu_runner.driver.gpu
    a, b = normal(70, 200).astype(dtype.numpy), normal(200, 88).astype(dtype.numpy)
    source, inputs = PRODUCT.replace("LEFT * RIGHT", "A(i, k) * B(k, j)"), [a, b]
    if is_transposed:
        source = PRODUCT.replace("LEFT * RIGHT", "A(k, i) * B(j, k)")
        source, inputs = source.replace("70, 200", "200, 70").replace("200, 88", "88, 200"), [a.T, b.T]
    kernel = build(gpu, source.replace("TYPE", name), tf32=True, **ENGINES[2], depth=32, buffers=3, splits=2)
    [y] = each_gpu_runner.run(kernel, inputs)
    assert relative_error(y.astype(float), a.astype(float) @ b.astype(float)) < tolerance(
        min(dtype.significant_bits, 11)
    )
    assert ("tc_multiply" in kernel.source.split("__global__")[1]) == (name == "half" or gpu.capability >= 80)


@pytest.mark.parametrize(("architecture", "is_asynchronous"), [("sm_75", False), ("sm_80", True), ("sm_90", True)])
def test_the_machine_code_of_a_product_in_half(architecture, is_asynchronous):
    source = PRODUCT.replace("LEFT * RIGHT", "A(i, k) * B(k, j)").replace("TYPE", "half")
    found = opcodes(build(typical_gpu(architecture), source, **ENGINES[2], depth=32))
    assert found["HMMA"] > 0
    assert found["LDSM"] > 0
    assert bool(found["LDGSTS"]) == is_asynchronous


def test_without_tf32_a_float_product_keeps_all_its_bits(gpu_runner):
    source = PRODUCT.replace("LEFT * RIGHT", "A(i, k) * B(k, j)").replace("TYPE", "float")
    a, b = normal(70, 200), normal(200, 88)
    errors = [
        relative_error(run(gpu_runner, source, a, b, tf32=tf32, **ENGINES[1], depth=16)[0], a.astype(float) @ b)
        for tf32 in (False, True)
    ]
    assert errors[0] < 1e-6
    assert (errors[1] > 1e-5) == Target(gpu_runner.driver.gpu).uses_tf32


@pytest.mark.parametrize("schedule", ENGINES)
def test_an_online_softmax_meets_masks_infinities_and_nans_as_a_plain_one_does(each_gpu_runner, schedule):
    q, k, v, b = normal(2, 40, 24), normal(2, 100, 24), normal(2, 100, 24, seed=1), normal(40, 100)
    b[0, :70], b[1, 10:], b[2], b[3, 50], b[4, 99] = -np.inf, -np.inf, -np.inf, np.inf, np.nan
    b[5], b[6] = np.arange(100) * 50, np.finfo(np.float32).min
    q[:, 5:7] = 0
    kernel = build(each_gpu_runner.driver.gpu, ATTENTION.replace("KEYS", "100"), tf32=True, **schedule)
    [y] = each_gpu_runner.run(kernel, [q / 4, k, v, b])
    assert "for (int keys" in kernel.source
    assert np.isnan(y[:, 2:5]).all()
    assert relative_error(y, attention(q / 4, k, v, b)) < (
        1e-5 if schedule["engine"] == Engine.SHARED else tolerance(11)
    )


@pytest.mark.parametrize("keys", [1, 32, 33, 300])
def test_one_attention_kernel_serves_any_length_with_no_scratch(gpu_runner, keys):
    kernel = build(gpu_runner.driver.gpu, ATTENTION, **ENGINES[0])
    inputs = [normal(2, 40, 24) / 4, normal(2, keys, 24), normal(2, keys, 24, seed=1), normal(40, keys)]
    assert kernel.launch.scratch.value == 0
    assert relative_error(gpu_runner.run(kernel, inputs)[0], attention(*inputs)) < 1e-5


def test_sums_over_no_keys_are_0(gpu_runner):
    source = ATTENTION.replace("O(h, i, d) / Z(h, i)", "O(h, i, d) + Z(h, i)")
    [y] = run(gpu_runner, source, normal(2, 40, 24), *[normal(2, 0, 24)] * 2, normal(40, 0), **ENGINES[0])
    assert_array_equal(y, np.zeros((2, 40, 24)))


@pytest.mark.parametrize(("columns", "scope"), [(96, "registers"), (3000, "shared"), (70_000, "scratch")])
def test_a_temporary_lives_as_close_as_it_can(gpu_runner, columns, scope):
    source = f"""def f(float(3, {columns}) X) -> (Y) {{
        E(i, j) = exp(X(i, j))    Z(i) +=! E(i, j)    Y(i, j) = E(i, j) / Z(i)
    }}"""
    x, schedule = normal(3, columns), {"threads": 256, "across": 256, "columns": 4}
    homes = Schedules(workload_of(source), Target(gpu_runner.driver.gpu)).tiling(schedule).homes
    assert {home.tensor.name: home.scope for home in homes} == {"E": scope, "Z": "registers"}
    powers = np.exp(x.astype(float))
    assert_allclose(run(gpu_runner, source, x, **schedule)[0], powers / powers.sum(1, keepdims=True), rtol=1e-5)


def test_few_long_rows_are_split_across_blocks_and_always_folded_alike(gpu_runner):
    source, x = "def f(float(2, 50001) X) -> (Y) { Y(i) +=! X(i, j) * X(i, j) }", normal(2, 50001)
    kernel = build(gpu_runner.driver.gpu, source, threads=128, across=128, columns=4, splits=12)
    first, second = (gpu_runner.run(kernel, [x])[0] for _ in range(2))
    assert kernel.launch.blocks.value > 20
    assert_allclose(first, (x.astype(float) ** 2).sum(1), rtol=1e-6)
    assert_array_equal(first, second)


@pytest.mark.parametrize("name", ["uint8", "half", "float", "int64"])
def test_a_map_moves_sixteen_bytes_at_a_time(name):
    source = f"def f({name}(64, 96) X, {name}(96) B) -> (Y) {{ Y(i, j) = {name}(X(i, j) + B(j)) }}"
    n = counts(build(typical_gpu("sm_80"), source, rows=16))
    accesses = sum(count for opcode, count in n.instructions.items() if opcode.startswith("st.global"))
    assert n.store_sectors == n.ideal_store_sectors == accesses * 16
    assert n.load_sectors == n.ideal_load_sectors


def test_a_transpose_wastes_no_sector_on_either_side(gpu_runner):
    source, x = "def f(float(96, 160) X) -> (Y) { Y(i, j) = X(j, i) }", normal(96, 160)
    kernel = build(gpu_runner.driver.gpu, source, across=8, rows=4, columns=4)
    assert_array_equal(gpu_runner.run(kernel, [x])[0], x.T)
    n = counts(build(typical_gpu("sm_80"), source, across=8, rows=4, columns=4))
    assert (n.load_sectors, n.store_sectors) == (n.ideal_load_sectors, n.ideal_store_sectors)


def test_any_schedule_is_cut_down_until_it_fits():
    source = PRODUCT.replace("LEFT * RIGHT", "A(i, k) * B(k, j)").replace("TYPE", "double").replace("70", "4000")
    largest = {
        knob: max(choices)
        for knob, choices in Schedules(workload_of(source), Target(typical_gpu("sm_75"))).space.items()
    }
    assert 0 < build(typical_gpu("sm_75"), source, **largest | {"across": 16}).launch.shared <= 64 << 10


@pytest.mark.parametrize("name", ["float", "double"])
def test_every_real_function(gpu_runner, name):
    functions = sorted(op for op in BUILTINS if OPERATORS[op][0] in (Kind.REAL, Kind.ORDER))
    calls = [f"{op}({', '.join(['A(i)', 'B(i)', 'A(i)'][: OPERATORS[op][1]])})" for op in functions]
    body = "  ".join(f"Y{n}(i) = {text}" for n, text in enumerate(calls))
    source = f"def f({name}(N) A, {name}(N) B) -> ({', '.join(f'Y{n}' for n in range(len(calls)))}) {{ {body} }}"
    special = [0.0, -0.0, 0.5, -1.5, 2.5, 1, np.inf, -np.inf, np.nan]
    a, b = (
        np.append(grid, normal(47, seed=n) * 2).astype(name[0]) for n, grid in enumerate(np.meshgrid(special, special))
    )
    expected = evaluate(workload_of(source).comprehension, [a, b])
    for op, actual, wanted in zip(functions, run(gpu_runner, source, a, b), expected, strict=True):
        assert_allclose(actual, wanted, rtol=8 * np.finfo(a.dtype).eps, err_msg=op)


@pytest.mark.parametrize("name", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integers_wrap_and_never_trap(gpu_runner, name):
    values = ["A(i) + B(i)", "A(i) * B(i)", "-A(i)", "abs(A(i))", "A(i) / B(i)", "A(i) % B(i)", "A(i) + B(i) > A(i)"]
    values += [f"{op}(A(i), B(i))" for op in ("trunc_div", "trunc_mod", "shift_left", "shift_right", "max", "bit_xor")]
    body = "  ".join(f"Y{n}(i) = {text}" for n, text in enumerate(values))
    source = f"def f({name}(N) A, {name}(N) B) -> ({', '.join(f'Y{n}' for n in range(len(values)))}) {{ {body} }}"
    limits = np.iinfo(name)
    edges = np.array(
        [limits.min + 1, limits.max, limits.max - 1, 1, 3, 7, 64, *[limits.min, -1, -7] * (limits.min < 0)], name
    )
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    expected = evaluate(workload_of(source).comprehension, [a, b])
    for text, actual, wanted in zip(values, run(gpu_runner, source, a, b), expected, strict=True):
        assert_array_equal(actual, wanted, err_msg=text)
    with pytest.raises(RunError, match="division by zero"):
        run(gpu_runner, source, a, b * 0)


@pytest.mark.parametrize(
    ("name", "symbol", "fold"), [("bool", "max", np.max), ("int8", "min", np.min), ("int64", "+", np.sum)]
)
def test_rows_of_other_types_are_folded_across_warps(gpu_runner, name, symbol, fold):
    x = (normal(5, 300) > 2.8 if name == "bool" else normal(5, 300) * 30).astype(name)
    [y] = run(gpu_runner, f"def f({name}(5, 300) X) -> (Y) {{ Y(i) {symbol}=! X(i, j) }}", x, across=64, splits=2)
    assert_array_equal(y, fold(x, axis=1))


@pytest.mark.parametrize(("rows", "bad"), [(3, 3), (3, -1), (3, 1 << 40), (0, 0)])
def test_a_gather_out_of_range_is_a_fault_and_reads_nothing_stray(gpu_runner, rows, bad):
    source = "def f(float(N, 8) X, int64(2) I) -> (Y) { Y(i, j) = X(I(i), j) }"
    with pytest.raises(RunError, match="index out of range"):
        run(gpu_runner, source, normal(rows, 8), np.array([0, bad]), rows=4)


def test_a_recomputed_temporary_is_still_checked_against_its_own_extent(gpu_runner):
    source = """def f(float(40) X, float(N) A) -> (Y) {
        D(i) = X(i) + 1 where i in 0:5
        Y(i) = D(i) + A(i) where i in 0:N
    }"""
    x, a = normal(40), normal(6, seed=1)
    assert_array_equal(run(gpu_runner, source, x, a[:5])[0], x[:5] + 1 + a[:5])
    with pytest.raises(RunError, match="index out of range"):
        run(gpu_runner, source, x, a)


@pytest.mark.parametrize("term", ["A(i, k) * (j > 0 ? B(k, 35 / j % 36) : 0)", "A(i, 500 / (71 - k) % 72) * B(k, j)"])
def test_staging_a_factor_divides_only_where_the_source_does(each_gpu_runner, term):
    source = f"""def f(float(20, 72) A, float(72, 36) B) -> (Y) {{
        Y(i, j) +=! {term} where j in 0:36, k in 0:71
    }}"""
    inputs = [normal(20, 72), normal(72, 36)]
    actual = run(each_gpu_runner, source, *inputs, **ENGINES[0], depth=16)
    assert relative_error(actual, evaluate(workload_of(source).comprehension, inputs)) < 1e-6


def test_a_depthwise_convolution_shares_its_loads_between_a_threads_outputs(gpu_runner):
    source = "def f(float(2, 3, 302) X, float(3, 3) W) -> (Y) { Y(n, c, p) +=! X(n, c, p + r) * W(c, r) }"
    inputs, kernel = [normal(2, 3, 302), normal(3, 3)], build(gpu_runner.driver.gpu, source, rows=8, columns=4)
    assert kernel.source.count("W_[") == 3
    assert kernel.source.count("X_[") <= 12  # for 24 terms
    assert relative_error(gpu_runner.run(kernel, inputs), evaluate(kernel.workload.comprehension, inputs)) < 1e-6


def test_indices_keep_64_bits_where_they_need_them(gpu_runner):
    source = """def f(double(997) X) -> (Y, Z) {
        Y(i) = X(i * 6364136223846793005 % 997) where i in 0:200
        Z(i) = i * 100000 * i * 100000 + (i - 100) / 7 where i in 0:200
    }"""
    (y, z), i = run(gpu_runner, source, np.arange(997.0)), np.arange(200)
    assert_array_equal(y, i * 6364136223846793005 % 997)
    assert_array_equal(z, i * i * 10**10 + (i - 100) // 7)


def test_a_tensor_beyond_two_billion_elements_is_addressed_in_64_bits():
    kernel = build(typical_gpu("sm_90"), "def f(uint8(70000, 70000) X) -> (Y) { Y(i) max=! X(i, j) }", across=64)
    assert "tc_wrapping_mul<long long>(70000" in kernel.source


def test_open_sizes_divide_in_32_bits_and_multiply_in_64(gpu_runner):
    source = "def f(float(N) X, int64 S) -> (Y) { Y(i) = (i + S) * S + (i + S) % N where i in 0:N }"
    kernel, largest, i = build(gpu_runner.driver.gpu, source), 2**31 - 1, np.arange(70)
    assert "tc_trunc_" not in kernel.source.split("__global__")[1]
    [y] = gpu_runner.run(kernel, [normal(70)], {"S": largest})
    assert_array_equal(y, (i + largest) * largest + (i + largest) % 70)
    with pytest.raises(InputError, match=str(largest)):
        gpu_runner.run(kernel, [normal(70)], {"S": largest + 1})


def test_a_gather_from_a_table_that_turns_out_empty_reads_nothing(gpu_runner):
    source = "def f(float(N, 8) X, int64(3) At) -> (Y) { Y(i, j) = X(At(i), j) }"
    with pytest.raises(RunError, match="index out of range"):
        run(gpu_runner, source, normal(0, 8), np.zeros(3, np.int64))


@pytest.mark.parametrize("schedule", [{}, ENGINES[0] | {"splits": 2}])
@pytest.mark.parametrize("is_bound", [False, True])
def test_empty_extents(gpu_runner, schedule, is_bound):
    product = workload_of("def f(float(N, K) A, float(K, M) B) -> (Y) { Y(i, j) +=! A(i, k) * B(k, j) }", (), (64,) * 3)
    for n, k, m in ((3, 0, 20), (0, 2, 20), (3, 2, 0)):
        workload = Workload(bind_sizes(product.comprehension, {"N": n, "K": k, "M": m})) if is_bound else product
        kernel = generate(workload, Target(gpu_runner.driver.gpu), schedule)
        assert_array_equal(gpu_runner.run(kernel, [normal(n, k), normal(k, m)])[0], np.zeros((n, m)))


def test_an_empty_temporary(gpu_runner):
    source = """def f(float(3, N) X) -> (Y, Z) {
        Y(i, j) = exp(X(i, j))    Z(i) +=! Y(i, j)
    }"""
    workload = Workload(bind_sizes(workload_of(source).comprehension, {"N": 0}))
    _, z = gpu_runner.run(generate(workload, Target(gpu_runner.driver.gpu), {}), [normal(3, 0)])
    assert_array_equal(z, np.zeros(3))


def test_names_that_cuda_reserves(gpu_runner):
    source = """def main(float(4, int) state, float(int, 8) left) -> (shared) {
        scratch(if, for) +=! state(if, threadIdx) * left(threadIdx, for)
        right(if) max=! scratch(if, for)
        shared(if) = right(if) + scratch(if, 0)
    }"""
    a, b = normal(4, 9), normal(9, 8)
    assert_allclose(run(gpu_runner, source, a, b, **ENGINES[0])[0], (a @ b).max(1) + (a @ b)[:, 0], rtol=1e-5)
