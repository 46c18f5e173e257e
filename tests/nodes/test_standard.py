"""Comprehensions as standard operators, in unoptimised ONNX Runtime against the reference evaluator."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.errors import InputError, RunError
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.lang.dtypes import BY_NAME, HALF
from tc_onnx.lang.evaluate import evaluate, sizes_of
from tc_onnx.lang.operators import BUILTINS, OPERATORS, Kind
from tc_onnx.lang.parser import parse
from tc_onnx.lang.transform import value_of
from tc_onnx.nodes.checks import subscripts_among_inputs
from tc_onnx.nodes.reading import element_type
from tc_onnx.nodes.standard.function import as_function
from tests.support.comprehensions import open_cases, random_case
from tests.support.models import normal
from tests.support.seeds import seeds

SEEDS = seeds(40)
OPSETS = (13, 16, 18, 21)
WITHOUT_EQUIVALENT = {"lgamma", "tgamma", "j0", "j1", "y0", "y1", "nextafter"}


def parsed(source):
    return next(iter(parse(source).values()))


def runner(comprehension, opset=18):
    """The function's nodes as a graph, which ONNX's checker must accept."""
    function = as_function(comprehension, opset)
    inputs, outputs = (
        [
            helper.make_tensor_value_info(name, element_type(tensor.dtype), [None] * len(tensor.shape))
            for name, tensor in zip(names, tensors, strict=True)
        ]
        for names, tensors in ((function.input, comprehension.inputs), (function.output, comprehension.outputs))
    )
    graph = helper.make_graph(function.node, "body", inputs, outputs)
    model = helper.make_model(graph, opset_imports=function.opset_import, ir_version=10)
    onnx.checker.check_model(model, full_check=True)
    session = open_session(model.SerializeToString(), session_options(threads=1, optimised=False))
    return lambda *arrays: session.run(None, dict(zip(function.input, arrays, strict=True)))


def assert_agrees(comprehension, run, arrays):
    expected, actual = evaluate(comprehension, arrays), run(*arrays)
    assert [each.dtype for each in actual] == [each.dtype for each in expected]
    assert relative_error(actual, expected) <= tolerance(comprehension.significant_bits)


def integers(*values, dtype=np.int64):
    return np.array(values, dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_comprehensions(seed):
    start, dtype = [None, None, None, "convolution", "attention"][seed % 5], HALF if seed % 7 == 0 else None
    comprehension, arrays = random_case(seed, most_statements=8, start=start, dtype=dtype)
    assert_agrees(comprehension, runner(comprehension, OPSETS[seed % 4]), arrays)


@pytest.mark.parametrize("seed", SEEDS)
def test_one_body_serves_all_sizes(seed):
    comprehension, cases = open_cases(seed, most_statements=8)
    run = runner(comprehension, OPSETS[seed % 4])
    for arrays, _ in cases:
        sizes = sizes_of(comprehension, arrays)
        # A gather from a table with no rows is an error even where nothing would be read.
        if all(value_of(rows, sizes) for _, rows in subscripts_among_inputs(comprehension)):
            assert_agrees(comprehension, run, arrays)


FLOATS = {
    "matmul": "Y(i, j) +=! A(i, k) * A(j, k)",
    "three factors": "Y(i, l) +=! A(i, k) * A(j, k) * B(j) * A(j, l)",
    "two deep": "Y(j) +=! A(i, k) * (A(i, k) + B(j))",
    "three rows": "Y(i, l, j) +=! (A(i, k) + B(l)) * A(j, k)",
    "mean": "Y(i) +=! A(i, k) * (1.0 / K)",
    "count": "Y(i) +=! 1.5 where k in 0:K, i in 0:M",
    "to a scalar": "Y +=! A(i, k) * B(i)",
    "diagonal": "Y(i) = A(i, i)",
    "repeated": "Y(j, i) = B(i) where j in 0:3",
    "first row": "Y(i, k) = A(i, k) - A(0, k)",
    "wrapped": "Y(i, k) = A(i, (k + i) % K) where k in 0:K, i in 0:M",
    "flattened": "Y(n) = A(n / K, n % K) where n in 0:M * K",
    "padded": "Y(p) = p >= 1 && p <= M ? B(p - 1) : -1.0 where p in 0:M + 2",
    "padded diagonal": "Y(p) = p < M && p < K ? A(p, p) : -1.0 where p in 0:4",
    "joined": "Y(p) = p < M ? B(p) : p < M + M * K ? A((p - M) / K, (p - M) % K) : 0.0 where p in 0:M + M * K + 1",
    "window": "Y(i, p) max=! A(i, 2 * p + t) where t in 0:2",
    "product": "Y(i) *=! B(i) where k in 0:K",
    "softmax": "T(i) max=! A(i, k)  S(i) +=! exp(A(i, k) - T(i))  Y(i, k) = exp(A(i, k) - T(i)) / S(i)",
    "argmax": "Y(i) argmax=! A(i, k)",
    "any": "Y(i) max=! A(i, k) > 0.5",
    "all": "Y(i) min=! A(i, k) > -0.5",
    "least integer": "Y(i) min=! int8(A(i, k) * 9)",
    "narrow": "T(i, k) = bfloat16(A(i, k))  Y(i) +=! half(T(i, k) * 3)",
    "update": "Y(i) = B(i)  Y(i) += A(i, k) where k in 1:K",
}


@pytest.mark.parametrize("name", FLOATS)
def test_statements_at_ordinary_and_empty_sizes(name):
    comprehension = parsed(f"def f(float(M, K) A, float(M) B) -> (Y) {{ {FLOATS[name]} }}")
    run = runner(comprehension, 13 if len(name) % 2 else 18)
    for rows, depth in [(4, 5), (5, 3), (1, 1), (0, 3), (3, 0), (0, 0)]:
        assert_agrees(comprehension, run, [normal(rows, depth), normal(rows)])


def test_a_product_makes_no_tensor_of_all_its_terms():
    comprehension = parsed(
        "def f(float(M, K) A, float(N, K) B, float(N) C) -> (Y) { Y(j, i) +=! A(i, k) * B(j, k) * C(j) }"
    )
    operators = [node.op_type for node in as_function(comprehension, 13).node]
    assert [op for op in operators if op in ("MatMul", "Mul", "Range", "Expand", "ReduceSum")] == ["MatMul", "Mul"]


def test_a_lookup_does_not_copy_its_table():
    comprehension = parsed("def f(float(V, D) T, int64(N) I) -> (Y) { Y(n, d) = T(I(n), d) }")
    assert {node.op_type for node in as_function(comprehension, 13).node if "x0" in node.input} == {"Gather", "Shape"}


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("operator", ["+=!", "*=!", "min=!", "max=!"])
def test_scatters(operator, opset):
    comprehension = parsed(
        f"""def f(float(N, D) X, int32(N) I, int64(N, D) J) -> (float(5, D) Y, int32(5, 3) Z) {{
            Y(I(n), d) {operator} X(n, d)
            Z(I(n), J(n, d)) {operator} int32(X(n, d) > 0 ? 1 : -1)
        }}"""
    )
    operators = {node.op_type for node in as_function(comprehension, opset).node}
    assert ("ScatterElements" in operators) == (opset == 18)
    run, random = runner(comprehension, opset), np.random.default_rng(0)
    for rows, depth in [(9, 4), (1, 1), (0, 2), (3, 0)]:
        x = normal(rows, depth)
        x[2:3, :1] = np.nan
        bins = random.integers(0, 4, rows, np.int32), random.integers(0, 3, (rows, depth))
        assert_agrees(comprehension, run, [x, *bins])


def test_an_extreme_keeps_a_nan_wherever_it_stands():
    comprehension = parsed("def f(float(M, K) A) -> (Y, Z) { Y(i) max=! A(i, k)  Z(k) min=! A(i, k) }")
    assert_agrees(comprehension, runner(comprehension), [np.where(np.eye(20, 19), np.nan, normal(20, 19))])


FAULTS = {
    "gather": ("Y(i) = X(I(i))", [0, 3], "out of range"),
    "negative gather": ("Y(i) = X(I(i))", [-1], "out of range"),
    "guarded gather": ("Y(i) = I(i) >= 0 ? X(I(i)) : 0", [-1, 3], "out of range"),
    "precondition": ("Y(i) = X(i) where i in 0:N", [0] * 4, "out of range"),
    "scatter": ("Y(checked(I(i), M)) +=! 1", [3], "out of range"),
    "division": ("Y(i) = 7 / I(i)", [1, 0], "divided by zero"),
    "guarded remainder": ("Y(i) = I(i) < 1 ? 7 % I(i) : 0", [1, 0], "divided by zero"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_what_stops_a_kernel_stops_the_body(name):
    statement, values, message = FAULTS[name]
    comprehension = parsed(f"def f(float(M) X, int64(N) I) -> (Y) {{ {statement} }}")
    run = runner(comprehension)
    assert_agrees(comprehension, run, [normal(3), integers(1, 2)])
    with pytest.raises(RunError, match=message):
        evaluate(comprehension, [normal(3), integers(*values)])
    with pytest.raises(Exception, match=message):
        run(normal(3), integers(*values))


def test_an_arm_that_is_not_taken_cannot_fail():
    comprehension = parsed(
        """def f(float(M) X, int64(N) I) -> (Y, Z) {
            Y(i) = I(i) >= 0 && I(i) < M ? X(I(i)) : 0
            Z(i) = I(i) != 0 ? 7 / I(i) : 0
        }"""
    )
    for size in (3, 0):
        assert_agrees(comprehension, runner(comprehension), [normal(size), integers(-9, -1, 0, 2, 3, 1 << 40)])


def test_sizes_that_disagree_do_not_broadcast():
    run = runner(parsed("def f(float(N) A, float(N) B) -> (Y) { Y(i) = A(i) + B(i) }"))
    with pytest.raises(Exception, match="do not fit the layer"):
        run(normal(3), normal(1))


def each_of(names, dtype):
    """One output for each operator."""
    infix = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "lt": "<", "ge": ">=", "ne": "!="}
    operands = ["A(i)", "B(j)", "A(i)"]
    values = [
        f"A(i) {infix[name]} B(j)" if name in infix else f"{name}({', '.join(operands[: OPERATORS[name][1]])})"
        for name in names
    ]
    body = "\n".join(f"Y_{name}(i, j) = {value} where exists B(j)" for name, value in zip(names, values, strict=True))
    return parsed(f"def f({dtype}(M) A, {dtype}(N) B) -> ({', '.join(f'Y_{name}' for name in names)}) {{ {body} }}")


@pytest.mark.parametrize(("dtype", "rtol"), [("float", 2e-6), ("double", 1e-13)])
def test_every_real_builtin(dtype, rtol):
    integral = (Kind.BITS, Kind.SUBSCRIPT)
    names = sorted(name for name in BUILTINS - WITHOUT_EQUIVALENT if OPERATORS[name][0] not in integral)
    sizes = np.array([1e-20, 1e-6, 0.03, 0.5, 0.9, 1, 1.5, 2, 2.5, 4, 6.5, 9, 21, 1e10, np.inf])
    arrays = [np.concatenate([[0, np.nan], sizes, -sizes]).astype(BY_NAME[dtype].numpy)] * 2
    comprehension = each_of(names, dtype)
    for name, actual, expected in zip(
        names, runner(comprehension)(*arrays), evaluate(comprehension, arrays), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol, np.finfo(expected.dtype).tiny, err_msg=name)


@pytest.mark.parametrize("dtype", [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)])
def test_integers_are_exact_to_their_limits(dtype):
    names = ["add", "sub", "mul", "div", "lt", "ge", "ne", "min", "max", "abs", "sqrt"]
    names += [name for name, (kind, _) in OPERATORS.items() if kind is Kind.BITS]
    lowest, highest = BY_NAME[dtype].limits
    values = [v for v in (lowest, -7, -1, 1, 2, 5, 33, 70, highest // 2 + 2, highest) if v and lowest <= v]
    arrays = [integers(0, *values, dtype=dtype), integers(*values, dtype=dtype)]
    folds = f"""def f({dtype}(M) A, {dtype}(N) B) -> (S, P, L, H) {{
        S +=! A(i)  P(j) +=! A(i) * B(j)  L min=! B(j)  H max=! A(i)
    }}"""
    for comprehension in (each_of(names, dtype), parsed(folds)):
        results = zip(
            comprehension.outputs, runner(comprehension)(*arrays), evaluate(comprehension, arrays), strict=True
        )
        for tensor, actual, expected in results:
            assert relative_error(actual, expected) < 1e-6, tensor.name


@pytest.mark.parametrize("dtype", ["uint32", "int64", "uint64"])
def test_extremes_of_wide_integers_that_share_their_upper_halves(dtype):
    comprehension = parsed(f"def f({dtype}(M, K) A) -> (Y, Z) {{ Y(i) max=! A(i, k)  Z(k) min=! A(i, k) }}")
    random = np.random.default_rng(0)
    values = (random.integers(-2, 2, (40, 40)) << 62) + random.integers(0, 1 << 32, (40, 40))
    assert_agrees(comprehension, runner(comprehension), [values.astype(dtype)])


@pytest.mark.parametrize("name", sorted(WITHOUT_EQUIVALENT))
def test_a_builtin_with_no_equivalent_is_named(name):
    with pytest.raises(InputError, match=f"the builtin '{name}' has no equivalent"):
        as_function(each_of([name], "float"), 18)


def test_an_opset_that_is_too_old_is_named():
    with pytest.raises(InputError, match="'bit_or' needs opset 18, and the model's is 17"):
        as_function(each_of(["bit_or"], "int32"), 17)
    with pytest.raises(InputError, match="needs opset 13 or later, and the model's is 12"):
        as_function(each_of(["add"], "float"), 12)
