import math

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([1.0, 10.5], [1.0, 10.0], 0.05),
        ([np.nan, np.inf, 3.0], [np.nan, np.inf, 2.0], 0.5),
        ([np.nan, 1.0], [0.0, 1.0], math.inf),
        ([0.0, 1.0], [np.nan, 1.0], math.inf),
        ([-np.inf], [np.inf], math.inf),
        ([1e-9], [0.0], math.inf),
        ([[1.0]], [1.0], math.inf),
        ([1_000_001], [1_000_000], math.inf),
        ([], [], 0.0),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(np.array(actual), np.array(expected)) == pytest.approx(error)
