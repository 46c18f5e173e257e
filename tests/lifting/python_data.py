"""Arguments for Python loops, and a comparison of what two functions do with them."""

import copy
import inspect

import numpy as np

SIZE = 5


def arguments(function, rng):
    """For a function of `python_cases`."""
    makers = {
        "A": lambda: rng.normal(size=(SIZE - 1, SIZE)),
        "x": lambda: rng.normal(size=SIZE),
        "f32": lambda: rng.normal(size=SIZE).astype(np.float32),
        "u8": lambda: rng.integers(100, 256, SIZE, np.uint8),
        "ids": lambda: rng.integers(0, SIZE - 1, SIZE),
        "mask": lambda: rng.random(SIZE) < 0.5,
        "n": lambda: SIZE - 1,
        "s": lambda: float(rng.normal()),
    }
    makers |= {"B": makers["A"], "y": makers["x"]}
    return [makers[name]() for name in inspect.signature(function).parameters if name in makers]


def assert_alike(ours, theirs, given, *, strict=True):
    """With `strict`, even Python's numbers and lists are told from NumPy's."""
    our_arguments, their_arguments = copy.deepcopy(given), copy.deepcopy(given)
    with np.errstate(all="ignore"):
        expected = theirs(*their_arguments)
    actual = ours(*our_arguments)
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    pairs = zip(actual, expected, strict=True) if isinstance(expected, tuple) else [(actual, expected)]
    for got, wanted in [*pairs, *zip(our_arguments, their_arguments, strict=True)]:
        assert type(got) is type(wanted) or not strict
        if wanted is None or isinstance(wanted, str):
            assert got == wanted
            continue
        assert [got is x for x in our_arguments if np.ndim(x)] == [wanted is x for x in their_arguments if np.ndim(x)]
        tolerance = 1e-5 if any(getattr(x, "dtype", None) == np.float32 for x in given) else 1e-11
        np.testing.assert_allclose(np.asarray(got), np.asarray(wanted), tolerance, tolerance, strict=True)
