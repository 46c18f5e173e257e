"""CUDA kernels written by hand, so that what launches kernels is tested apart from what generates them."""

from functools import cache

from tc_onnx.kernels.cuda.kernel import Kernel, Launch
from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tc_onnx.kernels.cuda.target import Target
from tc_onnx.lang.ir import index
from tests.support.kernels import workload_of

THREADS = 32
ADD = "def add(float(N) A, float(N) B) -> (Y) { Y(i) = A(i) + B(i) }"

_compile = cache(compile_cubin)


def handwritten(workload, gpu, body, blocks, shared=0, scratch=0, counters=0):
    """The body sees float tensors and sizes by their names, `scratch`, `state`, `tile` and its thread's number `i`."""
    comprehension = workload.comprehension
    parameters = [f"float *{tensor.name}" for tensor in (*comprehension.inputs, *comprehension.outputs)]
    parameters += ["float *scratch", "unsigned *state", *(f"long long {v.name}" for v in comprehension.size_variables)]
    source = f"""extern __shared__ __align__(16) float tile[];
extern "C" __global__ void {workload.name}({", ".join(parameters)}) {{
    const int i = blockIdx.x * {THREADS} + threadIdx.x;
    {body}
}}"""
    launch = Launch(index(blocks), THREADS, shared, index(scratch), index(counters))
    return Kernel(workload, Target(gpu), {}, source, launch, _compile(source, gpu.architecture))


def adding(gpu, body="if (i < N) Y[i] = A[i] + B[i];", constants=(), **needs):
    """A kernel for `ADD`, with a thread for each element."""
    workload = workload_of(ADD, constants, typical_sizes=(100,))
    [size] = workload.comprehension.size_variables
    return handwritten(workload, gpu, body, (size + (THREADS - 1)) // THREADS, **needs)
