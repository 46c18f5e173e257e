import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.accuracy import relative_error
from tc_onnx.errors import InputError
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.dtypes import DOUBLE, HALF
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.formulas import FORMULAS
from tc_onnx.lang.gradients import backward
from tc_onnx.lang.ir import number
from tc_onnx.lang.operators import OPERATORS, Kind
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension, format_statement
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.transform import bind_sizes, value_of
from tc_onnx.lang.traverse import walk
from tests.support.comprehensions import random_case
from tests.support.kernels import first_choice
from tests.support.layers import check_gradients
from tests.support.plans import fused, run_plan
from tests.support.seeds import seeds

SEEDS = seeds(30)
SIZES = {"N": 7, "M": 4, "T": 3}
WITHOUT_DERIVATIVE = ["lgamma", "tgamma"]
FUNCTIONS = [name for name, (kind, _) in OPERATORS.items() if kind in (Kind.REAL, Kind.SPECIAL)]


def define(parameters, body, outputs="Y"):
    return parse(f"def f({parameters}) -> ({outputs}) {{ {body} }}")["f"]


def over_tensors(body, outputs="Y"):
    return define("double(N) X, double(N, M) A, double(T) F, int64(N) I", body, outputs)


def inputs_for(forward, sizes=SIZES):
    random = np.random.default_rng(1)
    shapes = ([value_of(extent, sizes) for extent in tensor.shape] for tensor in forward.inputs)
    return [
        np.asarray(random.standard_normal(shape) if tensor.dtype.is_float else random.integers(0, 3, shape))
        for tensor, shape in zip(forward.inputs, shapes, strict=True)
    ]


def gradient(body, x):
    """Of the sum of `Y`."""
    forward, x = define("double(N) X", body), np.array(x, float)
    return evaluate(backward(forward, [0]), [x, np.ones_like(*evaluate(forward, [x]))])[0]


@pytest.mark.parametrize("name", sorted({*FUNCTIONS, *FORMULAS, "abs", "min", "max"}.difference(WITHOUT_DERIVATIVE)))
def test_each_builtin(name):
    arity = FORMULAS[name][0] if name in FORMULAS else OPERATORS[name][1]
    forward = define("double(4, N) X", f"Y(i) = {name}({', '.join(f'X({n}, i)' for n in range(arity))})")
    x = np.random.default_rng(2).uniform(0.1, 0.9, (4, 8)) + (name == "acosh")
    if name not in ("acosh", "log", "log2", "log10", "sqrt", "pow", "y0", "y1", "rsqrt", "erfcinv", "normcdfinv"):
        x *= np.resize([1, -1, -1, 1, 1], x.shape)
    check_gradients(forward, [x])


@pytest.mark.parametrize("name", WITHOUT_DERIVATIVE)
def test_a_builtin_with_no_derivative_is_refused_only_where_one_is_needed(name):
    forward = define("double(N) X, double(N) Z", f"Y(i) = {name}(X(i)) * Z(i)")
    with pytest.raises(InputError, match=f"no derivative of '{name}'"):
        backward(forward, [0])
    assert len(backward(forward, [1]).statements) == 1


SOLVED = [
    "Y(i) = X(i) * X(i) - X(i) / (2 + pow(X(i), 2)) + pow(X(i), 3) + pow(X(i), 0)",
    "Y(i, j) = A(i, j) * X(i) + F(0)",
    "Y(j, i) = A(i, j)",
    "Y(i) = A(i, i)",
    "Y(i) = X(i + 2) * X(i)",
    "Y(i) = X(N - 1 - i) where i in 0:N",
    "Y(i) = X(3 * i + 1)",
    "Y(p) +=! X(p + t) * F(t)",
    "Y(p) +=! X(2 * p + t) * F(t)",
    "Y(p) +=! X(p + 2 * t) * tanh(F(t))",
    "Y(p) +=! X(3 * p + t) where t in 0:2",
    "Y(p) +=! (p + t >= 1 && p + t <= N ? X(p + t - 1) : 0.0) * F(t) where p in 0:N",
    "Y(p) +=! p >= t ? X(p - t) * F(t) : 0.0 where p in 0:N",
    "Y(p, q) = X(T * p + q) where p in 0:2, q in 0:T",
    "Y(n) = A(n / M, n % M) where n in 0:N * M",
    "Y(n) = X(n / 2) where n in 0:2 * N",
    "Y(i) = i < T ? F(i) : X(i - T) where i in 0:N + T",
    "Y(i) +=! A(i, i + k) where k in 0:2, i in 0:2",
    "Y(i) +=! X(i) where k in 0:T",
    "Y(i, j) +=! A(i, k) * A(j, k)",
    "Y(j) +=! max(X(i), 0) * A(i, j) / N",
    "Y(j) +=! X(i) > 0 ? sqrt(X(i)) * A(i, j) : 0.0",
    "Y(i) max=! A(i, j)",
    "Y(p) min=! exp(X(2 * p + t)) / 3 where t in 0:3",
    "Y(j) *=! A(i, j)",
    "Y(i) = X(i)  Y(i) += A(i, j)  Y(i) max= A(i, j) * 2  Y(i) *= X(i)",
    "S +=! X(i) * X(i)  U(i) = X(i) / sqrt(S)  Y(i) = U(i) * S + U(0)",
    "Y(i) = v > 0 ? v * v : sin(v) where v = X(i) + F(1)",
    "Y(i) = v > 0 ? v * v : v < -0.5 ? v : 0.0 where v = tanh(X(i))",
    "Y(i) = double(int32(X(i))) * floor(X(i)) + X(i) * I(i)",
    "Y(b) +=! checked(I(i), T) == b ? X(i) * X(i) : 0.0 where b in 0:T",
    "Y(b, j) max=! checked(I(i), 3) == b ? tanh(A(i, j)) : -inf where b in 0:3  Y(b, j) = max(Y(b, j), -9)",
    "Y(b) = F(b)  Y(I(i)) += X(i) * X(i)",
    "Y(2 * i + t) +=! X(i) * F(t)",
    "Y(b) *=! I(i) == b ? X(i) : 1.0 where b in 0:2",
]
SCATTERED = [
    "Y(i) = X(I(i))",
    "Y(i, j) = A(I(i), j) * X(i)",
    "Y(i) = A(i, I(i)) + A(I(i), 1)",
    "Y(i) = A(I(i), I(N - 1 - i))",
    "Y(i, j) = max(A(I(i), j), 0)",
    "Y(i) +=! X(I(i) + t) * F(t)",
    "Y(i) = I(i) > 0 ? F(I(i) - 1) : 0.0",
    "Y(i) = i > 0 ? F(I(i - 1)) : 0.0 where i in 0:N",
    "Y(i) = F(i % T) * X(i) where i in 0:N",
    "Y(i) = X(min(2 * i, N - 1)) where i in 0:N",
]


@pytest.mark.parametrize("body", SOLVED + SCATTERED)
def test_against_finite_differences(body):
    forward = over_tensors(body)
    derived = check_gradients(forward, inputs_for(forward))
    check_gradients(bind_sizes(forward, SIZES), inputs_for(forward))
    added = [statement for statement in derived.statements if "_grad" in statement.target.name]
    assert any(map(as_scatter, added)) == (body in SCATTERED)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_comprehensions(seed):
    start = {0: "convolution", 1: "attention"}.get(seed % 10)
    check_gradients(*random_case(seed, most_statements=6, open_sizes=seed % 2 and not start, dtype=DOUBLE, start=start))


@pytest.mark.parametrize("seed", seeds(5))
def test_gradients_run_as_fused_kernels(runner, seed):
    forward, inputs = random_case(500 + seed, most_statements=4, open_sizes=seed % 2)
    derived = backward(forward, [n for n, tensor in enumerate(forward.inputs) if tensor.dtype.is_float][:3])
    inputs = [*inputs, *(np.asarray(np.cos(output)) for output in evaluate(forward, inputs))]

    def run(workload, *arguments):
        return runner.run(first_choice(workload, runner.toolchain.host), *arguments)

    assert relative_error(run_plan(fused(derived), derived, inputs, run), evaluate(derived, inputs)) < 1e-4


def test_a_product_has_two_plain_products_and_no_forward_pass():
    derived = backward(define("float(M, K) A, float(K, N) B", "Y(i, j) +=! A(i, k) * B(k, j)"), [0, 1])
    assert sorted(format_statement(statement).split(" where")[0] for statement in derived.statements) == [
        "A_grad(i, j) +=! Y_grad(i, k) * B(j, k)",
        "B_grad(i, j) +=! Y_grad(k, j) * A(k, i)",
    ]


@pytest.mark.parametrize("data", ["X(c, p + t)", "X(c, p + 2 * t)", "max(X(c, p + t), 0) / 3"])
def test_the_gradients_of_a_convolution_are_products_over_as_many_indices(data):
    derived = backward(define("float(C, N) X, float(F, C, T) W", f"Y(f, p) +=! {data} * W(f, c, t)"), [0, 1])
    sums = [statement for statement in derived.statements if statement.reduction]
    assert [(len(statement.extents), bool(as_contraction(statement))) for statement in sums] == [(4, True)] * 2
    [of_data] = (statement for statement in sums if statement.target.shape == derived.inputs[0].shape)
    assert [extent.name for _, extent in of_data.reduced] == ["F", "T"]


STRIDED = [
    "Y(f, p) +=! X(c, 2 * p + t) * W(f, c, t)",
    "Y(f, p) +=! X(c, 3 * p + 2 * t + 1) * W(f, c, t)",
    "Y(f, p) +=! X(c, 4 * p + 2 * t) * W(f, c, t)",
    "Y(f, p) +=! tanh(X(c, 2 * p + t)) * W(f, c, t)",
    "Y(f, p) +=! (x >= 0 && x < N ? X(c, x) : 0.0) * W(f, c, t) where p in 0:N / 2, x = 2 * p + t - 1",
]


@pytest.mark.parametrize("body", STRIDED)
def test_the_gradient_of_a_strided_convolution_meets_each_tap_once_for_each_stride(body):
    forward = define("double(C, N) X, double(F, C, T) W", body)
    for taps, length in ((3, 12), (1, 7), (4, 9)):
        sizes = {"C": 1, "F": 2, "N": length, "T": taps}
        check_gradients(forward, inputs_for(forward, sizes))
        derived = bind_sizes(backward(forward, [0]), sizes | {"N": 120})
        sums = [statement for statement in derived.statements if statement.reduction]
        terms = sum(math.prod(map(number, statement.extents.values())) for statement in sums)
        assert all(map(as_contraction, sums))
        assert terms == 2 * taps * 120 // int(re.search(r"(\d) \* p", body)[1])


@pytest.mark.parametrize("strides", [(2, 2), (1, 3), (3, 2)])
def test_a_strided_convolution_spreads_an_infinite_gradient_only_over_its_window(execute, strides):
    body = "Y(f, p, q) +=! X({} * p + t, {} * q + u) * W(f, t, u)".format(*strides)
    source = format_comprehension(backward(define("float(H, N) X, float(F, T, U) W", body), [0]))
    weights = np.arange(1, 19, dtype=np.float32).reshape(2, 3, 3)
    slopes = np.ones((2, 4 // strides[0] + 1, 5 // strides[1] + 1), np.float32)
    slopes[0, 0, 0] = np.inf
    expected = np.zeros((7, 8))
    for (f, p, q), slope in np.ndenumerate(slopes):
        expected[strides[0] * p :, strides[1] * q :][:3, :3] += slope * weights[f]
    assert_array_equal(execute(source, np.zeros((7, 8), np.float32), weights, slopes)[0], expected)


@pytest.mark.parametrize("body", ["Y(p) +=! X(2 * p + t) where t in 0:2", "Y(n) = X(n + 1)"])
def test_windows_that_do_not_overlap_need_no_sum(body):
    assert [statement.reduction for statement in backward(define("float(N) X", body), [0]).statements] == [None]


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("Y *=! X(i)", [2, 3, 4], [12, 8, 6]),
        ("Y *=! X(i)", [2, 0, 4], [0, 8, 0]),
        ("Y *=! X(i)", [0, 3, 0], [0, 0, 0]),
        ("Y max=! X(i)", [5, 1, 5], [0.5, 0, 0.5]),
        ("Y min=! X(i)", [], []),
        ("Y(i) = max(X(i), 0)", [-1, 0, 1], [0, 0.5, 1]),
        ("Y(i) = abs(X(i))", [-1, 0, 1], [-1, 0, 1]),
        ("Y = fmax(X(0), X(1))", [np.nan, 1], [0, 1]),
        ("Y = pow(X(0), X(1))", [0, 2], [0, 0]),
        ("Y = hypot(X(0), X(1))", [0, 0], [0, 0]),
    ],
)
def test_zeros_and_ties(body, x, expected):
    assert_array_equal(gradient(body, x), expected)


@pytest.mark.parametrize(
    "body",
    [
        "Y(i) = X(i) > 0 ? sqrt(X(i)) : 0.0",
        "Y(i) = X(i) > 1 ? root : X(i) > 0 ? root * 3 : 0.0 where root = sqrt(X(i))",
        "R(i) = sqrt(X(i))  Y(i) = X(i) > 0 ? R(i) : 0.0",
        "R(i) = sqrt(X(i))  S(i) = R(i) * R(i) / 4  Y +=! X(i) > 0 ? S(i) : 0.0",
        "R(i) = sqrt(X(i))  Y = R(2)",
        "Y(i) = fmax(sqrt(X(i)), 1)",
        "Y(p) +=! sqrt(X(p + t + 2)) where t in 0:N - 2",
    ],
)
def test_what_is_masked_out_leaves_no_nan(body):
    assert_array_equal(gradient(body, [-1, 0, 4]), [0, 0, 0.25])


def chained(first, step, count):
    lets = ", ".join(f"v{n + 1} = {step.replace('v', f'v{n}')}" for n in range(count))
    return over_tensors(f"Y(i) = v{count} where v0 = {first}, {lets}")


def test_shared_values_keep_the_gradient_small():
    forward = chained("X(i)", "v > 0 ? sin(v) : v * v - 0.5", 5)
    [statement] = backward(forward, [0]).statements
    assert len(walk(statement.value)) < 4 * len(walk(forward.statements[0].value))


def test_a_deep_expression_is_cut_up_unless_its_parts_could_fault():
    forward = chained("X(i)", "v + tanh(v) / 32", 30)
    check_gradients(forward, inputs_for(forward))
    with pytest.raises(InputError, match="the gradient of 'Y' is nested too deeply"):
        backward(chained("X(I(i))", "v + tanh(v) / 32", 30), [0])


def test_only_floats_have_gradients_and_an_unused_input_has_zeros():
    forward = over_tensors("Y(i) = X(i)  K(i) = int32(X(i))  Z(i) = 2 * Y(i)", "Y, K, Z")
    derived = check_gradients(forward, inputs_for(forward))
    assert [tensor.name for tensor in derived.inputs] == ["X", "A", "F", "I", "Y_grad", "Z_grad"]


def test_a_gradient_is_summed_in_float_and_stored_in_its_input_s_type():
    forward = define("half(N) X, double scale", "Y(i, j) = half(X(i) * scale) where j in 0:4096")
    x, ones = np.float16([1, 2]), np.ones((2, 4096), np.float16)
    of_x, of_scale = evaluate(backward(forward, [0, 1]), [x, np.array(0.5), ones])
    assert (of_x.dtype, of_x.tolist()) == (HALF.numpy, [2048, 2048])
    assert (of_scale.dtype, of_scale) == (np.float64, 3 * 4096)


def test_names_that_are_taken_and_sizes_that_the_caller_gives():
    forward = define(
        "double(B * S) Y_grad, double(S) i, int64 B", "Y(X_grad, j) = Y_grad(X_grad * S + j) * i(j) where X_grad in 0:B"
    )
    sizes = {"B": 2, "S": 3}
    check_gradients(forward, inputs_for(forward, sizes), sizes)


def test_a_window_of_no_taps_reads_nothing():
    forward = over_tensors("Y(p, q) = X(T * p + q) where p in 0:2, q in 0:T")
    inputs = inputs_for(forward, SIZES | {"T": 0})
    assert_array_equal(evaluate(backward(forward, [0]), [*inputs, np.ones((2, 0))])[0], np.zeros(7))


def test_a_gradient_can_be_differentiated_again():
    forward = over_tensors("S(j) +=! tanh(X(i)) * A(i, j)  Y(j) = exp(S(j)) * F(I(0))")
    derived = backward(forward, [0, 1])
    inputs = inputs_for(derived)
    check_gradients(derived, inputs)
    assert_allclose(evaluate(backward(forward, [1, 1]), inputs), [evaluate(derived, inputs)[1]] * 2)


@pytest.mark.parametrize(("wanted", "message"), [([], "no input"), ([4], "has no input 4"), ([3], "'I' holds int64")])
def test_inputs_that_cannot_have_a_gradient(wanted, message):
    with pytest.raises(InputError, match=message):
        backward(over_tensors("Y(i) = X(i)"), wanted)
