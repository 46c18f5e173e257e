"""The real model, and the package as users install it."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from models.minilm import fetch
from tests.support.bundles import manifest, optimised, standalone
from tests.support.models import saved, transformer

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def environment(folder, *requirements):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
    return folder / "bin"


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    return environment(tmp_path_factory.mktemp("bare"), "onnxruntime", "numpy") / "python"


@pytest.mark.parametrize(("length", "tokens"), [(128, 128), (128, 41), (16, 5)])
def test_minilm(tmp_path, bare_python, length, tokens):
    bundle = optimised(fetch(), tmp_path, input_shapes={"input_ids": (1, length)})
    random, mask = np.random.default_rng(0), (np.arange(length)[None] < tokens).astype(np.int64)
    feed = {
        "input_ids": random.integers(0, 30522, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape),
    }
    findings = standalone(fetch(), bundle, feed, bare_python)
    print(findings)
    assert max(findings["errors"].values()) < 1e-4
    assert findings["share"] >= 0.95


@pytest.mark.parametrize("release", ["onnxruntime==1.18.*", "onnxruntime==1.23.*", "onnxruntime"])
def test_a_bundle_runs_in_old_and_new_releases(tmp_path, release):
    python = environment(tmp_path / "env", release, "numpy<2" if "1.18" in release else "numpy") / "python"
    model = saved(transformer(), tmp_path)
    feed = {"ids": np.arange(38).reshape(2, 19), "mask": np.ones((2, 19), np.int64)}
    findings = standalone(model, optimised(model, tmp_path), feed, python)
    assert max(findings["errors"].values()) < 1e-5
    assert findings["share"] > 0.5


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_all_that_is_compiled_on_the_users_machine(wheel):
    suffixes = ".c", ".h", ".cuh", ".html", ".css"
    sources = {p.relative_to(ROOT).as_posix() for p in ROOT.glob("tc_onnx/**/*") if p.suffix in suffixes}
    assert "tc_onnx/kernels/cuda/prelude.cuh" in sources
    with zipfile.ZipFile(wheel) as archive:
        assert sources <= set(archive.namelist())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_command_does_the_job(tmp_path, bare_python, wheel, source):
    requirement = wheel if source == "wheel" else f"git+{ROOT.as_uri()}"
    command, model = environment(tmp_path / "env", requirement) / "tc-onnx", saved(transformer(), tmp_path)
    flags = ["--input-shapes", "ids:2x19", "--budget", "1", "--keep-all"]
    subprocess.run([command, "optimize", model, *flags], cwd=tmp_path, check=True)
    subprocess.run([command, "bench", "model.tc"], cwd=tmp_path, check=True)
    assert manifest(tmp_path / "model.tc")["nodes"]["after"] == 1
    feed = {"ids": np.arange(38).reshape(2, 19), "mask": np.ones((2, 19), np.int64)}
    assert max(standalone(model, tmp_path / "model.tc", feed, bare_python)["errors"].values()) < 1e-5
