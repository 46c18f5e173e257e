"""`verify` and `bench`, on a machine with only the bundle."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.bundles import manifest, optimised
from tests.support.models import model_from_text, normal

BUNDLE = Path("bundle.tc")


@pytest.fixture(autouse=True)
def only_the_bundle(run, no_compiler):
    Path("model.onnx").unlink()


def edit_manifest(*dropped, **changes):
    kept = {name: value for name, value in manifest(BUNDLE).items() if name not in dropped}
    (BUNDLE / "manifest.json").write_text(json.dumps(kept | changes))


def lengths(shapes):
    return [each["x"][:2] for each in shapes]


def test_verify_covers_what_is_open_with_the_tolerance_of_the_build(run):
    document = run("verify", "bundle.tc", "--json").document
    assert (document["ok"], document["kernels_run"], document["differences"]) == (True, 1, [])
    assert document["tolerance"] == {"of_largest": 1e-4, "atol": 1e-3, "rtol": None}
    assert lengths(document["shapes"]) == [[2, 16]] * 3 + [[2, 37], [2, 4], [2, 64]]
    assert 0 < document["largest_error"] == manifest(BUNDLE)["error"]  # so it took the seed too
    assert run("verify", "bundle.tc", "--seed", "1", "--json").document["largest_error"] != document["largest_error"]


def test_bench_times_each_tuned_size_or_the_given_one(run):
    def timed(*flags):
        timings = run("bench", "bundle.tc", "--rounds", "3", "--json", *flags).document["timings"]
        return lengths(timing["input_shapes"] for timing in timings)

    np.savez("real.npz", x=normal(2, 3, 64), m=normal(3, 3))
    assert timed() == [[2, 16], [2, 4], [2, 64]]
    assert timed("--dim", "n=1") == [[2, 1]]
    assert timed("--load-inputs", "real.npz") == [[2, 3]]
    assert "needs 3 dimensions" in run("bench", "bundle.tc", "--input-shapes", "x:2").errors
    assert "was pinned when the bundle was built" in run("bench", "bundle.tc", "--dim", "batch=3").errors
    assert "does not fit" in run("bench", "bundle.tc", "--input-shapes", "x:3x5x64").errors


@pytest.mark.parametrize("command", [["verify"], ["bench", "--rounds", "3"]], ids=lambda command: command[0])
def test_a_result_beyond_the_tolerance_fails(run, command):
    ended = run(*command, "bundle.tc", "--atol", "0", "--json")
    assert (ended.status, ended.document["ok"]) == (1, False)
    assert [each["kind"] for each in ended.document["outputs"]] == ["wrong", "close"]
    assert "'y' differs" in ended.errors


@pytest.mark.parametrize("name", ["model.onnx", "model.onnx.data", "original.onnx", "*.so", "kernels/*.c"])
def test_one_changed_bit_is_found_and_so_is_a_file_that_running_lacks(run, name):
    path = next(BUNDLE.glob(name))
    content = bytearray(path.read_bytes())
    content[len(content) // 8 * 4] ^= 1
    path.write_bytes(content)
    for command in ("verify", "bench"):
        ended = run(command, "bundle.tc")
        assert (ended.status, f"{path.name}' has changed" in ended.errors) == (1, True)
    path.unlink()
    ended = run("verify", "bundle.tc")
    assert (ended.status, "is missing" in ended.errors) == ((0, False) if path.suffix == ".c" else (1, True))


@pytest.mark.parametrize(
    "change",
    [
        {"threads": 0},
        {"kernels": [{}]},
        {"refusals": [{}]},
        {"open_dimensions": {"n": 4}},
        {"tolerance": {"atol": "1"}},
    ],
    ids=str,
)
def test_a_damaged_manifest_is_named(run, change):
    edit_manifest(**change)
    for command in ("verify", "inspect"):
        ended = run(command, "bundle.tc")
        assert (ended.status, "manifest.json is damaged" in ended.errors) == (2, True)


def test_without_checksums_a_changed_graph_still_fails(run):
    edit_manifest("sha256", "tolerance", "seed", "onnxruntime")
    assert "has no checksums" in run("verify", "bundle.tc").output
    model = onnx.load(BUNDLE / "original.onnx", load_external_data=False)
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Erf"
    onnx.save(model, BUNDLE / "original.onnx")
    ended = run("verify", "bundle.tc")
    assert (ended.status, "FAILED" in ended.output) == (1, True)


@pytest.mark.parametrize("cause", ["names no library", "calls none", "does not give ONNX Runtime the ops"])
def test_right_results_from_the_original_nodes_are_no_success(run, cause, monkeypatch, tmp_path):
    edit_manifest("sha256")
    if cause == "names no library":
        edit_manifest(library=None)
    elif cause == "calls none":
        shutil.copy(BUNDLE / "original.onnx", BUNDLE / "model.onnx")
    else:
        monkeypatch.delenv("CC")
        (elsewhere := tmp_path / "other").mkdir()
        other = optimised(model_from_text("g (float[4] x) => (y) { y = Erf(x) }"), elsewhere)
        shutil.copy(other / manifest(other)["library"], BUNDLE / manifest(BUNDLE)["library"])
    ended = run("verify", "bundle.tc")
    assert (ended.status, ended.output, cause in ended.errors) == (1, "", True)


def test_another_machine_is_described_and_is_no_failure(run):
    edit_manifest(target=manifest(BUNDLE)["target"] | {"processor": "Abacus"}, threads=512, onnxruntime="1.0")
    document = run("verify", "bundle.tc", "--json").document
    assert (document["ok"], document["same_machine"]) == (True, False)
    tuned_for = {each["what"]: each["tuned_for"] for each in document["differences"]}
    assert tuned_for == {"processor": "Abacus", "threads": "512", "cores": "512", "ONNX Runtime": "1.0"}
    assert "processor: tuned for Abacus; here" in run("bench", "bundle.tc", "--rounds", "3", "--dim", "n=4").output


def test_a_bundle_with_no_kernels_says_so(run, monkeypatch):
    monkeypatch.delenv("CC")
    optimised(model_from_text("g (float[3, 3] x) => (y) { y = Det(x) }"), Path())
    for ended in (run("verify", "bundle.tc"), run("bench", "bundle.tc", "--rounds", "3")):
        assert (ended.status, "none were kept" in ended.output) == (0, True)
