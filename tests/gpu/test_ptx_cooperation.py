"""Kernels whose threads work together: branches, shuffles, shared memory, atomics and tensor cores."""

import ml_dtypes
import numpy as np
import pytest

from tests.gpu.ptx import Violation, grid
from tests.gpu.ptx.harness import kernel, run

# A 32 x 16 tile for each block of four warps, from A (rows x 64) and B (64 x 16) in two buffers.
PIPELINED_PRODUCT = """
u16 (*a)[32][24] = (u16 (*)[32][24])tile;
u16 (*b)[16][24] = (u16 (*)[16][24])(a + 2);
const int lane = t % 32, top = t / 64 * 16, left = t / 32 % 2 * 8;
auto fetch = [&](int k) {
    const int row = blockIdx.x * 32 + t / 2;
    if (t < 64) copy_async(&a[k % 2][t / 2][t % 2 * 8], A + row * 64 + k * 16 + t % 2 * 8, row < rows ? 16 : 0);
    else if (t < 96) copy_async(&b[k % 2][lane / 2][t % 2 * 8], B + k * 256 + lane * 8);
    commit();
};
float c[4] = {};
fetch(0);
#pragma unroll 1
for (int k = 0; k < 4; k++) {
    if (k < 3) fetch(k + 1); else commit();
    wait<1>();
    __syncthreads();
    u32 p[4], q[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(p[0]), "=r"(p[1]), "=r"(p[2]), "=r"(p[3])
        : "r"(shared_address(&a[k % 2][top + lane % 16][lane / 16 * 8])));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
        : "=r"(q[0]), "=r"(q[1]) : "r"(shared_address(&b[k % 2][lane][left])));
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(p[0]), "r"(p[1]), "r"(p[2]), "r"(p[3]), "r"(q[0]), "r"(q[1]));
    __syncthreads(); // before reuse
}
for (int n = 0; n < 4; n++) {
    const int row = blockIdx.x * 32 + top + lane / 4 + n / 2 * 8;
    if (row < rows) C[row * 16 + left + lane % 4 * 2 + n % 2] = c[n];
}
"""
VECTORS = [("u8", 1, 2), ("u8", 1, 16), ("short", 2, 4), ("u16", 2, 8), ("float", 4, 4), ("double", 8, 2)]
SPLIT_SUM = """
partial[i] = x[i];
__threadfence();
__syncthreads();
if (__syncthreads_or(t == 0 && atomicInc(counters + blockIdx.x / 5, 4) == 4)) {
    float total = 0;
    for (int part = 0; part < 5; part++) total += __ldcg(partial + (blockIdx.x / 5 * 5 + part) * 64 + t);
    y[blockIdx.x / 5 * 64 + t] = total;
}
"""


def small_integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-8, 9, shape).astype(dtype)


def pipelined_product(body, dtype=np.float16, architecture="sm_80"):
    a, b, c = small_integers(75, 64, dtype=dtype), small_integers(64, 16, dtype=dtype), np.zeros((75, 16), np.float32)
    function = kernel("u16* A, u16* B, float* C, i64 rows", body, architecture)
    run(function, a, b, c, 75, blocks=3, threads=128, shared=2 * 48 * 48)
    return c, a.astype(np.float32) @ b.astype(np.float32)


def split_sum(body):
    x, y, counters = small_integers(3, 5, 64), np.zeros((3, 64), np.float32), np.zeros(3, np.uint32)
    function = kernel("float* x, float* y, float* partial, u32* counters", body)
    run(function, x, y, np.zeros_like(x), counters, blocks=15, threads=64)
    return y, x.sum(axis=1), counters


@pytest.mark.parametrize(
    ("dtype", "name", "architecture"), [(np.float16, "f16", "sm_80"), (ml_dtypes.bfloat16, "bf16", "sm_100")]
)
def test_a_pipelined_product_on_tensor_cores(dtype, name, architecture):
    body = PIPELINED_PRODUCT.replace("f16.f16", f"{name}.{name}")
    np.testing.assert_array_equal(*pipelined_product(body, dtype, architecture))


def test_swapped_operands_give_a_wrong_product():
    assert not np.array_equal(*pipelined_product(PIPELINED_PRODUCT.replace("{%4,%5,%6,%7}", "{%4,%6,%5,%7}")))


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (("wait<1>", "wait<2>"), "read before cp.async is waited for"),
        (("wait<1>();\n    __syncthreads();", "wait<1>();"), "read after write"),
        (("wait<1>();\n    __syncthreads();", "__syncthreads(); wait<1>();"), "read after write"),
        (("__syncthreads(); // before reuse", ""), r"write after read\): 'cp.async"),
        (("row < rows ? 16 : 0", "16"), "global out-of-bounds.*cp.async.*block 2, thread 22"),
    ],
)
def test_mistakes_in_a_pipeline_are_reported(mistake, kind):
    with pytest.raises(Violation, match=kind):
        pipelined_product(PIPELINED_PRODUCT.replace(*mistake))


def test_tf32_products_ignore_the_low_bits():
    body = """
    const int g = t / 4, k = t % 4;
    float c[4] = {1, 1, 1, 1};
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(A[g * 8 + k]), "r"(A[g * 8 + 64 + k]), "r"(A[g * 8 + k + 4]), "r"(A[g * 8 + 64 + k + 4]),
          "r"(B[k * 8 + g]), "r"(B[k * 8 + 32 + g]));
    for (int n = 0; n < 4; n++) C[(g + n / 2 * 8) * 8 + 2 * k + n % 2] = c[n];
    """
    a, b, c = small_integers(16, 8), small_integers(8, 8), np.zeros((16, 8), np.float32)
    run(kernel("u32* A, u32* B, float* C", body), a.view(np.uint32) | 0x1FFF, b, c)
    np.testing.assert_array_equal(c, a @ b + 1)


def test_the_small_product_of_sm_75():
    body = """
    const int g = t / 4, k = t % 4;
    ((u32*)tile)[t] = B[t];
    __syncwarp();
    u32 b;
    float c[4] = {};
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
        : "=r"(b) : "r"(shared_address(tile + t % 8 * 4)) : "memory");
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(A[t]), "r"(A[t + 32]), "r"(b));
    for (int n = 0; n < 4; n++) C[(g + n / 2 * 8) * 8 + 2 * k + n % 2] = c[n];
    """
    a, b = small_integers(16, 8, dtype=np.float16), small_integers(8, 8, dtype=np.float16)
    c = np.zeros((16, 8), np.float32)
    run(kernel("u32* A, u32* B, float* C", body, "sm_75"), a, b, c, shared=128)
    np.testing.assert_array_equal(c, a @ b)
    with pytest.raises(Violation, match=r"shared out-of-bounds.*ldmatrix.*thread 8"):
        run(kernel("u32* A, u32* B, float* C", body.replace("t % 8 * 4", "t * 4"), "sm_75"), a, b, c, shared=128)


def test_a_short_copy_is_filled_with_zeros():
    body = """
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2; cp.async.wait_all;"
        :: "r"(shared_address(tile + 2 * t)), "l"(x + 2 * t), "r"(min(max(37 - 2 * t, 0), 2) * 4) : "memory");
    ((float2*)y)[t] = ((float2*)tile)[t];
    """
    x, y = small_integers(37), np.ones(64, np.float32)
    run(kernel("float* x, float* y", body), x, y, shared=256)
    np.testing.assert_array_equal(y, np.pad(x, (0, 27)))


def test_shuffles_pick_the_right_lanes():
    body = """
    const int v = x[i];
    y[i] = __shfl_xor_sync(~0u, v, 5);
    y[128 + i] = __shfl_sync(~0u, v, 3, 8);
    y[256 + i] = __shfl_sync(~0u, v, v);
    y[384 + i] = __shfl_down_sync(~0u, v, 3, 16);
    y[512 + i] = __shfl_up_sync(~0u, v, 3, 16);
    """
    x, y, i = np.random.default_rng(0).permutation(128).astype(np.int32), np.zeros((5, 128), np.int32), np.arange(128)
    run(kernel("int* x, int* y", body), x, y, blocks=2, threads=64)
    origins = [i ^ 5, i // 8 * 8 + 3, i // 32 * 32 + x % 32, i + 3 * (i % 16 < 13), i - 3 * (i % 16 >= 3)]
    np.testing.assert_array_equal(y, x[np.array(origins)])


@pytest.mark.parametrize("architecture", ["sm_80", "sm_120"])
def test_diverged_threads_meet_again(architecture):
    body = """
    int steps = 0;
    for (int round = 0; round <= blockIdx.x; round++) {
        for (u32 n = i + round + 1; n != 1; steps++) {
            if (__builtin_expect(n % 2, 0)) { n = 3 * n + 1; continue; }
            if (n == 40) break;
            n /= 2;
        }
        tile[t] = steps + __shfl_xor_sync(~0u, steps, 1);
        __syncthreads();
        steps = tile[63 - t];
        __syncthreads();
    }
    y[i] = steps;
    """

    def length(n):
        return 0 if n in (1, 40) else 1 + length(3 * n + 1 if n % 2 else n // 2)

    y, expected, t = np.zeros((3, 64), np.int32), np.zeros((3, 64), np.int32), np.arange(64)
    run(kernel("int* y", body, architecture), y, blocks=3, threads=64, shared=256)
    for block in range(3):
        for turn in range(block + 1):
            steps = expected[block] + [length(64 * block + n + turn + 1) for n in t]
            expected[block] = (steps + steps[t ^ 1])[::-1]
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("batch_threads", [128, grid.BATCH_THREADS])
def test_the_last_block_folds_partial_sums(monkeypatch, batch_threads):
    monkeypatch.setattr(grid, "BATCH_THREADS", batch_threads)
    result, expected, counters = split_sum(SPLIT_SUM)
    np.testing.assert_array_equal(result, expected)
    assert not counters.any()


def test_partial_sums_need_a_fence():
    with pytest.raises(Violation, match=r"global-memory race \(read after write"):
        split_sum(SPLIT_SUM.replace("__threadfence();", ""))


def test_atomics_take_turns():
    tickets, total = np.zeros(96, np.uint32), np.zeros(1, np.uint32)
    run(kernel("u32* tickets, u32* total", "tickets[i] = atomicAdd(total, 2);"), tickets, total, blocks=3)
    assert (sorted(tickets), total[0]) == (list(range(0, 192, 2)), 192)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_100"])
def test_vectors_keep_their_order(architecture):
    body = "".join(
        f"""{{
        struct __align__({size * count}) V {{ {kind} e[{count}]; }};
        V v = ((V*)x)[t], w;
        for (int n = 0; n < {count}; n++) w.e[n] = v.e[{count - 1} - n];
        ((V*)tile)[t] = w;
        __syncthreads();
        ((V*)(y + {512 * row}))[t] = ((V*)tile)[t ^ 1];
        __syncthreads();
        }}"""
        for row, (kind, size, count) in enumerate(VECTORS)
    )
    x, y = np.random.default_rng(0).integers(0, 256, 512, np.uint8), np.zeros((len(VECTORS), 512), np.uint8)
    run(kernel("const u8* __restrict__ x, u8* y", body, architecture), x, y, shared=512)
    for row, (_, size, count) in zip(y, VECTORS, strict=True):
        expected = x[: 32 * size * count].reshape(32, count, size)[np.arange(32) ^ 1, ::-1].ravel()
        np.testing.assert_array_equal(row[: expected.size], expected)


def test_one_pointer_may_reach_every_space():
    body = """
    float own[4] = {1, 2, 3, 4};
    tile[t] = 100 + t;
    float* choices[4] = {own + t / 4 % 4, tile + t, x + t, y + 32 + t};
    float* volatile p = choices[t % 4];
    *p += 0.5f;
    y[t] = *p;
    """
    x, y, t = np.arange(32, dtype=np.float32), np.full(64, 7, np.float32), np.arange(32)
    run(kernel("float* x, float* y", body), x, y, shared=128)
    np.testing.assert_array_equal(y[:32], np.choose(t % 4, [1 + t // 4 % 4, 100 + t, t, 7]) + 0.5)


def test_time_passes_quickly():
    body = """
    auto now = [] { u64 time; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)); return time; };
    const u64 start = now();
    while (now() - start < wanted) __nanosleep(100);
    if (t == 0) *waited = now() - start;
    """
    waited = np.zeros(1, np.uint64)
    run(kernel("u64* waited, u64 wanted", body), waited, 10**8)
    assert waited[0] >= 10**8
