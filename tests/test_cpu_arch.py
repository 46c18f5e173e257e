"""Bundles for a CPU that need not be here."""

import json
import math
import shutil
import sys
from dataclasses import replace

import pytest

import tc_onnx
from tc_onnx.accuracy import relative_error
from tc_onnx.kernels.cpu.target import AARCH64, AVX2, AVX512, NEON, X86_64, this_machine, typical_target
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.trial import Conditions, Trial
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.cpu_code import toolchain_for
from tests.support.models import model_from_text, normal, oracle, saved

MODEL = model_from_text("g (float[n, 8] x) => (y) { p = MatMul(x, w)  y = Tanh(p) }", w=normal(8, 12))
FEED = {"x": normal(3, 8)}
FOREIGN = "avx2" if this_machine() == AARCH64 else "neon"


@pytest.mark.parametrize(
    ("name", "instructions"),
    [("AVX2", AVX2), ("x86-64-v3", AVX2), ("x86_64_v4", AVX512), ("avx-512", AVX512), ("arm64", NEON)],
)
def test_aliases(name, instructions):
    assert typical_target(name).instructions == instructions


@pytest.mark.parametrize("name", ["avx2", "avx512", "neon"])
def test_a_bundle_for_each_architecture(name, toolchain, tmp_path, capsys):
    target = typical_target(name)
    toolchain_for(target, tmp_path)
    is_here = toolchain.host.instructions.includes(target.instructions)
    options = {"dims": {"n": 3}, "budget": 0} if is_here else {"dims": {"n": (2, 8)}, "budget": 100}
    result = tc_onnx.optimize(
        saved(MODEL, tmp_path), tmp_path / "out.tc", cpu_arch=name, keep_all=is_here, verbose=True, **options
    )
    bundle, written = result.path, manifest(result.path)
    assert written["target"]["instructions"] == name
    assert f"#define TC_LANES {target.lanes}\n" in next(bundle.glob("kernels/*.c")).read_text()
    assert result.error < 1e-5
    if is_here:
        assert (written["caveat"], written["target"]["processor"]) == (None, toolchain.host.processor)
        assert result.speedup > 0
        assert_same_results(MODEL, bundle, FEED)
        return

    assert math.isnan(result.speedup)
    assert f"this CPU lacks {name}" in written["caveat"]
    assert f"a typical CPU with {name}" in capsys.readouterr().out
    record = json.loads(next(bundle.glob("kernels/*.json")).read_text())
    assert (record["seconds"], record["candidates"], written["timing"]) == (None, 1, None)
    assert record["estimated_seconds"] > 0

    machine = target.instructions.machine
    why = f"the kernels need {name}" if machine == this_machine() else f"its library is for {machine}"
    with pytest.warns(UserWarning, match=f"runs its original nodes, since {why}"):
        assert relative_error(tc_onnx.load(bundle).run(None, FEED), oracle(MODEL, FEED)) < 1e-5
    with pytest.raises(tc_onnx.RunError, match=f"cannot run here, since {why}"):
        Trial(bundle, Conditions())


def test_a_wider_cpu_stands_in_for_a_narrower_one(toolchain, tmp_path, monkeypatch):
    if not toolchain.host.instructions.includes(AVX2):
        pytest.skip("this CPU lacks AVX2")
    wide = replace(toolchain, host=replace(toolchain.host, instructions=AVX512))
    monkeypatch.setattr(Toolchain, "find", lambda: wide)
    written = manifest(optimised(MODEL, tmp_path, cpu_arch="avx2", dims={"n": 3}))
    assert (written["target"]["instructions"], written["caveat"]) == ("avx2", None)


@pytest.mark.parametrize("compiler", [None, "gcc"])
def test_a_missing_cross_compiler_is_named(compiler, tmp_path, monkeypatch):
    """A native compiler in `CC` does not pass for one."""
    monkeypatch.setenv("CC", compiler or "")
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(tc_onnx.RunError, match=f"install ({AARCH64}|{X86_64})-linux-gnu-gcc.*pip install ziglang"):
        Toolchain.find_cross(typical_target(FOREIGN), tmp_path)
