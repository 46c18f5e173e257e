"""The JSON file, which is rewritten after each finding so that a killed run loses little."""

import json
import platform
import subprocess
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from benchmarks.gpu_check.jobs import Job
from benchmarks.gpu_check.waves import Result
from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.kernels.cuda.target import Gpu

_PACKAGES = ("cuda-bindings", "numpy", "onnx", "onnxruntime", "onnxruntime-gpu", "torch", "triton")
# How the names of times end, and of all that follows from times.
_TIMED = ("seconds", "copy_bandwidth", "bandwidth_share", "includes_host")


class Report:
    def __init__(self, path: Path, gpu: Gpu) -> None:
        self.path, self.is_rehearsal = path, gpu.name.startswith("stand-in")
        self._facts: dict[str, Any] = {"rehearsal": self.is_rehearsal, "gpu": asdict(gpu), "versions": _versions()}
        self._cases: dict[Job, Result] = {}

    def add(self, **facts: Any) -> None:
        self._facts |= facts
        self._write()

    def set_case(self, job: Job, result: Result) -> None:
        if "streamed_bytes" in result:
            for side in result["sides"].values():
                if "seconds" in side:
                    side["bandwidth_share"] = result["streamed_bytes"] / side["seconds"] / self._facts["copy_bandwidth"]
        self._cases[job] = {"name": job.name, "precision": job.precision, "inputs": job.case.inputs, **result}
        self._write()

    @property
    def contents(self) -> Any:
        """The stand-in's times are invented, so none of them gets past this point."""
        everything = {**self._facts, "cases": list(self._cases.values())}
        return _without_times(everything) if self.is_rehearsal else everything

    @property
    def has_failures(self) -> bool:
        tests_failed = "tests" in self._facts and self._facts["tests"]["status"] != "passed"
        return tests_failed or any(case["status"] == "failed" for case in self._cases.values())

    def _write(self) -> None:
        (draft := self.path.with_name(f"{self.path.name}.draft")).write_text(json.dumps(self.contents, indent=1) + "\n")
        draft.replace(self.path)


def _without_times(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_times(item) for key, item in value.items() if not key.endswith(_TIMED)}
    return list(map(_without_times, value)) if isinstance(value, list) else value


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "nvrtc": "{}.{}".format(*nvrtc.version())}
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader", "--id=0"]
        found["driver"] = subprocess.check_output(query, text=True, timeout=10).strip()
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
