"""Runs hand-written CUDA on arrays, for the interpreter's own tests."""

from functools import cache

import numpy as np

from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tests.gpu.ptx import Memory, Module, launch

_PRELUDE = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef long long i64;
extern __shared__ __align__(16) float tile[];
__device__ u32 shared_address(const void* p) { return __cvta_generic_to_shared(p); }
__device__ void copy_async(void* to, const void* from, int bytes = 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(shared_address(to)), "l"(from), "r"(bytes)
                 : "memory");
}
__device__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
__constant__ float squares[4] = {0, 1, 4, 9};
__device__ __noinline__ float4 called(float a, signed char b) { return {a, a * b, squares[b & 3], (float)b}; }
template <int N> __device__ void wait() { asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory"); }
"""


@cache
def kernel(parameters, body, architecture="sm_80"):
    """In the body, `t` is the thread's number in its block, and `i` its number in the grid."""
    header = f'extern "C" __global__ void probe({parameters})'
    source = f"{_PRELUDE}{header} {{\nconst int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;\n{body}\n}}"
    return Module(compile_cubin(source, architecture).cubin).functions["probe"]


def run(function, *arguments, blocks=1, threads=32, shared=0, **options):
    """Arrays are copied to the device and back. Returns the counts."""
    memory = Memory()
    arrays = {n: argument for n, argument in enumerate(arguments) if isinstance(argument, np.ndarray)}
    values = list(arguments)
    for position, array in arrays.items():
        values[position] = memory.allocate(array.nbytes)
        memory.write(values[position], array)
    counts = launch(function, memory, blocks, threads, shared, values, **options)
    for position, array in arrays.items():
        array[...] = np.frombuffer(memory.read(values[position], array.nbytes), array.dtype).reshape(array.shape)
    return counts
