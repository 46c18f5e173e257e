import math

import numpy as np
import pytest

from tc_onnx.accuracy import Tolerance, relative_error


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


@pytest.mark.parametrize(
    ("tolerance", "actual", "is_admitted"),
    [
        (Tolerance(0.01), [1.9, 100, np.inf, np.nan], True),
        (Tolerance(0.01), [2.1, 100, np.inf, np.nan], False),
        (Tolerance(0.01), [1, 100, 1e38, np.nan], False),
        (Tolerance(0.01), [1, 100, np.inf, 0], False),
        (Tolerance(0.01), [1, 100, np.inf], False),
        (Tolerance(0.01, atol=0.1), [1.9, 100, np.inf, np.nan], False),
        (Tolerance(0.01, atol=0.1, rtol=0.1), [1.19, 110, np.inf, np.nan], True),
        (Tolerance(0.01, atol=0.1, rtol=0.1), [1.21, 100, np.inf, np.nan], False),
    ],
)
def test_tolerance(tolerance, actual, is_admitted):
    assert tolerance.admits(np.array(actual), np.array([1, 100, np.inf, np.nan])) == is_admitted


def test_no_tolerance_applies_to_integers_or_to_an_empty_shape():
    assert not Tolerance(1, atol=9).admits(np.array([2**60 + 1]), np.array([2**60]))
    assert not Tolerance(1, atol=9).admits(np.zeros((0, 2)), np.zeros((0, 3)))
