"""What each function of samples.mlir takes, and NumPy that updates and returns the same."""

from pathlib import Path

import numpy as np

from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.interpreter import run
from tc_onnx.lifting.sources.mlir import read

TEXT = Path(__file__).with_suffix(".mlir").read_text()


def window(x, y):
    y += np.convolve(x, np.ones(5), "same")


def mirrored_rows(n, x, y):
    y[:n, :6:2] = x[:n, 1::2][::-1]


def divisions(y):
    y[:] = [[i // 3, -(i // 3), 1 + (i - 1) * 2 % 5 - i, min(i, 2, 5 - i), max(-2 * i, 1)] for i in range(-4, 5)]


def banded(a):
    a[:] = np.where(np.triu(np.tril(np.ones((7, 7)), 1), -2), a, -0.25)
    np.fill_diagonal(a, 1)


def outer_part(x, a):
    a[:5:2, 2:] = np.outer(x[:5:2], x[2:])


def positives(x, y):
    y[x <= 0] = x[x <= 0]
    return [np.sum(x > 0)]


def last_and_total(x, total):
    total += x @ np.arange(7)
    return [x[-1]]


def rescaled(x, y, power):
    x[:] = x * np.linalg.norm(y) / np.linalg.norm(x) + power**power


# A tuple is the shape of an array of doubles.
SAMPLES = {
    "sum_and_peak": ([(7,)], lambda x: [x.sum(), x.max()]),
    "rotated": ([1.0, 2.0, 3.0], lambda a, b, c: [b, c, a]),
    "window": ([(9,), (9,)], window),
    "mirrored_rows": ([3, (4, 7), (5, 7)], mirrored_rows),
    "divisions": ([np.zeros((9, 5), np.int64)], divisions),
    "banded": ([(7, 7)], banded),
    "outer_part": ([(7,), (7, 7)], outer_part),
    "positives": ([(7,), (7,)], positives),
    "doubled_copy": ([(4, 3)], lambda x: [2 * x]),
    "last_and_total": ([(7,), ()], last_and_total),
    "rescaled": ([(7,), (7,), 3.0], rescaled),
}


def drawn(arguments):
    random = np.random.default_rng(0)
    return [random.normal(size=x) if isinstance(x, tuple) else np.copy(x) if np.ndim(x) else x for x in arguments]


def check(text, name, arguments, formula, runner=run):
    """The function of that name does what the formula does."""
    ours, theirs = drawn(arguments), drawn(arguments)
    found = [*runner(read(text, Hints(name)), ours), *ours]
    expected = [*(formula(*theirs) or []), *theirs]
    for result, wanted in zip(found, expected, strict=True):
        assert np.shape(result) == np.shape(wanted)
        np.testing.assert_allclose(result, wanted, rtol=1e-12, atol=1e-12)
