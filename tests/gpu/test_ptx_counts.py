"""Sectors and bank conflicts, on accesses whose cost is known."""

import numpy as np
import pytest

from tests.gpu.ptx.harness import kernel, run


def count(body, step, **options):
    """Three blocks of two warps."""
    x, y = np.zeros((2, 1 << 14), np.float32)
    function = kernel("float* x, float* y, i64 step", body)
    return run(function, x, y, step, blocks=3, threads=64, shared=1 << 14, count=True, **options)


@pytest.mark.parametrize(("step", "sectors", "ideal"), [(0, 1, 1), (1, 4, 4), (2, 8, 4), (8, 32, 4), (64, 32, 4)])
def test_strides_waste_sectors(step, sectors, ideal):
    counts = count("y[i * step] = x[i * step];", step)
    assert (counts.load_sectors, counts.ideal_load_sectors) == (6 * sectors, 6 * ideal)
    assert (counts.store_sectors, counts.ideal_store_sectors) == (6 * sectors, 6 * ideal)


@pytest.mark.parametrize(("turns", "sectors", "ideal"), [(1, 64, 8), (8, 64, 64), (200, 64, 64)])
def test_a_block_counts_each_sector_once(turns, sectors, ideal):
    counts = count("float s = 0; for (int n = 0; n < step; n++) s += x[i * 8 + n * 3 % 8]; y[i] = s;", turns)
    assert counts.load_sectors == 6 * 32 * turns
    assert (counts.block_sectors, counts.ideal_block_sectors) == (3 * sectors, 3 * ideal)


@pytest.mark.parametrize(
    ("kind", "step", "passes", "ideal"),
    [
        ("float", 0, 1, 1),
        ("float", 32, 32, 1),
        ("float", 33, 1, 1),
        ("u16", 1, 1, 1),
        ("double", 1, 2, 2),
        ("double", 2, 4, 2),
        ("float4", 1, 4, 4),
        ("float4", 8, 32, 4),
        ("float4", 9, 4, 4),
    ],
)
def test_padding_removes_bank_conflicts(kind, step, passes, ideal):
    counts = count(f"(({kind}*)y)[i] = (({kind}*)tile)[t * step];", step)
    assert (counts.shared_passes, counts.ideal_shared_passes) == (6 * passes, 6 * ideal)


@pytest.mark.parametrize(("step", "passes"), [(32, 8), (36, 1)])
def test_matrix_loads_and_copies_go_by_eight_rows(step, passes):
    body = """
    copy_async(tile + t * step, x + 4 * i, t % 32 < 16 ? 16 : 0);
    commit();
    wait<0>();
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
        : "=r"(((u32*)y)[2 * i]), "=r"(((u32*)y)[2 * i + 1]) : "r"(shared_address(tile + t * step)));
    """
    counts = count(body, step)
    assert (counts.shared_passes, counts.ideal_shared_passes) == (6 * (4 + 2) * passes, 6 * (4 + 2))
    assert (counts.load_sectors, counts.ideal_load_sectors) == (6 * 8, 6 * 8)


def test_only_active_warps_of_sampled_blocks_count():
    counts = count("if (i < 140) y[i] = x[i];", 0, only_blocks=[0, 2])
    assert (counts.instructions["st.global.f32"], counts.instructions["ret"], counts.store_sectors) == (3, 4, 10)
