import numpy as np
import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension
from tests.support.plans import fused, run_plan

SOURCE = """def f(float(B * S, W) X, int64() Shift, int64 Scale) -> (Y) {
    Y(b, s, p) = X(b * S + s, 2 * p + 2) * Scale + Shift where b in 0:B, s in 0:S, p in 0:(W - 3) / 2 + 1
}"""
[SIZED] = parse(SOURCE).values()
SIZES = {"B": 2, "S": 3, "Scale": 5}


def inputs(rows=6, width=7):
    return [np.arange(rows * width, dtype=np.float32).reshape(rows, width), np.array(-1)]


def test_sizes_that_no_input_binds_are_declared():
    assert [variable.name for variable in SIZED.size_variables] == ["W", "B", "S", "Scale"]
    text = format_comprehension(SIZED)
    assert text.startswith("def f(float(B * S, W) X, int64() Shift, int64 B, int64 S, int64 Scale)")
    assert parse(text) == {"f": SIZED}


def test_given_sizes_reach_extents_and_values():
    expected = inputs()[0].reshape(2, 3, 7)[..., 2::2] * 5 - 1
    np.testing.assert_array_equal(evaluate(SIZED, inputs(), SIZES)[0], expected)
    np.testing.assert_array_equal(run_plan(fused(SIZED, points=[SIZES]), SIZED, inputs(), sizes=SIZES)[0], expected)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"B": 2, "S": 3}, "'Scale' needs a value"),
        (SIZES | {"B": 3}, "dimension 0 of 'X' is 6, but must be 9"),
        (SIZES | {"W": 8}, "dimension 1 of 'X' is 7, but must be 8"),
    ],
)
def test_sizes_must_fit(sizes, message):
    with pytest.raises(InputError, match=message):
        evaluate(SIZED, inputs(), sizes)


def test_a_negative_extent_is_an_error():
    with pytest.raises(InputError, match="is negative"):
        evaluate(SIZED, inputs(width=0), SIZES)


def test_an_extent_that_divides_by_zero_is_an_error():
    [comprehension] = parse("def f(float(N) X, int64 L) -> (Y) { Y(p) = X(p) where p in 0:N / L }").values()
    with pytest.raises(InputError, match="'N / L' divides by zero"):
        evaluate(comprehension, [np.ones(3, np.float32)], {"L": 0})
