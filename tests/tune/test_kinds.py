"""Who builds and who times in a cluster of mixed hardware, of which only the reports are needed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.target import AVX2, AVX512, NEON, Target, this_machine
from tc_onnx.kernels.cuda.target import typical_gpu
from tc_onnx.tune.farm import kinds
from tc_onnx.tune.farm.kinds import Wish, open_farm
from tc_onnx.tune.farm.machines import Kind, Machine

NEW, OLD = (Kind(Target(each, each.name), "cc 14", this_machine()) for each in (AVX512, AVX2))
H100, A100 = (Kind(typical_gpu(name), "nvrtc 13.0", this_machine()) for name in ("sm_90", "sm_80"))


def machine(host, *its_kinds, cores=8, gpu="0", compilers=()):
    return Machine(host, cores, this_machine(), gpu, None, [*compilers, *(k.compiler for k in its_kinds)], its_kinds)


MACHINES = {
    "a0": machine("a", NEW, H100),
    "a1": machine("a", NEW, H100, gpu="1"),
    "a2": machine("a", NEW, H100, gpu="1"),
    "b": machine("b", NEW, A100),
    "small": machine("small", NEW, cores=2),
    "old": machine("old", OLD, compilers=["nvrtc 13.0"]),
    "clang": machine("clang", replace(NEW, compiler="cc clang")),
}
WITH_GCC, WITH_NVRTC = "a0 a1 a2 b small old", "a0 a1 a2 b old"


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    reports = SimpleNamespace(
        address="here",
        machines=MACHINES,
        threads=lambda address: 1,
        roll_call=MACHINES.values,
        wait=list,
        close=lambda: None,
    )
    monkeypatch.setattr(kinds, "Cluster", lambda address: reports)


@pytest.mark.filterwarnings("ignore:the bundle is for")
@pytest.mark.parametrize(
    ("wish", "kind", "builders", "timers"),
    [
        (Wish("auto"), H100, WITH_NVRTC, "a0 a1"),
        (Wish("auto", capability=80), A100, WITH_NVRTC, "b"),
        (Wish("cpu"), NEW, WITH_GCC, "a0 b"),
        (Wish("cpu", threads=2), NEW, WITH_GCC, "a0 b small"),
        (Wish("auto", instructions=AVX2), OLD, WITH_GCC, "old"),
    ],
)
def test_only_like_hardware_times_and_each_device_once(tmp_path, wish, kind, builders, timers):
    farm = open_farm("here", wish, tmp_path)
    assert (farm.kind, farm.backend.is_remote) == (kind, True)
    assert [address for address, _ in farm.seats()] == builders.split()
    assert [address for address, _ in farm.timer.seats()] == timers.split()


def test_the_choice_among_kinds_is_told_and_the_threads_are_the_workers(tmp_path):
    with pytest.warns(UserWarning, match=r"the bundle is for avx512 \(avx512; cc 14\), so nothing is timed on .*avx2"):
        assert open_farm("here", Wish("cpu"), tmp_path).backend.identity[1:] == (8, "cc 14")


@pytest.mark.parametrize(("wish", "name"), [(Wish("auto", instructions=NEON), "neon"), (Wish("cuda", 75), "sm_75")])
def test_hardware_that_no_worker_has_is_refused(tmp_path, wish, name):
    with pytest.raises(RunError, match=f"no worker at here has {name}; they have avx2 .*, sm_90"):
        open_farm("here", wish, tmp_path)
