"""`inspect`, and `--skip`."""

import sys
from io import BytesIO, TextIOWrapper
from pathlib import Path

import onnx
import pytest

import tc_onnx
from tc_onnx.kernels.cpu.target import this_cpu
from tc_onnx.lang.parser import parse
from tests.support.bundles import assert_same_results, manifest, optimised, snapshot
from tests.support.models import model_from_text, normal, saved

NETS = Path(__file__).parents[1] / "caffe2/data/residual"


def fused(document):
    return [call for group in document["groups"] for call in group["calls"]]


def test_a_model_shows_what_its_bundle_holds(run, no_compiler):
    before = snapshot(Path())
    model = run("inspect", "model.onnx", "--dim", "batch=2", "--dim", "n=4:64", "--json").document
    bundle = run("inspect", "bundle.tc", "--json").document
    for field in ("target", "input_shapes", "open_dimensions", "nodes", "refusals"):
        assert model[field] == bundle[field] == manifest(Path("bundle.tc"))[field]
    [planned], [tuned] = model["groups"], bundle["groups"]
    assert planned == tuned | dict.fromkeys(["seconds", "schedule"])
    assert tuned["schedule"]
    assert list(parse(planned["comprehension"])) == ["product"]
    assert snapshot(Path()) == before


def test_the_system_and_the_compiler_describe_the_same_cpu(toolchain):
    assert this_cpu() == toolchain.host


def test_names_stay_text(run):
    model = onnx.load("model.onnx")
    model.graph.node[0].name, model.graph.node[2].name = "[bold]\x1b[2J", "two\nlines"
    onnx.save(model, "model.onnx")
    output = run("inspect", "model.onnx").output
    for text in ("nodes: [bold]?[2J, a,b", "def product(", "has no translation\n    two?lines (Det)"):
        assert text in output


def test_a_name_that_the_locale_lacks_is_escaped(run, monkeypatch):
    model = onnx.load("model.onnx")
    model.graph.node[0].name = "\u5c42"
    onnx.save(model, "model.onnx")
    monkeypatch.setattr(sys, "stdout", TextIOWrapper(written := BytesIO(), "latin-1"))
    assert run("inspect", "model.onnx").status == 0
    assert rb"nodes: \u5c42, a,b" in written.getvalue()


def test_a_caffe2_net_for_a_gpu(run, no_compiler):
    files = [f"{NETS}/predict_net.pb", "--init-net", f"{NETS}/init_net.pb", "--load-inputs", f"{NETS}/inputs.npz"]
    document = run("inspect", *files, "--cuda-arch", "sm_80", "--json").document
    assert document["target"] == {"device": "cuda", "architecture": "sm_80"}
    assert any("+=!" in group["comprehension"] for group in document["groups"])


def test_a_bundle_takes_no_flags_for_a_plan(run):
    ended = run("inspect", "bundle.tc", "--skip", "Tanh")
    assert (ended.status, "are for a model" in ended.errors) == (2, True)


@pytest.mark.parametrize(
    ("names", "left"),
    [
        (["Tanh"], [["product"]]),
        (["a,b"], [["product"]]),
        (["product"], [["a,b"]]),
        (["MatMul, Tanh"], []),
        (["product", "Tanh", "Det #2"], []),
    ],
)
def test_skip_takes_names_and_types(run, names, left):
    document = run("inspect", "model.onnx", *(f"--skip={name}" for name in names), "--json").document
    assert fused(document) == left
    assert sum("--skip" in refusal["reason"] for refusal in document["refusals"]) >= 2 - len(left)


@pytest.mark.parametrize(("name", "message"), [("matmul", "did you mean 'MatMul'"), ("Tanh,Conv", "'Conv' matches no")])
@pytest.mark.parametrize("command", ["inspect", "optimize"])
def test_skipping_what_is_not_there_is_an_error(run, command, name, message):
    ended = run(command, "model.onnx", "--skip", name)
    assert (ended.status, message in ended.errors) == (2, True)


def test_a_call_is_skipped_for_a_node_in_its_function(run):
    text = """<ir_version: 9, opset_import: ["" : 20, "own" : 1]>
    g (float[8] x) => (float[8] y) { [call] c = own.f(x)  [last] y = Neg(c) }
    <domain: "own", opset_import: ["" : 20]> f (a) => (b) { e = Erf(a)  b = Abs(e) }"""
    saved(onnx.parser.parse_model(text), Path())
    assert fused(run("inspect", "model.onnx", "--json").document) == [["call", "last"]]
    assert fused(run("inspect", "model.onnx", "--skip", "Erf", "--json").document) == [["last"]]


def test_a_skipped_node_is_in_the_bundle_as_it_was(tmp_path):
    model = model_from_text("g (float[9] x) => (y) { a = Erf(x)  [mine] b = Softmax(a)  y = Erf(b) }")
    bundle = optimised(model, tmp_path, skip="mine")
    assert onnx.load(bundle / "model.onnx").graph.node[1] == model.graph.node[1]
    assert_same_results(model, bundle, {"x": normal(9)})
    with pytest.raises(tc_onnx.InputError, match="names of nodes"):
        optimised(model, tmp_path, skip=[3])
