"""What shares a kernel. No test names an operator: each spells its maths in TC."""

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.errors import RunError
from tc_onnx.fuse.program import divisions
from tc_onnx.kernels.structure import stages
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension
from tests.support.models import normal
from tests.support.plans import fused, run_plan


def kernels(source):
    """The kernels' comprehensions, after checking that together they compute the same."""
    [comprehension] = parse(source).values()
    inputs = [normal(*tensor.sizes, seed=n) / 4 for n, tensor in enumerate(comprehension.inputs)]
    fusion = fused(comprehension)
    assert relative_error(run_plan(fusion, comprehension, inputs), evaluate(comprehension, inputs)) < 1e-5
    return [call.workload.comprehension for call in fusion.calls]


def test_views_vanish():
    [kernel] = kernels("""def f(float(6, 8) X) -> (Y) {
        T(j, i) = X(i, j)
        R(n) = T(n / 6, n % 6) where n in 0:48
        Y(n) = R(n) + 1
    }""")
    [statement] = kernel.statements
    assert not divisions(statement)


def test_bias_activation_and_residual_finish_a_product():
    [kernel] = kernels("""def f(float(64, 512) X, float(512, 512) W, float(512) B) -> (Y) {
        P(i, j) +=! X(i, k) * W(k, j)
        A(i, j) = P(i, j) + B(j)
        E(i, j) = erf(A(i, j) / 1.5)
        G(i, j) = A(i, j) * (E(i, j) + 1)
        Y(i, j) = G(i, j) + X(i, j)
    }""")
    [stage] = stages(kernel)
    assert [element.tensor for element, _ in stage.stores] == list(kernel.outputs)


def test_a_scale_after_a_change_of_view_still_finishes_the_product():
    product, _ = kernels("""def f(float(64, 512) X, float(512, 512) W, float(8, 64, 64) K) -> (Y) {
        P(i, n) +=! X(i, k) * W(k, n)
        Q(h, i, d) = tanh(P(i, 64 * h + d)) where d in 0:64
        Y(h, i, j) +=! Q(h, i, d) * K(h, j, d)
    }""")
    assert (len(product.statements), len(stages(product))) == (2, 1)


@pytest.mark.parametrize(
    "variance",
    [
        "V(i) +=! (X(i, j) - M(i) / 384) * (X(i, j) - M(i) / 384)",
        "Q(i) +=! X(i, j) * X(i, j)  V(i) = Q(i) - M(i) * M(i) / 384",
    ],
)
def test_a_norm_is_one_kernel_however_it_is_spelled(variance):
    source = f"""def f(float(128, 384) X) -> (Y) {{
        M(i) +=! X(i, j)
        {variance}
        Y(i, j) = (X(i, j) - M(i) / 384) / sqrt(V(i) / 384 + 1e-5)
    }}"""
    assert len(kernels(source)) == 1


@pytest.mark.parametrize("length", [7, 128])
@pytest.mark.parametrize("weight", ["exp(S(h, i, j) - M(h, i))", "1 + tanh(S(h, i, j) - M(h, i))"])
def test_attention_is_one_kernel_and_so_is_a_relative_that_nobody_has_named(length, weight):
    attention, projection = kernels(f"""
    def f(float({length}, 512) Q, float({length}, 512) K, float({length}, 512) V, float(512, 512) W) -> (Y) {{
        S(h, i, j) +=! Q(i, 64 * h + d) * K(j, 64 * h + d) where d in 0:64
        M(h, i) max=! S(h, i, j)
        E(h, i, j) = {weight}
        Z(h, i) +=! E(h, i, j)
        P(h, i, j) = E(h, i, j) / Z(h, i)
        O(h, i, d) +=! P(h, i, j) * V(j, 64 * h + d) where d in 0:64
        C(i, n) = O(n / 64, i, n % 64)
        Y(i, j) +=! C(i, k) * W(k, j)
    }}""")
    assert (attention.name, len(attention.outputs)) == ("chain", 1)
    assert [len(statement.reduced) for statement in projection.statements] == [1]
    assert not divisions(projection.statements[0])


def test_a_value_that_is_asked_for_is_not_swallowed():
    [kernel] = kernels("def f(float(99) X) -> (S, Y) { S(i) = tanh(X(i))  Y(i) = X(i) * S(i) }")
    assert len(kernel.outputs) == 2


def test_groups_never_form_a_cycle():
    assert (
        len(
            kernels("""def f(float(64, 512) X, float(512, 512) W) -> (Y) {
        A(i, j) = tanh(X(i, j))
        P(i, j) +=! A(i, k) * W(k, j)
        Y(i, j) = A(i, j) + P(i, j)
    }""")
        )
        == 2
    )


def test_batch_and_rows_merge_so_that_equal_kernels_are_equal():
    batched = kernels("def f(float(4, 5, 64) X, float(64, 32) W) -> (Y) { Y(b, s, n) +=! X(b, s, k) * W(k, n) }")
    flat = kernels("def g(float(1, 20, 64) A, float(64, 32) B) -> (C) { C(u, p, q) +=! A(u, p, r) * B(r, q) }")
    assert batched[0].statements[0].extents == flat[0].statements[0].extents
    assert batched[0].outputs == flat[0].outputs


@pytest.mark.parametrize("reduction", ["+=!", "max=!"])
def test_a_long_reduction_is_split(reduction):
    partial, total = kernels(f"def f(float(300007) X) -> (Y) {{ Y {reduction} X(i) * X(i) }}")
    assert partial.outputs[0].sizes == total.inputs[0].sizes == (74,)


def test_a_long_chain_of_maps_stays_shallow():
    steps = "\n".join(f"T{n + 1}(i) = tanh(T{n}(i)) + T0(i)" for n in range(600))
    assert 1 <= len(kernels(f"def f(float(9) T0) -> (T600) {{ {steps} }}")) <= 3


@pytest.mark.parametrize(("shift", "is_hoisted"), [("- M(i)", True), ("+ 85", False)])
def test_a_divisor_leaves_a_sum_only_where_the_sum_cannot_overflow(shift, is_hoisted):
    *_, kernel = kernels(f"""def f(float(16, 8) X, float(8, 24) V) -> (Y) {{
        M(i) max=! X(i, k)
        E(i, k) = exp(X(i, k) {shift})
        Z(i) +=! E(i, k)
        P(i, k) = E(i, k) / Z(i)
        U(k, j) = V(k, j) + 100
        Y(i, j) +=! P(i, k) * U(k, j)
    }}""")
    assert (kernel.statements[-1].reduction is None) == is_hoisted


def test_a_gather_through_a_view_is_still_checked():
    [source] = parse("def f(float(8) X, int64(1) I) -> (Y) { T(i) = X(i) where i in 0:4  Y(j) = T(I(j)) }").values()
    with pytest.raises(RunError, match="out of range"):
        run_plan(fused(source), source, [normal(8), np.array([6])])


def test_empty_tensors():
    assert len(kernels("def f(float(0, 4) X) -> (Y) { Y(i, j) = X(i, j) + 1 where i in 0:0 }")) == 1


@pytest.mark.parametrize(
    ("finish", "divides"),
    [("tanh(D(i, j))", False), ("floor(D(i, j))", True), ("int32(D(i, j))", True), ("D(i, j) < 1", True)],
)
def test_a_division_stays_exact_where_its_result_is_rounded(finish, divides):
    [kernel] = kernels(f"""def f(float(8, 8) X, float(8, 8) W) -> (Y) {{
        T(i, j) +=! X(i, k) * W(k, j)
        D(i, j) = T(i, j) / 41
        Y(i, j) = {finish}
    }}""")
    assert ("/ 41.0" in format_comprehension(kernel)) == divides
