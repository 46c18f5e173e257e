"""`tc_onnx.lift`, held against the functions that it is given."""

import functools
import importlib.util
import inspect
import sys

import numpy as np
import pytest

import tc_onnx
from tests.lifting import python_cases
from tests.lifting.python_data import arguments, assert_alike

GAIN = 2.0


def axpy(n, alpha, x, y):
    for i in range(n):
        y[i] += alpha * x[i]
    return y


def compiled(function):
    """Lifted, with calls that fail if they fall back on the function."""
    lifted = tc_onnx.lift(function)

    def watch(frame, event, argument):
        assert frame.f_code is not function.__code__

    @functools.wraps(lifted)
    def call(*given, **named):
        earlier = sys.gettrace()
        sys.settrace(watch)
        try:
            return lifted(*given, **named)
        finally:
            sys.settrace(earlier)

    return call


def normal(*shape, dtype=np.float64):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def test_ranks_and_types_come_from_the_arguments():
    lifted = compiled(axpy)
    assert_alike(lifted, axpy, [3, 0.5, normal(4), normal(5)])
    assert_alike(lifted, axpy, [3, 2, normal(3, dtype=np.float32), normal(3, dtype=np.float32)])
    assert_alike(lifted, axpy, [np.int32(2), 0.5, normal(2, 3), normal(4, 3)])
    assert_alike(lifted, axpy, [0, 0.5, normal(0), normal(0)])


@pytest.mark.parametrize("name", ["lists", "singles_stay_single", "constants"])
def test_results_have_the_types_that_python_gives(name):
    function = getattr(python_cases, name)
    assert_alike(compiled(function), function, arguments(function, np.random.default_rng(0)))


def test_arguments_are_bound_as_the_function_binds_them():
    def scale(half, out=None, *, where=2.0, mode="up"):
        if out is None:
            out = np.empty_like(half)
        for i, value in enumerate(half):
            out[i] = value * where if mode == "up" else value / where
        return out

    lifted, x, out = compiled(scale), normal(3), np.zeros(6)[::2]
    assert lifted(x).tolist() == (2 * x).tolist()
    assert lifted(out=out, half=x, where=4.0, mode="down") is out
    assert out.tolist() == (x / 4).tolist()
    assert inspect.signature(lifted) == inspect.signature(scale)
    with pytest.raises(TypeError, match="half"):
        lifted()


def test_the_function_itself_serves_where_the_lift_does_not_hold():
    def shifted(function):
        return lambda data: function(4, 1.0, data[:-1], data[1:]).sum()

    lifted = tc_onnx.lift(axpy)
    assert_alike(shifted(lifted), shifted(axpy), [normal(5)])
    assert_alike(lifted, axpy, [-1, 0.5, normal(4), normal(5)])
    assert_alike(lifted, axpy, [2, 0.5, [1, 2], [3, 4]])
    assert_alike(lifted, axpy, [2, 1j, normal(2), normal(2, dtype=complex)])
    with pytest.raises(IndexError):
        lifted(5, 0.5, normal(4), normal(5))
    with pytest.raises(ValueError, match="read-only"):
        lifted(3, 0.5, normal(4), np.broadcast_to(1.0, 5))


def test_an_extent_of_one_broadcasts():
    def weighted(a, b):
        total = 0.0
        for _ in range(2):
            total += np.sum(a[:] * b[:])
        return total

    assert_alike(tc_onnx.lift(weighted), weighted, [normal(1), normal(3)])


def test_bad_sizes_and_subscripts_raise_what_the_function_raises():
    def gather(x, ids, out):
        assert len(out) == len(ids)
        for i in range(len(ids)):
            out[i] = x[ids[i]]

    lifted = tc_onnx.lift(gather)
    assert_alike(lifted, gather, [normal(4), np.array([-1, 2]), normal(2)])
    with pytest.raises(AssertionError):
        lifted(normal(4), np.array([0, 2]), normal(3))
    with pytest.raises(IndexError):
        lifted(normal(4), np.array([0, 4]), normal(2))


def test_globals_and_closures_are_watched(monkeypatch):
    offset, weights = 1, np.array([1.0, 2.0])

    def affine(x):
        for i in range(len(x)):
            x[i] = GAIN * x[i] * weights[1] + offset

    lifted = compiled(affine)
    assert_alike(lifted, affine, [normal(3)])
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    assert_alike(lifted, affine, [normal(3)])
    offset = 5
    assert_alike(lifted, affine, [normal(3)])
    weights[1] = 7
    assert_alike(lifted, affine, [normal(3)])


def test_lift_itself_refuses_with_the_line_in_the_file():
    def recurrence(x):
        for i in range(1, len(x)):
            x[i] = x[i - 1] * x[i - 1] + x[i]

    with pytest.raises(tc_onnx.InputError, match=rf"^line {recurrence.__code__.co_firstlineno + 2}: "):
        tc_onnx.lift(recurrence)


def test_what_only_real_ranks_settle_waits_for_the_call():
    def first_of_product(a, b):
        return (a * b)[0]

    lifted = compiled(first_of_product)
    assert_alike(lifted, first_of_product, [normal(3), 2.0])
    with pytest.raises(tc_onnx.InputError, match="a number is used as an array"):
        lifted(1.0, 2.0)


def test_tuning_changes_no_argument():
    lifted, given = compiled(axpy), [64, 0.5, normal(64), normal(65)]
    assert isinstance(lifted.__wrapped__.autotune(*given, generations=1, pop_size=1), tc_onnx.Options)
    assert given[3].tolist() == normal(65).tolist()
    assert_alike(lifted, axpy, given)


def test_the_source_is_a_layer():
    def total(x):
        return sum(value * value for value in x)

    assert tc_onnx.define(tc_onnx.lift(total).source)(np.array([3.0, 4.0])) == 25


def test_a_function_needs_the_source_that_it_was_loaded_from(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text("def f(a):\n    a[0] += 1\n")
    spec = importlib.util.spec_from_file_location("edited", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    path.write_text("def f(a):\n    a[0] *= 1\n")
    with pytest.raises(tc_onnx.InputError, match="does not hold"):
        tc_onnx.lift(module.f)
    path.unlink()
    with pytest.raises(tc_onnx.InputError, match="cannot be found"):
        tc_onnx.lift(module.f)
    with pytest.raises(tc_onnx.InputError, match="written in Python"):
        tc_onnx.lift(np.add)
