"""The reports of real bundles, held against their other files."""

import hashlib
import json

import numpy as np
import pytest

from benchmarks.zoo.work import work_of
from tc_onnx.bundle.manifest import Manifest
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.report import terminal
from tc_onnx.report.page.spelling import amount
from tests.report.pages import parsed
from tests.support.bundles import manifest, optimised
from tests.support.models import model_from_text, normal, saved

HOSTILE = "<script>alert('&')</script>"


def network(rows=8):
    model = model_from_text(
        f"""g (float[{rows}, 24] x) => (float[{rows}, 16] y) {{
            p = MatMul(x, w)
            r = Relu(p)
            y = CumSum(r, axis)
        }}""",
        w=normal(24, 16),
        axis=np.int64(1),
    )
    for node, name in zip(model.graph.node, (HOSTILE, "relu\x1b", "sums"), strict=True):
        node.name = name
    return model


def report(bundle):
    content, facts = (bundle / "report.html").read_bytes(), manifest(bundle)
    assert "report.html" in facts["files"]
    assert facts["sha256"]["report.html"] == hashlib.sha256(content).hexdigest()
    return parsed(content)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    path = saved(network(), folder).rename(folder / "a <b> & c.onnx")
    return optimised(path, folder, skip="CumSum", budget=0.1)


def test_a_kernel_has_its_nodes_comprehension_schedule_source_and_curve(bundle):
    [name], body = (kernel["name"] for kernel in manifest(bundle)["kernels"]), report(bundle)["kernel-1"]
    files = [(bundle / "kernels" / f"{name}.{suffix}").read_text() for suffix in ("tc", "c", "json")]
    assert [block.verbatim for block in body.all("pre")] == files[:2]
    [nodes], [knobs], record = body.all(kind="nodes"), body.all(kind="knobs"), json.loads(files[2])
    assert [node.text for node in nodes.all("li")] == [f"MatMul {HOSTILE}", r"Relu relu\x1b"]
    assert {knob.text for knob in knobs.all("li")} == {f"{knob} {n}" for knob, n in record["schedule"].items()}
    assert len(body.all("circle", "measured")) == len({seconds for _, seconds in record["curve"]})


def test_its_counts_agree_with_those_of_the_onnx_graph(bundle):
    work = work_of(bundle.parent / "a <b> & c.onnx", {"x": normal(8, 24)})
    flops, nbytes = 2 * work.multiply_adds + 8 * 16, 4 * (8 * 24 + 24 * 16 + 8 * 16)
    assert f"{amount(flops, 'FLOP')} on {amount(nbytes, 'B')}" in report(bundle)["kernel-1"].text


def test_it_has_the_model_the_refusals_and_the_accuracy(bundle):
    page, facts = report(bundle), manifest(bundle)
    assert page.all("h1")[0].text.startswith("a <b> & c.onnx")
    [refusal] = facts["refusals"]
    assert f"{refusal['reason']} CumSum 1 node CumSum sums" in page["not-fused"].text
    assert f"{facts['error']:.1e} of the largest output Tolerance 1.0e-04" in page["accuracy"].text
    assert f"{facts['timing']['rounds']} alternating rounds" in page["time"].text
    assert not [each for part in ("time", "kernels", "accuracy") for each in page[part].all(kind="estimated")]


def test_the_closing_summary_names_it(bundle, capsys):
    terminal.show_bundle(bundle, Manifest.read(bundle))
    assert str(bundle / "report.html") in capsys.readouterr().out


def test_a_bundle_for_an_absent_gpu_shows_no_measurement(tmp_path):
    page = report(optimised(network("n"), tmp_path, cuda_arch="sm_90", dims={"n": (2, 64)}))
    [main] = page.all("main")
    assert not main.all(kind="measured")
    assert all(page[part].all(kind="estimated") for part in ("shares", "roofline", "kernels", "accuracy"))
    assert all("estimated" in page[part].text.lower() for part in ("shares", "roofline", "kernels", "accuracy"))
    assert "Not measured" in page["time"].text
    assert "float32 ≈ 66.9 TFLOP/s" in page["roofline"].text  # NVIDIA's data sheet gives 67 for the H100
    assert "tuned for n = 2" in page.text


def test_a_model_with_nothing_to_fuse_has_one(tmp_path):
    page = report(optimised(network(), tmp_path, skip=["MatMul", "Relu", "CumSum"]))
    assert "No kernel was kept" in page["kernels"].text
    assert len(page["not-fused"].all("li")) == 3


def test_a_model_whose_kernels_lost_shows_orts_profile(tmp_path, monkeypatch):
    tie = Race(*[Spread(1e-3, 1e-3, 1e-3)] * 2, Spread(1, 1, 1), 9, is_faster=False)
    monkeypatch.setattr("tc_onnx.selection.race", lambda *_, **__: tie)
    page = report(optimised(network(), tmp_path, keep_all=False, cache_dir=tmp_path / "cache"))
    assert "not surely faster" in page["not-fused"].text
    assert "ORT CumSum" in [row.text for row in page["shares"].all("th")]
