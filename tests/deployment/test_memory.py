"""Loading a bundle again and again, and running it, leave a process as large as it was."""

import gc
import shutil
from pathlib import Path

import pytest

import tc_onnx
from benchmarks import memory
from benchmarks.memory import failing, loading, original_in_plain_ort, running, through_stock_ort, through_tc_onnx
from tc_onnx.bundle import devices

QUICK = {loading: 100, running: 3000, failing: 3000}
FULL = {loading: 1000, running: 100_000, failing: 100_000}
# Bytes beyond what the original model adds in plain ONNX Runtime. malloc's smallest block takes 32.
HEAP, RESIDENT = 48 << 10, 1 << 20


@pytest.fixture(scope="module", params=[memory.PINNED, memory.OPEN])
def bundle(request, tmp_path_factory):
    return memory.build(tmp_path_factory.mktemp("memory"), request.param)


@pytest.fixture(scope="module")
def growth():
    with memory.fresh_process() as process:
        yield lambda *arguments: process.submit(memory.growth, *arguments).result()


@pytest.mark.parametrize("work", QUICK)
@pytest.mark.parametrize("counts", [QUICK, pytest.param(FULL, marks=pytest.mark.slow)], ids=["quick", "full"])
def test_memory_stays_flat(growth, bundle, work, counts):
    theirs = growth(work, original_in_plain_ort, bundle, counts[work])
    for opener in (through_tc_onnx, through_stock_ort):
        ours = growth(work, opener, bundle, counts[work])
        assert ours.heap < max(theirs.heap, 0) + HEAP
        assert ours.resident < max(theirs.resident, 0) + RESIDENT
        assert ours.mappings < max(theirs.mappings, 0) + 8
        assert (ours.threads, ours.files) == (0, 0)


def test_one_small_block_a_run_would_be_noticed(growth, tmp_path, monkeypatch):
    c_file = devices.c_file
    monkeypatch.setattr(devices, "c_file", lambda name: c_file(name).replace("ORT_ReleaseAllocator(", "(void)("))
    leaky = memory.build(tmp_path, memory.PINNED)
    assert growth(running, through_stock_ort, leaky, QUICK[running]).heap > 2 * HEAP


def test_a_library_goes_with_its_last_session(bundle, tmp_path):
    def is_mapped():
        gc.collect()
        return f"{copy}/libtc_onnx" in Path("/proc/self/maps").read_text()

    copy = shutil.copytree(bundle, tmp_path / "copy.tc").resolve()
    sessions = [tc_onnx.load(copy), tc_onnx.load(copy)]
    while sessions:
        assert is_mapped()
        sessions.pop()
    assert not is_mapped()
