"""The conversions of half and bfloat16 in CPU kernels, bit for bit."""

import numpy as np
import pytest

from tc_onnx.lang.dtypes import BFLOAT16, HALF
from tests.support.kernels import first_choice, workload_of


def assert_same_bits(actual, expected):
    is_nan = np.isnan(expected)
    assert (np.isnan(actual) == is_nan).all()
    assert actual[~is_nan].tobytes() == expected[~is_nan].tobytes()


@pytest.mark.parametrize("dtype", [HALF, BFLOAT16], ids=str)
def test_conversions_agree_with_numpy(runner, dtype):
    """Every narrow value is widened. Each is narrowed again, as are each tie and the floats beside them."""
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype.numpy)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = np.float32((np.float64(wide[:-1]) + wide[1:]) / 2)
        anywhere = np.arange(0, 1 << 32, 1 << 15, dtype=np.uint32).view(np.float32)  # with the ties at infinity
        marks = np.concatenate([wide, ties, anywhere, np.float32([65520, -65520])]).view(np.uint32)
        floats = np.concatenate([marks - 1, marks, marks + 1]).view(np.float32)
        source = f"def f({dtype}(N) A, float(M) B) -> (W, R) {{ W(i) = float(A(i))  R(i) = {dtype}(B(i)) }}"
        kernel = first_choice(workload_of(source, typical_sizes=(99, 99)), runner.toolchain.host)
        widened, narrowed = runner.run(kernel, [every, floats])
        assert_same_bits(widened, wide)
        assert_same_bits(narrowed, floats.astype(dtype.numpy))
