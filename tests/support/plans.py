"""Runs a fusion plan through the reference evaluator, so that fusion is tested apart from code generation."""

from tc_onnx.fuse.plan import plan
from tc_onnx.fuse.policy import Appetite
from tc_onnx.lang.evaluate import evaluate, sizes_of
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.transform import value_of

CPU_APPETITE = Appetite.of_cache(512 << 10)


def fused(comprehension, constants=(), appetite=CPU_APPETITE, points=(), judge=None):
    return plan(comprehension, constants, appetite, points, judge)


def _evaluate(workload, inputs, sizes=None):
    return evaluate(workload.comprehension, inputs, sizes)


def run_plan(fusion, comprehension, arrays, run=_evaluate, sizes=None):
    """`run` takes a workload and its inputs, and then its sizes if it has any."""
    sizes = sizes_of(comprehension, arrays, sizes)
    values = {tensor.name: array for tensor, array in zip(comprehension.inputs, arrays, strict=True)}

    def shaped(name, tensor, sizes):
        return values[name].reshape([value_of(extent, sizes) for extent in tensor.shape])

    for name, recipe in fusion.recipes.items():
        [values[name]] = evaluate(recipe, [shaped(tensor.name, tensor, sizes) for tensor in recipe.inputs])
    for call in fusion.calls:
        kernel = call.workload.comprehension
        assert parse(format_comprehension(kernel)) == {kernel.name: kernel}
        own = {v.name: value_of(size, sizes) for v, size in zip(kernel.size_variables, call.sizes, strict=True)}
        inputs = [shaped(name, tensor, own) for name, tensor in zip(call.inputs, kernel.inputs, strict=True)]
        values.update(zip(call.outputs, run(call.workload, inputs, *[own] * bool(own)), strict=True))
    return [shaped(tensor.name, tensor, sizes) for tensor in comprehension.outputs]
