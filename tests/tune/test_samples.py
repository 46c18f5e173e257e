import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.errors import RunError
from tc_onnx.tune.samples import sample
from tests.support.kernels import first_choice, workload_of


@pytest.mark.parametrize("finish", ["tanh(T(i, j))", "rint(T(i, j) * 4.0)"])
def test_a_right_kernel_passes_although_its_epilogue_magnifies_errors(runner, finish):
    source = (
        f"def f(float(64, 4096) X, float(4096, 256) W) -> (Y) {{ T(i, j) +=! X(i, k) * W(k, j)  Y(i, j) = {finish} }}"
    )
    inputs, expected = sample(workload := workload_of(source, "W"))
    assert len(np.unique(expected[0])) > 10
    assert relative_error(runner.run(first_choice(workload, runner.toolchain.host), inputs), expected) < 1e-6


@pytest.mark.parametrize(
    "value", ["exp(X(i) + (1.0 - float(K(i))) * -3.4028235e38)", "log(X(i))", "X(K(i) + 49)", "X(i) + 7 / K(i)"]
)
def test_samples_suit_masks_logarithms_tables_and_divisors(value):
    _, [output] = sample(workload_of(f"def f(float(50) X, int64(50) K) -> (Y) {{ Y(i) = {value} }}"))
    assert np.isfinite(output).all()


@pytest.mark.parametrize(("subscript", "reach"), [("K(i)", 90_000), ("K(i) + 99990", 0)])
def test_subscripts_roam_over_a_large_table_if_they_can(subscript, reach):
    source = f"def f(float(100000, 4) X, int32(200) K) -> (Y) {{ Y(i, j) = X({subscript}, j) }}"
    [_, places], _ = sample(workload_of(source))
    assert reach < places.max() < reach + 10_000
    assert (places < 10).sum() > 10


def test_no_check_is_made_against_nothing_but_nan():
    with pytest.raises(RunError, match="every output is NaN"):
        sample(workload_of("def f(float(50) X) -> (Y) { Y(i) = sqrt(-1 - abs(X(i))) }"))
