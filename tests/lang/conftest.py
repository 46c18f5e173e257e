import pytest

from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.kernels.cuda.generate import generate
from tc_onnx.kernels.cuda.target import Target
from tc_onnx.lang.evaluate import evaluate, sizes_of
from tc_onnx.lang.parser import definitions
from tc_onnx.lang.transform import bind_sizes
from tests.support.kernels import first_choice
from tests.support.plans import fused, run_plan


@pytest.fixture(params=["reference", "cpu", "cuda"])
def execute(request, runner, gpu_runner):
    """Runs a text with one `def`: on the evaluator, and then fused and compiled for each target."""

    def on_cpu(workload, inputs):
        return runner.run(first_choice(workload, runner.toolchain.host), inputs)

    def on_gpu(workload, inputs):
        return gpu_runner.run(generate(workload, Target(gpu_runner.driver.gpu, False), {"threads": 64}), inputs)

    def run(source, *arrays, **scalars):
        [definition] = definitions(source).values()
        comprehension = definition.comprehension(scalars)
        comprehension = bind_sizes(comprehension, sizes_of(comprehension, arrays))
        if request.param == "cpu":
            return run_plan(fused(comprehension), comprehension, arrays, on_cpu)
        if request.param == "cuda":
            return run_plan(fused(comprehension, appetite=GPU_APPETITE), comprehension, arrays, on_gpu)
        return evaluate(comprehension, arrays)

    return run
