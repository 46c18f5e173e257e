"""Static scalars, accumulators, and the types of results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BFLOAT16, FLOAT, HALF, INT32, INT64
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import Parameter, definitions, parse
from tc_onnx.lang.printer import format_comprehension
from tests.support.models import normal

STRIDED = """def f(float(N) X, int32 stride, float gain, float(K) W, int32 dilation, int64 Unused) -> (Y) {
    Y(p) +=! X(stride * p + dilation() * k) * W(k) * gain
}"""


def only(source):
    [definition] = definitions(source).values()
    return definition


def test_a_definition_describes_itself():
    definition = only(STRIDED)
    assert definition.parameters == (
        Parameter("X", FLOAT, 1),
        Parameter("stride", INT32, 0),
        Parameter("gain", FLOAT, 0),
        Parameter("W", FLOAT, 1),
        Parameter("dilation", INT32, 0),
        Parameter("Unused", INT64, 0),
    )
    assert (definition.name, definition.outputs, definition.accumulators) == ("f", ("Y",), ())
    assert definition.static_scalars == ("stride", "dilation", "Unused")


@pytest.mark.parametrize(
    ("body", "is_static"),
    [
        ("Y(p) = X(n * p)", True),
        ("Y(p) = X(p / n)", True),
        ("Y(p) = X(p + n) - X(p)", True),
        ("Y(p) = X(q) where step = n + 1, q = step * p", True),
        ("Y(p) +=! X(p + k) where k in 0:min(n, 3)", True),
        ("Y(n * p) +=! X(p)", True),
        ("Y(checked(I(p), n)) +=! X(p)", True),
        ("Y(p) = X(p) * n", False),
        ("Y(p) = p < n ? X(p) : 0.0 where exists X(p)", False),
        ("Y = X(n)", False),
        ("Y(p) = X(I(p) + n)", False),
        ("Y(p) = X(p + n) where p in 0:2", False),
    ],
)
def test_only_scalars_that_decide_shapes_are_static(body, is_static):
    definition = only(f"def f(float(N) X, int32(N) I, int32 n) -> (Y) {{ {body} }}")
    assert definition.static_scalars == ("n",) * is_static
    assert [tensor.name for tensor in definition.comprehension({"n": 2}).inputs] == ["X", "I", "n"][: 3 - is_static]


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (3, 2)])
def test_scalars_as_strides(stride, dilation):
    x, w, scalars = normal(20), normal(3, seed=1), {"stride": stride, "dilation": dilation, "Unused": 0}
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), 2 * dilation + 1)[::stride, ::dilation]
    inputs = [x, np.float32(2), w]
    assert_allclose(evaluate(only(STRIDED).comprehension(scalars), inputs)[0], 2 * windows @ w, atol=1e-6)
    assert_allclose(evaluate(parse(STRIDED)["f"], inputs, scalars)[0], 2 * windows @ w, atol=1e-6)


def test_scalars_as_bounds(execute):
    source = """def f(float(N) X, int32 first, int32 last) -> (Y) {
        Y(p) max=! X(2 + p + k) where k in first:last + 1
    }"""
    x = normal(12)
    assert_array_equal(execute(source, x, first=-2, last=1)[0], np.lib.stride_tricks.sliding_window_view(x, 4).max(1))


@pytest.mark.parametrize(
    ("scalars", "message"),
    [
        ({}, "needs a value for 'n'"),
        ({"n": 1.5}, "'n' must be a whole number"),
        ({"n": 1 << 31}, "to 2147483647, not 2147483648"),
        ({"n": -1}, "ends before it starts"),
        ({"n": 0}, "must not divide by zero"),
    ],
)
def test_values_that_do_not_fit(scalars, message):
    definition = only("def f(float(N) X, int32 n) -> (Y) { Y(p) +=! X(n * p + k) where k in 0:n, p in 0:N / n }")
    with pytest.raises(InputError, match=message):
        definition.comprehension(scalars)


def test_accumulators_fold_into_buffers_or_else_start_from_the_identity():
    definition = only("""def f(float(N, M) X) -> (Low, Fresh, Sum, Later) {
        Sum(i) += X(i, j)
        Fresh(i) +=! X(i, j)
        Low min= X(i, j)
        T(i) *= X(i, j)
        Later(i) = T(i)    Later(i) += X(i, j)
    }""")
    assert definition.accumulators == ("Low", "Sum")
    x, old = normal(3, 4), normal(3, seed=1)
    expected = [x.min(), x.sum(1), x.sum(1), x.prod(1) + x.sum(1)]
    for actual, wanted in zip(evaluate(definition.comprehension(), [x]), expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-6)
    folding = definition.comprehension(accumulates=True)
    assert parse(format_comprehension(folding)) == {"f": folding}
    expected[0], expected[2] = -9, x.sum(1) + old
    for actual, wanted in zip(evaluate(folding, [x, np.float32(-9), old]), expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-6)


def test_a_buffer_has_the_shape_that_its_output_ends_with():
    definition = only("def f(int32(N) X, int32(M) Z) -> (Y) { Y(i) += X(i)  Y(i) *= Z(i) }")
    arrays = [np.int32([1, 2, 3]), np.int32([2, 3]), np.int32([10, 20])]
    assert evaluate(definition.comprehension(accumulates=True), arrays)[0].tolist() == [22, 66]


@pytest.mark.parametrize("dtype", [HALF, BFLOAT16], ids=str)
def test_a_narrow_output_is_folded_in_float_and_rounded_once(execute, dtype):
    """Past `big` the type skips every other whole number, so a sum in it would lose the ones."""
    big = 1 << dtype.significant_bits
    source = f"""def f({dtype}(N) X) -> ({dtype} S, {dtype} Twice, {dtype}(N) Y) {{
        S +=! X(i)
        Twice = X(0)    Twice += X(i) where i in 1:N
        Y(i) = X(i) + 1 + 1
    }}"""
    results = execute(source, np.array([big, 1, 1, 1, 1], dtype.numpy))
    assert {result.dtype for result in results} == {dtype.numpy}
    assert [result.tolist() for result in results] == [big + 4, big + 4, [big + 2, 3, 3, 3, 3]]


def test_a_program_of_the_original_that_lists_its_temporaries(execute):
    source = """def softmax(float(N, D) I) -> (O, maxVal, expDistance, expSum) {
        maxVal(n) max= I(n, d)
        expDistance(n, d) = exp(I(n, d) - maxVal(n)) <=> shifted(I, maxVal(n))
        expSum(n) +=! expDistance(n, d)
        O(n, d) = expDistance(n, d) / expSum(n)
    }"""
    x = normal(3, 5)
    powers = np.exp(x.astype(float) - x.max(1, keepdims=True))
    expected = [powers / powers.sum(1, keepdims=True), x.max(1), powers, powers.sum(1)]
    for actual, wanted in zip(execute(source, x), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-6)


def test_two_tensors_may_be_updated_from_each_other():
    source = "def f(int32(N) X) -> (A, B) { A(i) = X(i)  B(i) = A(i) + 1  A(i) += B(N - 1 - i)  B(i) *= A(i) }"
    assert [y.tolist() for y in evaluate(only(source).comprehension(), [np.int32([1, 5])])] == [[7, 7], [14, 42]]


def test_indices_and_sizes_fit_an_int32_output_as_in_the_original():
    source = "def f(int32(N) X, int32 n) -> (int32(N) Y) { Y(i) = X(n * i) * n + i + X.0 }"
    [y] = evaluate(only(source).comprehension({"n": 2}), [np.int32([5, 6, 7])])
    assert (y.dtype, y.tolist()) == (np.int32, [13, 18])


def test_an_annotation_widens_but_does_not_size_its_output():
    [y] = evaluate(only("def f(int32(N) X) -> (float64(99) Y) { Y(i) = X(i) }").comprehension(), [np.int32([4])])
    assert (y.dtype, y.tolist()) == (np.float64, [4])
