"""Calling a layer on NumPy arrays."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tc_onnx as tc
from tests.support.models import normal

MATMUL = "def matmul(float(M, K) A, float(K, N) B) -> (C) { C(m, n) +=! A(m, k) * B(k, n) }"
A, B = normal(24, 24), normal(24, 24, seed=1)
PRODUCT = A.astype(np.float64) @ B


@pytest.fixture
def matmul():
    return tc.define(MATMUL, name="matmul")


def test_a_call_gives_a_new_array_at_any_size(matmul):
    assert_allclose(matmul(A, B), PRODUCT, atol=1e-5)
    assert matmul(A[:0], B).shape == (0, 24)
    assert_array_equal(matmul(A[:, :0], B[:0]), np.zeros((24, 24)))


def test_outputs_are_written_in_place_with_nothing_allocated():
    layer, x = tc.define("def twice(float(N) X) -> (Y) { Y(i) = 2 * X(i) }"), normal(1 << 20)
    layer(x, outputs=(y := np.empty_like(x)))
    y[:] = 0
    tracemalloc.start()
    result = layer(x, outputs=y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result is y
    assert peak < 10_000
    assert_array_equal(y, 2 * x)


def unaligned(array):
    (moved := np.frombuffer(bytearray(array.nbytes + 1), array.dtype, offset=1).reshape(array.shape))[...] = array
    return moved


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        unaligned,
    ],
)
def test_arrays_may_lie_in_any_way(matmul, layout):
    matmul(layout(A), B, outputs=(c := layout(np.zeros_like(A))))
    assert_allclose(c, PRODUCT, atol=1e-5)


def test_an_output_may_overlap_an_input(matmul):
    matmul(a := A.copy(), B, outputs=a)
    assert_allclose(a, PRODUCT, atol=1e-5)
    memory = np.concatenate([A, A])
    matmul(memory[:24], B, outputs=memory[23:47])
    assert_allclose(memory[23:47], PRODUCT, atol=1e-5)


def test_a_fold_starts_from_the_callers_buffer_or_else_from_the_identity():
    layer = tc.define(MATMUL.replace("+=!", "+="))
    assert_allclose(layer(A, B), PRODUCT, atol=1e-5)
    assert_allclose(layer(A, B, outputs=B.copy()), PRODUCT + B, atol=1e-5)


def test_scalars_may_be_numbers_or_arrays_and_may_be_strides():
    layer = tc.define("def pick(float(N) X, int32 step, float gain) -> (Y) { Y(i) = gain * X(step * i) }")
    assert_array_equal(layer(A[0], 2, 0.5), A[0, ::2] / 2)
    assert_array_equal(layer(A[0], np.array([2], np.int32), np.array([4], np.float32)), A[0, ::2] * 4)
    assert_array_equal(layer(A[0], np.int64(5), 2), A[0, ::5] * 2)
    with pytest.raises(tc.InputError, match="'step' must be a whole number"):
        layer(A[0], 1.5, 1)


def test_several_outputs_are_a_list_and_temporaries_pass_between_kernels():
    layer = tc.define("""def centred(float(M, N) X) -> (Mean, Y) {
        Sum(n) +=! X(m, n)
        Mean(n) = Sum(n) / M
        Spread(m) max=! X(m, n) - Mean(n)
        Y(m, n) = (X(m, n) - Mean(n)) / Spread(m)
    }""")
    x = normal(700, 300)
    mean, y = results = layer(x)
    centred = x - x.mean(0, np.float64)
    assert isinstance(results, list)
    assert_allclose(mean, x.mean(0, np.float64), atol=1e-6)
    assert_allclose(y, centred / centred.max(1, keepdims=True), atol=1e-5)
    with pytest.raises(tc.InputError, match="two outputs must not share memory"):
        layer(x, outputs=[y[0], y])
    with pytest.raises(tc.InputError, match="two outputs must not share memory"):
        layer(x, outputs=[y.reshape(-1)[:600:2], y.reshape(300, 700).T])


def test_strided_outputs_may_interleave_but_not_overlap():
    layer, memory = tc.define("def both(float(N) X) -> (P, Q) { P(i) = -X(i) Q(i) = 2 * X(i) }"), np.zeros(50, "f")
    layer(A[0], outputs=[memory[:48:2], memory[1:48:2]])
    assert_array_equal(memory[:48], np.stack([-A[0], 2 * A[0]], 1).ravel())
    for other in (memory[2::2], memory[23:47], memory[:0:-1][:24]):
        with pytest.raises(tc.InputError, match="two outputs must not share memory"):
            layer(A[0], outputs=[memory[:48:2], other])


@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_narrow_floats(name, dtype):
    x = A[0].astype(dtype)
    y = tc.define(f"def square({name}(N) X) -> (Y) {{ Y(i) = {name}(X(i) * X(i)) }}")(x)
    assert y.dtype == dtype
    assert_array_equal(y, (x.astype(np.float32) ** 2).astype(dtype))


def test_constants_fill_placeholders():
    source = "def every(float(N) X) -> (Y) {{ Y(i) = X({step} * i) }}"
    assert_array_equal(tc.define(source, constants={"step": 3})(A[0]), A[0, ::3])
    with pytest.raises(tc.InputError, match="'step'"):
        tc.define(source, constants={})


def test_a_precondition_is_checked():
    layer = tc.define("def f(float(N) X, float(M) G) -> (Y) { Y(p, q) = X(p) * X(q) * G(p + q) }")
    with pytest.raises(tc.InputError, match="reads outside 'G'"):
        layer(A[0], B[0, :1])


def test_a_scatter_into_one_bin_is_checked():
    with pytest.raises(tc.RunError, match="index out of range"):
        tc.define("def count(int32(N) B) -> (float(1) H) { H(B(i)) +=! 1.0 }")(np.int32([0, 5]))


def test_a_gather_is_checked():
    layer = tc.define("def rows(float(V, D) T, int64(N) I) -> (Y) { Y(n, d) = T(I(n), d) }")
    with pytest.raises(tc.RunError, match="index out of range"):
        layer(A, np.array([0, 24]))
    assert_array_equal(layer(A, np.array([23, 1])), A[[23, 1]])


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([A], None, r"takes 2 inputs \(A, B\), not 1"),
        ([A, B.astype(np.float64)], None, "'B' must be float32 of rank 2, not float64"),
        ([A, B[0]], None, "'B' must be float32 of rank 2, not float32 of rank 1"),
        ([A, B[:5]], None, "dimension 0 of 'B' is 5, but must be 24"),
        ([A, B.tolist()], None, "'B' must be a NumPy array"),
        ([A.tolist(), B.tolist()], None, "'A' must be a NumPy array"),
        ([A, np.ma.masked_array(B)], None, "masked"),
        ([A, B], A[0].copy(), r"'C' must be float32 of shape \(24, 24\), not float32 of shape \(24,\)"),
        ([A, B], [A.copy(), A.copy()], "has 1 outputs, not 2"),
        ([A, B], np.broadcast_to(A, A.shape), "must be writable"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(matmul, inputs, outputs, message):
    with pytest.raises(tc.InputError, match=message):
        matmul(*inputs, outputs=outputs)


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        (MATMUL, {"name": "other"}, "no def named 'other'; it has 'matmul'"),
        (MATMUL, {"backward": "other"}, "no def named 'other'"),
        (MATMUL + MATMUL.replace("matmul", "again"), {}, "'matmul', 'again'"),
        (MATMUL.replace("+=!", "="), {}, r"line 1: .*\n.*\n *\^"),
        (MATMUL, {"inject_kernel": "k", "cuda_code": ""}, "no meaning here"),
        (MATMUL, {"name": print}, "no options factory"),
    ],
)
def test_a_definition_that_cannot_be_used_is_refused_at_once(source, keywords, message):
    with pytest.raises(tc.InputError, match=message):
        tc.define(source, **keywords)


def test_a_compiled_def_gives_a_tuple():
    executor = tc.compile("def both(float(N) X) -> (P, Q) { P(i) = -X(i) Q max=! X(i) }", "both", "naive", A[0])
    negated, largest = results = executor(A[1], unchecked=True)
    assert isinstance(results, tuple)
    assert (negated.tolist(), largest) == ((-A[1]).tolist(), A[1].max())


def test_the_generated_source_shows_its_comprehension(matmul):
    source = matmul.generated_source((5, 7), (7, 9))
    assert "float(5, 7) X0" in source
    assert "tc_accumulate" in source


def test_a_layer_can_be_copied_and_pickled(matmul):
    for twin in (copy.deepcopy(matmul), pickle.loads(pickle.dumps(matmul))):
        assert_allclose(twin(A, B), PRODUCT, atol=1e-5)


LARGE = normal(200, 200)


def test_many_threads_may_call_at_once(matmul):
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(lambda scale: matmul(LARGE * scale, LARGE), [1, 2, 4] * 20))
    for result, scale in zip(results, [1, 2, 4] * 20, strict=True):
        assert_allclose(result / scale, LARGE.astype(np.float64) @ LARGE, atol=1e-4)


_SECOND_PROCESS = """
import os, sys, numpy, tc_onnx
layer, x = tc_onnx.define(sys.argv[1]), numpy.ones((200, 200), numpy.float32)
assert (layer(x, x) == 200).all()
if (child := os.fork()) == 0:
    os._exit(int((layer(x, x) != 200).any()))
assert os.waitpid(child, 0)[1] == 0
print([name for name in sys.modules if name.startswith(("lark", "onnx", "tc_onnx.lang", "tc_onnx.fuse"))])
"""


def test_a_new_process_needs_no_compiler_and_may_fork(tmp_path):
    command, environment = [sys.executable, "-c", _SECOND_PROCESS, MATMUL], os.environ | {"XDG_CACHE_HOME": tmp_path}
    first, second = (subprocess.check_output(command, env=environment, text=True, timeout=60) for _ in range(2))
    assert "lark" in first
    assert second == "[]\n"
    for pattern in ("*.so", "*.json"):
        for path in tmp_path.rglob(pattern):
            path.write_bytes(b"")
        assert "lark" in subprocess.check_output(command, env=environment, text=True, timeout=60)
