"""Runs the tests that need a GPU. This module is also the pytest plugin that picks them and notes how they end."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tc_onnx.kernels.cpu.target import available_cores

_LOG = "TC_GPU_CHECK_LOG"  # in the environment, which reaches pytest's own workers too


def run_tests(paths: Sequence[str], scratch: Path, limit: float) -> dict[str, Any]:
    (log := scratch / "tests.jsonl").touch()
    command = [sys.executable, "-m", "pytest", *paths, "--real-gpu", "-p", __name__, "--tb=short", "-q"]
    command.append("--continue-on-collection-errors")
    if find_spec("xdist"):
        command += [f"--numprocesses={available_cores()}", "--maxschedchunk=1"]  # slow tests are neighbours
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", _LOG: str(log)}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment, process_group=0) as pytest:
        try:
            status = "failed" if pytest.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            status = "ran out of time"
        finally:
            with suppress(ProcessLookupError):  # nothing of it may use the GPU once the timing begins
                os.killpg(pytest.pid, signal.SIGKILL)
    return {"status": status, **_outcomes(log)}


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """The others test the interpreter, the stand-in or the compiler's output, and a GPU would add nothing."""
    items[:] = [item for item in items if "driver" in item.fixturenames and "standin" not in item.fixturenames]


def pytest_runtest_logstart(nodeid: str) -> None:
    _note(nodeid, "unfinished")


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext)


def pytest_collectreport(report: Any) -> None:
    if not report.passed:
        _note(report.nodeid, report.outcome, report.longreprtext)


def _note(test: str, outcome: str, details: str = "") -> None:
    """At once, since pytest may be killed."""
    with Path(os.environ[_LOG]).open("ab", buffering=0) as log:
        log.write(f"{json.dumps([test, outcome, details])}\n".encode())


def _outcomes(log: Path) -> dict[str, Any]:
    found: dict[str, dict[str, str]] = {outcome: {} for outcome in ("passed", "skipped", "failed", "unfinished")}
    for test, outcome, details in map(json.loads, log.read_text().split("\n")[:-1]):
        found[outcome][test] = details
    return {
        "passed": len(found["passed"].keys() - found["failed"]),
        "skipped": len(found["skipped"]),
        "failures": found["failed"],
        "unfinished": sorted(found["unfinished"].keys() - {*found["passed"], *found["skipped"], *found["failed"]}),
    }
