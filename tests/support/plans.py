"""Runs a fusion plan through the reference evaluator, so that fusion is tested apart from code generation."""

from tc_onnx.fuse.plan import plan
from tc_onnx.fuse.policy import Appetite
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension

CPU_APPETITE = Appetite.of_cache(512 << 10)


def fused(comprehension, constants=(), appetite=CPU_APPETITE):
    return plan(comprehension, constants, appetite)


def run_plan(fusion, comprehension, arrays, run=lambda workload, inputs: evaluate(workload.comprehension, inputs)):
    values = {tensor.name: array for tensor, array in zip(comprehension.inputs, arrays, strict=True)}
    for call in fusion.calls:
        kernel = call.workload.comprehension
        assert parse(format_comprehension(kernel)) == {kernel.name: kernel}
        inputs = [values[name].reshape(tensor.sizes) for name, tensor in zip(call.inputs, kernel.inputs, strict=True)]
        values.update(zip(call.outputs, run(call.workload, inputs), strict=True))
    return [values[tensor.name].reshape(tensor.sizes) for tensor in comprehension.outputs]
