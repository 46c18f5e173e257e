"""Planted bugs, each of which the interpreter must report, beside correct kernels that it must let pass."""

import numpy as np
import pytest

from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tests.gpu.ptx import Memory, Module, Unsupported, Violation, launch
from tests.gpu.ptx.harness import kernel, run

MMA = """asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
    : "+f"(y[0]), "+f"(y[1]), "+f"(y[2]), "+f"(y[3]) : "r"(t));"""
LDMATRIX = """asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
    : "=r"(((u32*)y)[i]) : "r"(shared_address(tile + t / 32 * 32 + t % 8 * 4)) : "memory");"""
ROUND_TRIP = "s[t] = x[i]; __syncthreads(); y[i] = s[63 - t];"
BUGS = {
    "y[i] = x[i + 1];": r"global out-of-bounds.*byte 512 of an allocation of 512.*ld\.global.*block 1, thread 63",
    "y[i] = x[i - 1];": r"global out-of-bounds.*byte -4 .*ld\.global.*block 0, thread 0",
    "y[i * 2] = 1;": r"global out-of-bounds.*st\.global.*block 1, thread 0",
    "y[i] = *(float*)(u64)(4 * t);": "global out-of-bounds.*nothing is at 0x0",
    "y[i] = s[t + 1];": r"shared out-of-bounds.*ld\.volatile.*block 0, thread 63",
    "s[t - 1] = 1;": r"shared out-of-bounds.*st\.volatile.*block 0, thread 0",
    "float a[4]; for (int n = 0; n < 4; n++) a[n] = x[n]; y[i] = a[(int)x[i] % 5];": "local out-of-bounds.*thread 4",
    "if (t < 8) ((float4*)y)[i / 8 + t] = *(float4*)(x + t);": "misaligned global.*block 0, thread 1",
    "((float2*)y)[t] = *(float2*)(tile + t / 2);": "misaligned shared.*block 0, thread 2",
    "s[t] = x[i]; y[i] = s[63 - t];": r"shared-memory race \(read after write\).*ld\.volatile\.shared",
    "s[t] = x[i]; y[i] = s[t ^ 1];": "read after write",
    "s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 32];": "read after write",
    "s[t] = x[i]; if (t < 32) __syncwarp(); y[i] = s[t ^ 1];": "read after write.*thread 32",
    "s[t] = x[i]; if (blockIdx.x == 0) __syncthreads(); y[i] = s[t ^ 32];": "read after write.*block 1",
    "s[t] = x[i]; y[i] = s[t ^ blockIdx.x];": "read after write.*block 1",
    "s[t] = x[i]; y[i] = ((volatile u8*)s)[4 * (t ^ 1) + 3];": "read after write",
    "s[t] = x[i];" + LDMATRIX: "read after write.*ldmatrix",
    LDMATRIX + "s[t] = 0;": "write after read",
    ROUND_TRIP + "s[t] = 0;": r"shared-memory race \(write after read\).*st\.volatile\.shared",
    "y[i] = s[0]; if (t == 63) s[0] = 1;": "write after read.*thread 63",
    "s[t / 2] = t;": r"shared-memory race \(write after write",
    "s[t] = 1; s[t ^ 1] = 2;": r"shared-memory race \(write after write",
    "if (t < 16) copy_async(tile + 4 * t, x + 4 * t); s[t] = -1;": r"write before cp\.async is waited for",
    "if (t < 16) copy_async(tile + 4 * t, x); wait<0>(); __syncthreads(); y[i] = s[t];": r"read before cp\.async",
    "y[t] = i;": r"global-memory race \(write after write",
    "y[i] = 1; ((volatile float*)x)[i] = 0; y[i ^ 1] = x[i ^ 1];": r"global-memory race \(write after write",
    "y[i] = 1; __syncthreads(); x[i] = y[i ^ 64];": r"global-memory race \(read after write",
    "if (t < 48) __syncthreads();": r"divergent barrier.*bar\.sync.*block 0, thread 0",
    "for (int n = 0; n <= i / 100; n++) { __syncthreads(); y[i] = n; }": "divergent barrier.*block 1, thread 36",
    "if (t < 40) y[i] = __shfl_xor_sync(~0u, x[i], 1);": "partial warp.*shfl.*thread 32",
    "if (t % 2) " + MMA: "partial warp.*mma",
    "if (t < 8) " + LDMATRIX: "partial warp.*ldmatrix",
    "if (i == 70) __trap();": "trap.*block 1, thread 6",
}
CORRECT = {
    ROUND_TRIP: lambda i: i ^ 63,
    "s[t] = x[i]; y[i] = s[t]; s[t] = 0;": lambda i: i,
    "s[t] = x[i]; __syncwarp(); y[i] = s[t ^ 1]; __syncwarp(); s[t] = 0;": lambda i: i ^ 1,
    "s[t / 2] = i / 2; s[t / 2] = i / 2; __syncthreads(); y[i] = s[t / 2];": lambda i: i // 2,
    "((volatile u8*)s)[t] = i; y[i] = ((volatile u8*)s)[t];": lambda i: i,
    "if (blockIdx.x) return; " + ROUND_TRIP: lambda i: (i ^ 63) * (i < 64),
    "if (t < 32) y[i] = __shfl_xor_sync(~0u, x[i], 1);": lambda i: (i ^ 1) * (i % 64 < 32),
    "y[i] = -1; __syncthreads(); y[i ^ 32] = x[i];": lambda i: i ^ 32,
    "x[i] = 2 * i; __syncwarp(); y[i] = x[i ^ 1];": lambda i: 2 * (i ^ 1),
    "y[i] = s[t];": lambda i: np.full(128, np.nan),
}


def run_body(body):
    """Two blocks of 64 threads, with a float each of `x`, `y` and shared memory."""
    x, y = np.arange(128, dtype=np.float32), np.zeros(128, np.float32)
    run(kernel("float* x, float* y", "volatile float* s = tile;\n" + body), x, y, blocks=2, threads=64, shared=256)
    return y


@pytest.mark.parametrize("body", BUGS)
def test_a_planted_bug_is_named(body):
    with pytest.raises(Violation, match=BUGS[body]):
        run_body(body)


@pytest.mark.parametrize("body", CORRECT)
def test_a_correct_kernel_passes(body):
    np.testing.assert_array_equal(run_body(body), CORRECT[body](np.arange(128)))


@pytest.mark.parametrize(
    ("body", "form"),
    [
        ('asm("sad.s32 %0, %1, %1, %1;" : "=r"(((int*)y)[i]) : "r"(t));', r"sad\.s32"),
        ('asm("add.sat.s32 %0, %1, %1;" : "=r"(((int*)y)[i]) : "r"(t));', r"add\.sat\.s32"),
        ("y[i] = threadIdx.y;", r"%tid\.y"),
        ("__shared__ volatile float fixed[64]; fixed[t] = 1;", r"\.shared"),
    ],
)
def test_an_unknown_form_is_refused(body, form):
    with pytest.raises(Unsupported, match=form):
        run_body(body)


def test_unwritten_outputs_are_counted_and_poisoned():
    memory = Memory()
    y, copy = memory.allocate(128), memory.allocate(128)
    launch(kernel("float* y", "if (t != 5) y[t] = t;"), memory, 1, 32, 0, [y])
    memory.copy(copy, y, 128)
    assert [memory.unwritten(y, 128), memory.unwritten(y + 24, 104), memory.unwritten(copy, 128)] == [4, 0, 4]
    assert np.isnan(np.frombuffer(memory.read(copy, 128), np.float32)).nonzero()[0].tolist() == [5]


def test_the_host_must_stay_in_bounds_too():
    memory = Memory()
    address = memory.allocate(10)
    memory.fill(address, 7, 10)
    memory.write(address + 8, b"ab")
    assert (address % 256, memory.read(address + 6, 4)) == (0, b"\7\7ab")
    with pytest.raises(Violation, match="out-of-bounds"):
        memory.read(address + 8, 3)
    memory.free(address)
    with pytest.raises(Violation, match="out-of-bounds"):
        memory.write(address, b"a")
    with pytest.raises(Violation, match="invalid free"):
        memory.free(address)


def test_a_module_describes_its_kernels():
    source = 'extern "C" __global__ void __launch_bounds__(64) scale(float* y, int n, long long m) { y[m] = n; }'
    module = Module(compile_cubin(source, "sm_86").cubin)
    assert (module.capability, module.functions["scale"].parameter_sizes) == (86, [8, 4, 8])
    with pytest.raises(Violation, match="invalid launch"):
        launch(module.functions["scale"], Memory(), 1, 96, 0, [0, 0, 0])
