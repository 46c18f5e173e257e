"""Patterns as real kernels. Their float subscripts, saturations and empty tensors are rare in random comprehensions."""

import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.kernels.cuda.generate import generate
from tc_onnx.kernels.cuda.space import Schedules
from tc_onnx.kernels.cuda.target import Target
from tests.patterns.cases import CASES, single_node
from tests.support.kernels import first_choice
from tests.support.models import oracle
from tests.support.translations import results

OPERATORS = "ArgMax ConvTranspose CumSum GatherND MatMul MaxPool OneHot Pad Pow ReduceProd ReduceSum Resize Split Trilu"
LAST_CASES = {each.values[0]: each for each in CASES}

each_case = pytest.mark.parametrize(
    ("op", "inputs", "opset", "outputs", "attributes"), [LAST_CASES[op] for op in OPERATORS.split()]
)


@each_case
def test_on_the_cpu(tmp_path, runner, toolchain, op, inputs, opset, outputs, attributes):
    def run(workload, arrays):
        return runner.run(first_choice(workload, toolchain.host), arrays)

    proto, feed = single_node(op, inputs, opset, outputs, attributes)
    assert relative_error(results(proto, feed, tmp_path, run=run), oracle(proto, feed)) < 2e-6


@each_case
def test_on_a_gpu(tmp_path, gpu_runner, gpu, op, inputs, opset, outputs, attributes):
    def run(workload, arrays):
        target = Target(gpu, False)
        schedule = {knob: choices[0] for knob, choices in Schedules(workload, target).space.items()}
        return gpu_runner.run(generate(workload, target, schedule), arrays)

    proto, feed = single_node(op, inputs, opset, outputs, attributes)
    assert relative_error(results(proto, feed, tmp_path, appetite=GPU_APPETITE, run=run), oracle(proto, feed)) < 2e-6
