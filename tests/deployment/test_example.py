"""The C++ example, built by the command in its own heading."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tc_onnx.accuracy import relative_error
from tests.support.bundles import manifest, optimised
from tests.support.models import model_from_text, normal, oracle

SOURCE = Path(__file__).parents[2] / "examples/run_bundle.cpp"
MODEL = model_from_text(
    """g (int64[n] ids, float[n, 80] x) => (y, z) {
        e = Gather(words, ids)  p = MatMul(x, w)  z = Add(p, e)  y = Softmax(z)
    }""",
    words=normal(2, 70),
    w=normal(80, 70) / 9,
)


@pytest.fixture(scope="module")
def run(ort_cpp, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    (folder / "ort").symlink_to(ort_cpp)
    shutil.copy(SOURCE, folder)
    commands = re.findall(r"^//     ((?:export|c\+\+) .*)", SOURCE.read_text(), re.M)
    subprocess.run(["sh", "-ec", "\n".join(commands) + " -Wall -Wextra -Werror"], cwd=folder, check=True)

    def run(bundle, *arguments):
        command = [folder / "run_bundle", bundle.name, *arguments]
        return subprocess.run(command, cwd=bundle.parent, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return optimised(MODEL, tmp_path_factory.mktemp("bundle"))


@pytest.fixture
def bundle(original, tmp_path):
    return shutil.copytree(original, tmp_path / "a copy.tc")


def made_up(dtype, *shape):
    return np.resize(np.linspace(1.5, 0, 7), shape).astype(dtype)


def assert_prints(done, model, feed):
    assert (done.returncode, done.stderr) == (0, "")
    printed = dict(line.split(": ") for line in done.stdout.splitlines())
    assert list(printed) == [value.name for value in model.graph.output]
    expected = [array.ravel() for array in oracle(model, feed)]
    assert relative_error([np.float32(text.split()) for text in printed.values()], expected) < 1e-5


def edit_manifest(bundle, **changes):
    (bundle / "manifest.json").write_text(json.dumps(manifest(bundle) | changes))


@pytest.mark.parametrize("size", [1, 19])
def test_it_prints_the_results_of_the_original(run, original, size):
    assert_prints(run(original, str(size)), MODEL, {"ids": made_up(np.int64, size), "x": made_up(np.float32, size, 80)})


def test_the_results_come_from_the_kernels(run, bundle):
    model = onnx.load(bundle / "model.onnx", load_external_data=False)
    assert {node.op_type for node in model.graph.node} == {function.name for function in model.functions}
    model.ClearField("functions")
    onnx.save(model, bundle / "model.onnx")
    assert_prints(run(bundle, "9"), MODEL, {"ids": made_up(np.int64, 9), "x": made_up(np.float32, 9, 80)})

    edit_manifest(bundle, library=None)
    assert "is not a registered function/op" in run(bundle).stderr


def test_a_bundle_with_no_library(run, tmp_path):
    model = model_from_text("g (float[3, 3] x) => (y) { y = Det(x) }")
    bundle = optimised(model, tmp_path)
    assert manifest(bundle)["library"] is None
    assert_prints(run(bundle), model, {"x": made_up(np.float32, 3, 3)})


def test_a_newer_format_is_refused(run, bundle):
    edit_manifest(bundle, format=12)
    done = run(bundle)
    assert (done.returncode, done.stdout, "has format 12" in done.stderr) == (1, "", True)


def test_a_folder_that_is_no_bundle(run, tmp_path):
    done = run(tmp_path)
    assert (done.returncode, "cannot read" in done.stderr) == (1, True)
