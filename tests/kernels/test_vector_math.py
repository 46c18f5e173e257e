"""The errors that docs/language.md states, against float64."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.kernels import first_choice, workload_of

EXACT = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "erf": np.vectorize(math.erf)}
MOST_ULPS = {"exp": 2, "log": 3, "tanh": 7, "erf": 7}
SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38, -3.4e38, 88.72, 88.73, -103.9, -104.1, 1])


def apply(runner, expression, *arrays):
    parameters = ", ".join(f"float(N) {name}" for name in "XZ"[: len(arrays)])
    workload = workload_of(f"def f({parameters}) -> (Y) {{ Y(i) = {expression} }}", typical_sizes=(1000,))
    return runner.run(first_choice(workload, runner.toolchain.host), arrays)[0]


@pytest.mark.parametrize("name", EXACT)
def test_error_over_all_exponents(runner, name):
    everywhere = np.arange(0, 1 << 32, 4099, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate([SPECIAL, everywhere, np.linspace(-12, 12, 400_001, dtype=np.float32)])
    actual = apply(runner, f"{name}(X(i))", x)
    with np.errstate(all="ignore"):
        exact = EXACT[name](x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    assert_array_equal(actual[~finite], rounded[~finite])
    assert (np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= MOST_ULPS[name]


@pytest.mark.parametrize(("name", "saturated"), [("tanh", 10.01), ("erf", 4.01)])
def test_saturating_functions_reach_one_and_never_pass_it(runner, name, saturated):
    x = np.linspace(-30, 30, 200_001, dtype=np.float32)
    y = apply(runner, f"{name}(X(i))", x)
    assert np.abs(y).max() == 1
    assert_array_equal(y[np.abs(x) > saturated], np.sign(x[np.abs(x) > saturated]))


@pytest.mark.parametrize(
    ("name", "exact"), [("max", np.maximum), ("min", np.minimum), ("fmax", np.fmax), ("fmin", np.fmin)]
)
def test_min_and_max_keep_nan_and_fmin_and_fmax_drop_it(runner, name, exact):
    x, z = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    assert_array_equal(apply(runner, f"{name}(X(i), Z(i))", x, z), exact(x, z))
    assert_array_equal(apply(runner, f"{name}(X(i), 0.5)", x), exact(x, np.float32(0.5)))
