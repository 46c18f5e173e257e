"""Which products of one operand are merged on a GPU. Each plan is held against the evaluator."""

import pytest

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.dtypes import HALF
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tests.support.models import normal
from tests.support.plans import CPU_APPETITE, fused, run_plan

INPUTS = "float(19, 200) X, float(200, 72) A, float(200, 88) B, float(200, 72) C, float(72) a, float(88) b"
PRODUCTS = "P(i, n) +=! X(i, k) * A(k, n)  Q(i, n) +=! X(i, k) * B(k, n)"


def kernels(body, outputs="Y", inputs=INPUTS, appetite=GPU_APPETITE):
    [comprehension] = parse(f"def f({inputs}) -> ({outputs}) {{ {body} }}").values()
    arrays = [(normal(*x.sizes, seed=n) / 4).astype(x.dtype.numpy) for n, x in enumerate(comprehension.inputs)]
    fusion, bits = fused(comprehension, appetite=appetite), comprehension.significant_bits
    error = relative_error(run_plan(fusion, comprehension, arrays), evaluate(comprehension, arrays))
    assert error < (tolerance(bits) if bits == HALF.significant_bits else 1e-5)
    return [call.workload.comprehension for call in fusion.calls]


def widths(found):
    """Of the products along the 200 elements of a row of `X`."""
    products = [s for kernel in found for s in kernel.statements if as_contraction(s)]
    return sorted(s.target.sizes[-1] for s in products if [size.value for _, size in s.reduced] == [200])


def crossed(first, second):
    """A reader that can finish neither."""
    return f"Y(m, n) +=! {first}(i, m) * {second}(i, n)"


def test_products_of_unequal_widths_are_merged_on_a_gpu_only():
    body = f"{PRODUCTS}  {crossed('P', 'Q')}"
    assert widths(kernels(body)) == [72 + 88]
    assert widths(kernels(body, appetite=CPU_APPETITE)) == [72, 88]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("P(i, n) + a(n)", "Q(i, n) + b(n)"),
        ("tanh(P(i, n) + a(n))", "Q(i, n) * Q(i, n) + X(i, n + 100)"),
        ("P(i, n)", "Q(i, n) + b(87 - n)"),
    ],
)
def test_each_part_keeps_its_own_epilogue(first, second):
    found = kernels(f"{PRODUCTS}  U(i, n) = {first}  V(i, n) = {second}  {crossed('U', 'V')}")
    assert (widths(found), len(found)) == ([72 + 88], 2)


def test_three_products_with_a_transposed_weight():
    body = f"{PRODUCTS}  R(i, n) +=! X(i, k) * D(n, k)  {crossed('P', 'Q')}  Z(j, n) +=! R(j, m) * Y(m, n)"
    assert widths(kernels(body, "Z", f"{INPUTS}, float(72, 200) D")) == [72 + 88 + 72]


def test_the_merged_tensor_stays_half():
    body = """P(i, n) +=! float(X(i, k)) * float(A(k, n))  U(i, n) = half(P(i, n) + float(a(n)))
        Q(i, n) +=! float(X(i, k)) * float(B(k, n))  V(i, n) = half(Q(i, n))
        S(m, n) +=! float(U(i, m)) * float(V(i, n))  Y(m, n) = half(S(m, n))"""
    found = kernels(body, inputs=INPUTS.replace("float", "half"))
    assert widths(found) == [72 + 88]
    assert [(tensor.dtype, tensor.sizes) for tensor in found[0].outputs] == [(HALF, (19, 72 + 88))]


def test_a_product_that_is_an_output_is_written_on_its_own():
    body = f"{PRODUCTS}  R(i, n) +=! X(i, k) * C(k, n)  {crossed('R', 'Q')}"
    assert widths(kernels(body, "P, Y")) == [72, 88 + 72]
    assert widths(kernels(f"{PRODUCTS}  U(i, n) = P(i, n) + a(n)  {crossed('U', 'Q')}", "P, Y")) == [72, 88]


def test_a_product_with_two_readers_is_merged_unless_one_could_finish_it():
    body = f"{PRODUCTS}  {crossed('P', 'Q')}"
    assert widths(kernels(f"{body}  Z(n) max=! P(i, n)", "Y, Z")) == [72 + 88]
    assert widths(kernels(f"{body}  Z(i, n) = tanh(P(i, n))", "Y, Z")) == [72, 88]


def test_a_gate_and_what_it_gates_are_left_to_finish_together():
    body = "G(i, n) +=! X(i, k) * A(k, n)  U(i, n) +=! X(i, k) * C(k, n)  H(i, n) = tanh(G(i, n)) * U(i, n)"
    assert widths(kernels(f"{body}  {crossed('H', 'H')}")) == [72, 72]


def test_a_width_that_would_cut_wide_accesses_is_left_alone():
    assert widths(kernels(f"{PRODUCTS}  {crossed('P', 'Q')}", inputs=INPUTS.replace("88", "84"))) == [72, 84]


def test_products_of_different_operands_are_left_alone():
    body = f"P(i, n) +=! X(i, k) * A(k, n)  Q(i, n) +=! X(18 - i, k) * B(k, n) where i in 0:19  {crossed('P', 'Q')}"
    assert widths(kernels(body)) == [72, 88]


def test_a_product_whose_epilogue_reads_what_its_sibling_gave_waits_for_it():
    body = f"{PRODUCTS}  M(i) max=! P(i, n)  V(i, n) = Q(i, n) - M(i)  {crossed('P', 'V')}"
    assert widths(kernels(body)) == [72, 88]
