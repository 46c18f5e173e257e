import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

from tc_onnx.errors import RunError
from tc_onnx.kernels.cuda import survey


def check(document, name):
    return next(each for each in document["checks"] if each["name"] == name)


def test_having_no_gpu_is_no_failure(run):
    ended = run("doctor", "--json")
    assert (ended.status, check(ended.document, "GPU")["status"]) == (0, "absent")
    assert onnxruntime.__version__ in check(ended.document, "ONNX Runtime")["detail"]


def test_a_driver_that_does_not_start_is_a_warning(run, monkeypatch):
    def fail():
        raise RunError("cuInit failed with CUDA error 803")

    monkeypatch.setattr(survey, "devices", fail)
    ended = run("doctor", "--json")
    assert (ended.status, check(ended.document, "NVIDIA driver")["status"]) == (0, "warning")


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "true", "'", "gcc -x c++"])
def test_a_compiler_that_does_not_work(run, monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    ended = run("doctor", "-q")
    assert (ended.status, ended.output) == (1, "")
    assert "unset it" in ended.errors
    assert "ziglang" in ended.errors


@pytest.mark.parametrize(
    ("script", "status"), [('echo hello; exec {} "$@"', "ok"), (r"printf '\351' >&2; exit 1", "problem")]
)
def test_a_wrapper_at_a_relative_path_may_print_anything(run, toolchain, monkeypatch, script, status):
    (wrapper := Path("wrapper")).write_text(f"#!/bin/sh\n{script.format(shlex.join(toolchain.command))}\n")
    wrapper.chmod(0o755)
    monkeypatch.setenv("CC", "./wrapper")
    found = check(run("doctor", "--json").document, "C compiler")
    assert (found["status"], str(wrapper.absolute()) in found["detail"]) == (status, True)


def test_two_wheels_clash(run, tmp_path, monkeypatch):
    for name in ("onnxruntime_openvino", "onnxruntime_extensions"):
        (tmp_path / f"{name}-1.23.0.dist-info").mkdir()
        (tmp_path / f"{name}-1.23.0.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1.23.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    ended = run("doctor", "--json")
    finding = check(ended.document, "ONNX Runtime")
    assert (ended.status, finding["status"]) == (1, "problem")
    assert "onnxruntime-openvino 1.23.0 clash" in finding["detail"]
    assert "uninstall -y onnxruntime" in finding["mend"]
    assert "extensions" not in ended.output


def test_a_runtime_that_cannot_be_imported(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('a file is gone')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-m", "tc_onnx", "doctor", "--json"], env=environment, capture_output=True)
    assert done.returncode == 1
    assert "a file is gone" in check(json.loads(done.stdout), "ONNX Runtime")["detail"]


def test_a_cache_that_cannot_be_written(run):
    ended = run("doctor", "--cache-dir", "model.onnx/cache", "--json")
    assert (ended.status, check(ended.document, "Cache")["status"]) == (1, "problem")
