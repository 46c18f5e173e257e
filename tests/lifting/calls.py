"""Holds a lift against the Python function that it came from."""

import copy

import numpy as np

from tc_onnx.lifter import run_numpy
from tc_onnx.lifting.checking import by_evaluating

SIZES = [(0, 2), (2, 0), (1, 1), (2, 5), (13, 6)]


def arguments_for(names, n, m, seed=0):
    """Capitals are matrices, and `p` and `q` hold integers. Each array is larger than any loop here needs."""
    random, extent = np.random.default_rng(seed), (n + 2) * (m + 2) + 3

    def value(name):
        if name in ("p", "q"):
            return random.integers(-2, 4, extent)
        return random.uniform(-1, 1, (extent,) * (2 if name.isupper() else 1))

    return [{"n": n, "m": m, "alpha": 0.7}[name] if name in ("n", "m", "alpha") else value(name) for name in names]


def assert_agree(function, lifted, arguments):
    """Both as a comprehension and as NumPy. Where the loops overflow or divide by zero, anything goes."""
    expected = copy.deepcopy(arguments)
    with np.errstate(all="ignore"):
        returned = function(*expected)
    expected += [] if returned is None else returned if isinstance(returned, tuple) else [returned]
    for runner in (by_evaluating(), run_numpy):
        actual = copy.deepcopy(arguments)
        with np.errstate(all="ignore"):
            actual += runner(lifted, list(actual))
        for ours, theirs in zip(actual, expected, strict=True):
            if not np.isnan(theirs).any():
                np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
