"""The kernels that whole networks become, in float and in half."""

from dataclasses import replace

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.kernels.cpu.lower import lower
from tc_onnx.kernels.cpu.space import Schedules
from tc_onnx.kernels.structure import as_contraction, stages
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import HALF
from tc_onnx.lang.printer import format_statement
from tc_onnx.lang.traverse import walk
from tc_onnx.patterns.translate import Translation
from tests.support.kernels import first_choice
from tests.support.models import convnet, model_from_text, normal, oracle, saved, transformer
from tests.support.plans import CPU_APPETITE, fused
from tests.support.translations import results


def kernels(proto, folder, *, has_narrow_products=True, **shapes):
    model = Model(saved(proto, folder))
    translation = Translation(analyse(model, pin(model, shapes, {})))
    [region] = partition(translation.graph, translation.statements)
    appetite = replace(CPU_APPETITE, has_narrow_products=has_narrow_products)
    return [call.workload.comprehension for call in fused(translation.comprehension(region), (), appetite).calls]


def outline(kernel):
    return [(stage.root.reduction, *stage.root.extents.values()) for stage in stages(kernel)]


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (lambda dtype: transformer(dtype=dtype), {"ids": (2, 19)}),
        (lambda dtype: transformer(width=264, dtype=dtype), {"ids": (3, 37)}),
        (lambda dtype: convnet(dtype, batch=1, size=64), {}),
    ],
)
def test_half_fuses_as_float_does_and_stays_half_between_kernels_and_in_products(tmp_path, build, shapes):
    wide, narrow = (kernels(build(dtype), tmp_path, **shapes) for dtype in (np.float32, np.float16))
    assert list(map(outline, narrow)) == list(map(outline, wide))
    assert {tensor.dtype for kernel in narrow for tensor in kernel.outputs} == {HALF}
    operands = [x for kernel in narrow for s in kernel.statements if as_contraction(s) for x in s.value.operands]
    assert {(x.op, x.args[0].dtype) for x in operands} == {("cast", HALF)}


def test_attention_in_half_rounds_its_powers_and_scales_afterwards(tmp_path):
    model = model_from_text("""g (float16[8, 64, 32] q, float16[8, 32, 64] k, float16[8, 64, 32] v) => (y) {
        s = MatMul(q, k)  p = Softmax(s)  y = MatMul(p, v)
    }""")
    [kernel] = kernels(model, tmp_path)
    assert [format_statement(statement).split(" where")[0] for statement in kernel.statements] == [
        "T0(i, j, k) +=! float(X0(i, j, l)) * float(X1(i, l, k))",
        "T1(i, j) max=! T0(i, j, k)",
        "T2(i, j, k) = exp(T0(i, j, k) - T1(i, j))",
        "T3(i, j) +=! T2(i, j, k)",
        "T4(i, j) = 1.0 / T3(i, j)",
        "T5(i, j, k) +=! float(half(T2(i, j, l))) * float(X2(i, l, k))",
        "Y0(i, j, k) = half(T5(i, j, k) * T4(i, j))",
    ]
    [wide] = kernels(model, tmp_path, has_narrow_products=False)
    assert format_statement(wide.statements[-2]).startswith("T5(i, j, k) +=! T2(i, j, l) * float(X2(i, l, k))")


def test_a_grouped_convolution_is_one_batched_product_with_an_epilogue(tmp_path):
    text = """g (float[2, 12, 9, 9] x, float[2, 15, 9, 9] r) => (y) {
        c = Conv<group=3, pads=[1, 1, 1, 1]>(x, w, b)  n = BatchNormalization(c, b, b, b, b)  a = Add(n, r)  y = Relu(a)
    }"""
    [kernel] = kernels(model_from_text(text, w=normal(15, 4, 3, 3), b=normal(15)), tmp_path)
    [stage] = stages(kernel)
    product = as_contraction(stage.root)
    roles = [[stage.root.extents[i].value for i in role] for role in (product.batch, product.rows, product.columns)]
    assert roles == [[3], [5], [2, 9, 9]]
    assert sum(is_call(node, "select") for node in walk(stage.root.value)) == 1


def test_an_activation_finishes_its_product_although_a_pool_could_take_it(tmp_path):
    text = """g (float[1, 8, 64, 64] x) => (y) {
        c = Conv(x, w, b)  a = Relu(c)  y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a)
    }"""
    *_, last = kernels(model_from_text(text, w=normal(8, 8, 3, 3), b=normal(8)), tmp_path)
    assert not is_call(last.statements[-1].value, "max")


def test_a_group_norm_is_one_kernel(tmp_path):
    text = "g (float[4, 32, 12, 12] x) => (y) { y = GroupNormalization<num_groups=8>(x, s, s) }"
    assert len(kernels(model_from_text(text, opset=21, s=normal(32)), tmp_path)) == 1


def grouped_attention(length):
    text = f"""g (float[6, {length}, 32] q, float[2, {length}, 32] k, float[2, {length}, 32] v) => (y) {{
        ku = Unsqueeze(k, one)  ke = Expand(ku, thrice)  kr = Reshape(ke, heads)  kt = Transpose<perm=[0, 2, 1]>(kr)
        vu = Unsqueeze(v, one)  ve = Expand(vu, thrice)  vr = Reshape(ve, heads)
        ks = Mul(kt, scale)  s = MatMul(q, ks)  p = Softmax(s)  y = MatMul(p, vr)
    }}"""
    return model_from_text(text, one=[1], thrice=[1, 3, 1, 1], heads=[6, length, 32], scale=np.float32(0.2))


def test_heads_that_share_their_keys_are_one_kernel(tmp_path):
    model, feed = (
        grouped_attention(37),
        {"q": normal(6, 37, 32), "k": normal(2, 37, 32), "v": normal(2, 37, 32, seed=1)},
    )
    assert len(kernels(model, tmp_path)) == 1
    assert relative_error(results(model, feed, tmp_path), oracle(model, feed)) < 1e-5


def test_attention_needs_scratch_in_proportion_to_its_length(tmp_path, toolchain):
    def scratch(length):
        [kernel] = kernels(grouped_attention(length), tmp_path)
        workload = Workload(kernel)
        tiling = Schedules(workload, toolchain.host).tiling(first_choice(workload, toolchain.host).schedule)
        return sum(buffer.size.value for buffer in lower(workload, tiling).scratch)

    assert scratch(16384) < 2 * 8 * scratch(2048)  # a square would give 64
