import operator
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tc_onnx.lang.algebra import Simplifier, is_division
from tc_onnx.lang.dtypes import FLOAT, INDEX
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Const, Tensor, Var, call, index
from tc_onnx.lang.printer import format_expression

I, J, K, M, N = (Var(name, INDEX) for name in "ijkMN")  # noqa: E741
EXTENTS = {I: index(4), J: index(8), K: N}
PYTHON = {name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "neg")}
PYTHON |= {"div": operator.floordiv, "min": min, "max": max}


def value(expr, point):
    if isinstance(expr, Const | Var):
        return expr.value if isinstance(expr, Const) else point[expr]
    return PYTHON[expr.op](*(value(arg, point) for arg in expr.args))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(8 * i + j) / 8", "i"),
        ("(8 * i + j) % 8", "j"),
        ("(8 * i + j) / 16", "i / 2"),
        ("8 * (k / 8) + k % 8", "k"),
        ("k / 6 * 6 + k / 2 % 3 * 2 + k % 2", "k"),
        ("k / 2 / 3", "k / 6"),
        ("k % 12 % 4", "k % 4"),
        ("min(j, 9) + max(i, -1)", "i + j"),
        ("k < N ? i : j", "i"),
        ("(i + 1) * N - N", "N * i"),
    ],
)
def test_known_simplifications(before, after):
    assert format_expression(Simplifier.over(EXTENTS)(formula(before, FLOAT, i=I, j=J, k=K, N=N))) == after


def over_rows(source):
    names = {name: Var(name, INDEX) for name in ("b", "s", "m", "t", "y", "h", "B", "S", "P")}
    extents = {"b": "B", "s": "S", "m": "B * S", "t": "P + S", "y": "(S - 3) / 2 + 1", "h": "int64(12)"}
    simplify = Simplifier.over({names[v]: Simplifier()(formula(e, FLOAT, **names)) for v, e in extents.items()})
    return simplify(formula(source, FLOAT, **names))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("S * B * 3", "B * (3 * S)"),
        ("(S * b + s) / S", "b"),
        ("(S * b + s) % S", "s"),
        ("(S * b + S - 1 - s) / S", "b"),
        ("S * (m / S) + m % S", "m"),
        ("m / S % B", "m / S"),
        ("((b * 12 + h) * S + s) / S / 12", "b"),
        ("(h * S + s) / (4 * S)", "h / 4"),
        ("((P + S) * b + t) / (P + S)", "b"),
        ("(((S - 3) / 2 + 1) * h + y) % ((S - 3) / 2 + 1)", "y"),
        ("S * b + s < B * S", "bool(1)"),
        ("2 * y + 2 < S", "bool(1)"),
        ("(S + 1) * B * 384 / ((S + 1) * 12)", "32 * B"),
    ],
)
def test_sizes_divide_and_recombine_as_numbers_do(before, after):
    assert over_rows(before) is over_rows(after)


@pytest.mark.parametrize("source", ["S * b / S", "S * b % S", "int64(0) % S", "B * S * 384 / (B * S * 12)"])
def test_a_divisor_that_may_be_zero_does_not_cancel(source):
    assert is_division(over_rows(source))


def test_arithmetic_on_data_may_wrap_and_is_left_alone():
    data = Tensor("X", INDEX, ())()
    assert Simplifier()(data * 4 // 4) is not data
    assert not isinstance(Simplifier()(data + 1 < data * 2), Const)


@pytest.mark.parametrize(
    ("condition", "holds", "is_within"),
    [
        ("i + j - 1 >= 0 && i + j - 1 < 8", True, True),
        ("i + j < 1 || i + j > 8", False, True),
        ("i + j - 1 >= 0 && i + j - 1 < 8", False, False),
        ("i + j - 1 >= 0 && i + j - 1 <= 8", True, False),
        ("i + j - 1 >= 0 && i - j - 1 < 2", True, False),
    ],
)
def test_a_guard_on_several_indices_proves_a_subscript_in_range(condition, holds, is_within):
    arm = Simplifier.over(EXTENTS).assuming(formula(condition, FLOAT, i=I, j=J), holds)
    assert arm.within(I + J - 1, index(8)) == is_within


def grow(children):
    return st.one_of(
        st.builds(call, st.sampled_from(["add", "add", "sub", "mul", "min", "max"]), children, children),
        st.builds(call, st.sampled_from(["mul", "div", "mod"]), children, st.sampled_from([2, 3, 4, 6, 8, 16, -2])),
    )


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.recursive(st.sampled_from([I, J, K, N]) | st.integers(-9, 9).map(index), grow, max_leaves=10))
def test_simplifying_keeps_every_value_and_bounds_hold(expr):
    simplify = Simplifier.over(EXTENTS)
    simplified, (low, high) = simplify(expr), simplify.bounds(expr)
    for i, j, (k, n) in product(range(4), range(8), [(0, 1), (2, 7), (25, 26)]):
        point = {I: i, J: j, K: k, N: n}
        assert low <= value(simplified, point) == value(expr, point) <= high


ROW, COLUMN, FLAT = (Var(name, INDEX) for name in ("row", "column", "flat"))
OPEN_EXTENTS = {I: index(4), ROW: M, COLUMN: N - 1, FLAT: M * N}
STRIDES = [M, N, N - 1, M * N, 2 * N, M + N, index(2), index(4)]


def grow_by_sizes(children):
    return st.one_of(
        st.builds(call, st.sampled_from(["add", "add", "add", "sub", "min", "max"]), children, children),
        st.builds(call, st.sampled_from(["mul", "mul", "div", "mod"]), children, st.sampled_from(STRIDES)),
    )


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(st.recursive(st.sampled_from([*OPEN_EXTENTS, M, N, index(1)]), grow_by_sizes, max_leaves=8))
def test_simplifying_by_sizes_keeps_every_value_and_bounds_hold(expr):
    simplify = Simplifier.over(OPEN_EXTENTS)
    simplified, (low, high) = simplify(expr), simplify.bounds(expr)
    limits = [extent for extent in STRIDES if simplify.within(expr, extent)]
    used = [variable for variable in OPEN_EXTENTS if variable in expr.variables]
    for sizes in ({M: m, N: n} for m, n in [(0, 1), (0, 3), (1, 1), (2, 1), (1, 2), (3, 4)]):
        for indices in product(*(range(value(OPEN_EXTENTS[variable], sizes)) for variable in used)):
            point, expected = sizes | dict(zip(used, indices, strict=True)), None
            with suppress(ZeroDivisionError):
                expected = value(expr, point)
            if expected is not None:
                assert low <= value(simplified, point) == expected <= high
                assert all(0 <= expected < value(extent, sizes) for extent in limits)
