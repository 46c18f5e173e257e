import numpy as np
import pytest
from numpy.testing import assert_allclose

from tc_onnx.errors import InputError, RunError
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tc_onnx.lang.ranges import check_preconditions
from tc_onnx.lang.syntax import SourceError
from tc_onnx.lang.transform import bind_sizes
from tests.support.models import normal

SIGNATURE = "float(N) X, float(M) Z, float(T) F, float(C, N) A, float(O, C, T) W, float(L) G, int32(2) Step, float gain"
SIZES = {"N": 11, "M": 7, "T": 3, "C": 2, "O": 4, "L": 17}


def at_sizes(body, **sizes):
    return bind_sizes(parse(f"def f({SIGNATURE}) -> (Y) {{\n{body}\n}}")["f"], SIZES | sizes)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("Y(p) +=! X(p + t) * F(t)", (9,)),
        ("Y(p) = X(p + (1 > 0 ? 2 : 3))", (9,)),
        ("Y(p) = X(p) where p in 0:(1 > 0 ? 2 : 3)", (2,)),
        ("Y(o, p) +=! A(c, 2 * p + t) * W(o, c, t)", (4, 5)),
        ("Y(c, p) max=! A(c, 3 * p + u) where u in 0:2", (2, 4)),
        ("Y(p) = X(4 * p)", (3,)),
        ("Y(p) = X(p) + Z(p)", (7,)),
        ("Y(p, q) = X(p) * Z(q) * G(p + q)", (11, 7)),
        ("Y(p) = X(p + 2)", (9,)),
        ("Y(p) = X(p + 2 * 3)", (5,)),
        ("Y(p) = 1.5 where p in 0:-(N / -4)", (3,)),
        ("Y(p) = X(N - 1 - p)", (11,)),
        ("Y(p) = X(p / 2)", (22,)),
        ("Y(p) = X(p / T)", (33,)),
        ("Y(p) +=! X(T * p + t) * F(t)", (3,)),
        ("Y(p) +=! X(p + C * t) * F(t)", (7,)),
        ("Y(p) +=! X(max(p + t, 0)) where p in 0:7, t in -1:2", (7,)),
        ("Y(p) = 1.5 where exists X(p)", (11,)),
        ("Y(p) = v * v where v = X(2 * p)", (6,)),
        ("Y(p) = 1.5 where p in 0:(7 - 2) / 2", (2,)),
        ("Y(p) = X(Step(0) * p) where p in 0:X.0 / 2", (5,)),
        ("U(p) = X(p + 2)  Y(p) = 0.0 where p in 0:U.0", (9,)),
        ("Y(p) = Z(p)  Y(p) += X(p)", (7,)),
        ("Y(p) = Z(p)  Y(p) = X(p)", (11,)),
        ("Y(p) = Z(p)  Y(p) +=! X(p)", (11,)),
        ("Y +=! X(p) * gain()", ()),
    ],
)
def test_inferred_shapes(body, shape):
    assert at_sizes(body).outputs[0].sizes == shape


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("Y(p) = X(p) + (p < M ? Z(p) : 0.0)", 11),
        ("Y(p) = p < M ? Z(p) : X(p)", 11),
        ("Y(p) = p < N ? X(p) : Z(p - N)", 18),
        ("Y(p) = p >= 1 ? X(p - 1) : 0.0", 12),
        ("Y(p) = gain > 0 ? X(p) : Z(p)", 7),
    ],
)
def test_a_guarded_read_does_not_narrow_a_range(body, length):
    assert at_sizes(body).outputs[0].sizes == (length,)


def test_a_last_window_that_does_not_fit_is_left_out():
    assert at_sizes("Y(c, p) max=! A(c, 3 * p + u) where u in 0:2", N=10).outputs[0].sizes == (2, 3)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        ("Y(c, p) max=! A(c, 3 * p + u)", "'p', 'u'"),
        ("Y(p, q) = X(p)", "'q'"),
        ("Y(p) = 2.0", "'p'"),
        ("Y(p, q) = A(p + q, 5 + p - q)", "'p', 'q'"),
        ("Y(p) = X(Step(0) * p)", "'p'"),
        ("Y +=! gain * k", "'k'"),
        ("Y(p) = X(p + abs(M - N))", "'p'"),
        ("Y(p) = X(p + int64(sqrt(N)))", "'p'"),
    ],
)
def test_ranges_that_cannot_be_inferred(body, names):
    with pytest.raises(SourceError, match=f"no range can be inferred for {names}; add 'where"):
        at_sizes(body)


def test_a_precondition_is_checked_once_sizes_are_known():
    body = "Y(p, q) = X(p) * Z(q) * G(p + q)"
    check_preconditions(at_sizes(body, L=17))
    check_preconditions(at_sizes(body, L=1, M=0))
    with pytest.raises(InputError, match=r"line 2: 'G\(p \+ q\)' reads outside 'G', whose shape is \(16\)"):
        check_preconditions(at_sizes(body, L=16))


def test_a_kernel_checks_a_precondition_that_is_not_linear(execute):
    source = "def f(float(N) X, float(L) G) -> (Y) { Y(p) = X(p) * G(p * p % 7 + 1) }"
    x, g = normal(4), normal(6, seed=1)
    assert_allclose(execute(source, x, g)[0], x * g[[1, 2, 5, 3]], rtol=1e-6)
    with pytest.raises(RunError, match="out of range"):
        execute(source, x, g[:5])


def test_elements_before_a_range_are_0_past_the_end_of_an_earlier_statement(execute):
    source = "def f(float(N) X, float(M) Z) -> (Y) { Y(p) = Z(p)  Y(p) = X(p) where p in 4:N }"
    assert execute(source, np.ones(6, np.float32), np.float32([7, 8]))[0].tolist() == [7, 8, 0, 0, 1, 1]


def test_a_gather_is_checked(execute):
    source = "def f(float(V, D) Table, int32(T) Ids) -> (Y) { Y(t, d) = Table(Ids(t), d) }"
    table = normal(4, 3)
    assert (execute(source, table, np.int32([3, 0]))[0] == table[[3, 0]]).all()
    for stray in (4, -1):
        with pytest.raises(RunError, match="out of range"):
            execute(source, table, np.int32([3, stray]))


def test_a_check_in_a_bound_that_fails_is_an_error():
    comprehension = parse("def f(float(N) X) -> (Y) { Y(p) = X(0) where p in 0:checked(N, 3) }")["f"]
    assert evaluate(comprehension, [normal(2)])[0].shape == (2,)
    with pytest.raises(InputError, match=r"a check in 'checked.N, 3.' fails"):
        evaluate(comprehension, [normal(3)])
