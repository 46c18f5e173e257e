"""`make gpu-check`, rehearsed on the stand-in."""

import json
import os
import re
import shlex
import subprocess
import sys
import time

import pytest

from benchmarks.gpu_cases import FULL, SMALL
from benchmarks.gpu_check.jobs import PRECISIONS, Job, plan
from benchmarks.gpu_check.report import Report
from benchmarks.gpu_check.table import table
from benchmarks.gpu_check.testing import run_tests
from benchmarks.gpu_check.timing import Timer
from benchmarks.gpu_check.waves import run_waves
from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.kernels.cuda.target import typical_gpu
from tests.support.models import oracle

CONFTEST = 'def pytest_addoption(parser): parser.addoption("--real-gpu", action="store_true")'
TESTS = """
import pytest

@pytest.fixture
def driver(): ...
@pytest.fixture
def standin(driver): ...

def test_right(driver): ...
def test_wrong(driver): assert False, "as planted"
def test_of_the_interpreter(): assert False
def test_of_the_standin(standin): assert False
"""


@pytest.fixture
def gpu_check(standin, pytestconfig, tmp_path):
    def run(flags):
        path = tmp_path / "report.json"
        flags = f"GPU_CHECK_FLAGS=--small --budget 0 --rounds 1 {flags}"
        command = ["make", "-s", "gpu-check", f"GPU_PYTHON={sys.executable}", f"GPU_CHECK_JSON={path}", flags]
        child = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
        assert path.exists(), child.stderr
        return child, json.loads(path.read_text())

    return run


@pytest.mark.parametrize("names", [["softmax", "batched matmul"], pytest.param(FULL, marks=pytest.mark.slow)])
def test_each_case_is_built_and_checked_despite_a_failing_test_and_no_time_is_kept(gpu_check, tmp_path, names):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tests := tmp_path / "test_planted.py").write_text(TESTS)
    child, report = gpu_check(f"--precisions float16 --cases {shlex.join(names)} --tests {tests}")
    assert {case["name"]: case.get("reason", case["status"]) for case in report["cases"]} == dict.fromkeys(
        names, "passed"
    )
    for case in report["cases"]:
        assert case["sides"]["ours"]["error"] <= case["tolerance"]
        assert all(k["chosen"] == k["first_choice"] and k["chosen"]["registers"] for k in case["kernels"])

    assert child.returncode
    assert (report["tests"]["status"], report["tests"]["passed"]) == ("failed", 1)
    [failure] = report["tests"]["failures"].values()
    assert "as planted" in failure

    assert report["rehearsal"]
    assert not re.search("seconds|copy_bandwidth|bandwidth_share", json.dumps(report))
    heading, columns, *rows = child.stdout[child.stdout.index("A rehearsal") :].splitlines()
    assert "nothing was measured" in heading
    assert columns.split() == ["case", "precision", "status", "error", "launches"]
    assert not re.search(r"\d\.\d|%", "".join(rows[: len(names)]))


def test_after_the_deadline_the_cases_are_skipped(gpu_check):
    child, report = gpu_check("--cases softmax mlp --deadline 0 --tests")
    assert not child.returncode
    assert [case["status"] for case in report["cases"]] == ["skipped"] * 5


def test_a_job_that_crashes_loses_only_itself(standin, tmp_path, monkeypatch):
    crash = "import os, sys\nif os.environ['TMPDIR'].endswith('/0') and 'gpu_check' in sys.orig_argv[-1]: os.abort()"
    (tmp_path / "sitecustomize.py").write_text(crash)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    jobs = plan(["transposed matmul, small"], ["tf32", "float32"], small=True)
    results = dict(run_waves(jobs, 2, tmp_path, time.monotonic() + 300, budget=0, rounds=1))
    assert [(results[job]["status"], results[job].get("reason")) for job in jobs] == [
        ("failed", "Aborted"),
        ("passed", None),
    ]


def test_a_test_that_hangs_is_stopped_and_named(tmp_path):
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_planted.py").write_text(f"{TESTS}def test_hanging(driver): __import__('time').sleep(600)")
    tests = run_tests([str(tmp_path)], tmp_path, limit=8)
    assert tests["status"] == "ran out of time"
    assert [name.rpartition("::")[2] for name in tests["unfinished"]] == ["test_hanging"]


def test_a_side_that_keeps_the_gpu_waiting_is_marked(driver):
    timer, memory = Timer(driver), driver.allocate(1024)
    copy = driver.load(timer.cubin, "copy", threads=32, shared=0)
    driver.fill(memory.address, 0, 512)

    def queue():
        time.sleep(0.02)
        driver.launch(copy, 1, [memory.address, memory.address + 512])

    assert timer.race({"slow": queue}, rounds=1)["slow"]["includes_host"]


def test_each_case_comes_first_at_its_default_precision_and_only_products_have_tf32():
    assert [(job.name, job.precision) for job in plan(["softmax", "attention"], PRECISIONS, small=False)] == [
        ("softmax", "float32"),
        ("attention", "tf32"),
        ("softmax", "float16"),
        ("attention", "float16"),
        ("attention", "float32"),
    ]


def test_the_table_of_a_real_gpu_has_times_and_the_share_of_the_bandwidth(tmp_path):
    report = Report(tmp_path / "report.json", typical_gpu("sm_90"))
    report.add(copy_bandwidth=1e9)
    kernel = {"launches": 2, "chosen": {"seconds": 1e-6, "predicted_seconds": 3e-6}, "first_choice": {"seconds": 4e-6}}
    sides = {"ours": {"error": 0, "seconds": 5e-6}, "eager": {"error": 0, "seconds": 7e-6}, "compile": {"reason": "no"}}
    result = {"status": "passed", "tolerance": 1, "streamed_bytes": 1000, "sides": sides, "kernels": [kernel]}
    report.set_case(Job("softmax", "float32"), result)
    _, columns, row, note, _ = table(json.loads(report.path.read_text())).splitlines()
    assert re.split("  +", columns)[4:] == ["ours", "eager", "of copy", "launches", "kernels", "predicted", "untuned"]
    assert row.split()[4:] == ["5.0", "7.0", "20%", "2", "2.0", "6.0", "8.0"]
    assert note == "softmax, float32: compile did not run: no"


@pytest.mark.parametrize(("dtype", "bits"), [("float32", 24), ("float16", 11)])
@pytest.mark.parametrize("name", SMALL)
def test_pytorch_computes_what_the_model_does_in_one_graph(name, dtype, bits):
    torch = pytest.importorskip("torch")
    from benchmarks.gpu_check.pytorch import FUNCTIONS, values_of

    case = SMALL[name]
    feed = case.feed(dtype)
    torch.compiler.reset()
    function = torch.compile(FUNCTIONS[name], fullgraph=True, dynamic=False, backend="aot_eager")
    actual = function(values_of(case, dtype, feed, "cpu")).numpy()
    assert relative_error([actual], oracle(case.model(dtype), feed)) < tolerance(bits)
