from dataclasses import replace

import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import BFLOAT16, FLOAT, HALF
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Tensor, select, widen
from tc_onnx.lang.transform import map_tensors
from tc_onnx.lang.traverse import rewrite
from tests.support.comprehensions import open_cases, random_case
from tests.support.plans import CPU_APPETITE, fused, run_plan
from tests.support.seeds import seeds

each_appetite = pytest.mark.parametrize("appetite", [CPU_APPETITE, GPU_APPETITE], ids=["cpu", "gpu"])


@pytest.mark.parametrize("seed", seeds(70, 130))
@each_appetite
def test_fusion_keeps_the_meaning(seed, appetite):
    comprehension, inputs = random_case(seed, most_statements=14)
    actual = run_plan(fused(comprehension, appetite=appetite), comprehension, inputs)
    assert relative_error(actual, evaluate(comprehension, inputs)) < 1e-5


@pytest.mark.parametrize("seed", seeds(70, 130))
def test_one_plan_serves_all_sizes(seed):
    comprehension, cases = open_cases(seed, most_statements=10)
    points = [{variable.name: (1, 5, 300)[seed % 3] for variable in comprehension.size_variables}]
    fusion = fused(comprehension, appetite=(CPU_APPETITE, GPU_APPETITE)[seed % 2], points=points)
    for inputs, expected in cases:
        assert relative_error(run_plan(fusion, comprehension, inputs), expected) < 1e-5


def unrounded(comprehension, arrays):
    """The outputs with float for every narrow type. Fusion moves those roundings, but must keep all else."""

    def widened(node):
        if is_call(node, "select"):
            return select(*node.operands)
        return node.args[0] if is_call(node, "cast") and node.dtype.is_narrow else widen(node)

    wide = map_tensors(comprehension, lambda tensor: Tensor(tensor.name, tensor.dtype.widened, tensor.shape))
    wide = replace(wide, statements=tuple(replace(s, value=rewrite(s.value, widened)) for s in wide.statements))
    return evaluate(wide, [x.astype(tensor.dtype.numpy) for x, tensor in zip(arrays, wide.inputs, strict=True)])


@pytest.mark.parametrize("start", [None, "convolution", "attention"])
@pytest.mark.parametrize("seed", seeds(12, 18))
@each_appetite
def test_narrow_types_convolutions_and_attention(seed, start, appetite):
    dtype = (HALF, BFLOAT16, FLOAT)[seed % 3]
    comprehension, inputs = random_case(seed, most_statements=10, dtype=dtype, start=start)
    fusion = fused(comprehension, appetite=appetite)
    assert [y.dtype for y in run_plan(fusion, comprehension, inputs)] == [y.dtype.numpy for y in comprehension.outputs]
    actual = run_plan(fusion, comprehension, inputs, lambda workload, arrays: unrounded(workload.comprehension, arrays))
    assert relative_error(actual, unrounded(comprehension, inputs)) < 1e-5
    for statement in (s for call in fusion.calls for s in call.workload.comprehension.statements):
        if dtype.is_narrow and appetite.has_narrow_products and as_contraction(statement):
            assert all(is_call(x, "cast") and x.args[0].dtype == dtype for x in statement.value.operands)
