import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tc_onnx
from tc_onnx import cli
from tests.lifting.rendering import run_stablehlo
from tests.support.bundles import manifest

FILES = {
    "smooth.py": """import os
os.mkdir("executed")

def smooth(n, max, where, out):
    for i in range(1, n - 1):
        for k in range(where.shape[1]):
            out[i] += max * where[i - 1, k] * where[i + 1, k]
""",
    "prefix.c": "void prefix(int n, float *a) {\n  for (int i = 1; i < n; i++)\n    a[i] += a[i - 1];\n}\n",
    "scale.c": "void scale(int n, int m, float *a) { for (int i = 0; i < n * m; i++) a[i] *= m; }",
    "last.c": "void last(int n, float a[n], float b[n]) { for (int i = 0; i < n; i++) b[i] = a[i] * a[3]; }",
    "notes.txt": "",
}
SHAPES = ["--input-shapes", "where:9x4", "out:9"]
WHERE, OUT = np.random.default_rng(0).normal(size=(9, 4)), np.arange(9.0)
SMOOTHED = OUT + np.pad(0.5 * (WHERE[:-2] * WHERE[2:]).sum(axis=1), 1)


@pytest.fixture
def lift(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name, text in FILES.items():
        Path(name).write_text(text)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["tc-onnx", "lift", *arguments])
        with pytest.raises(SystemExit) as ending:
            cli.main()
        printed = capsys.readouterr()
        assert (ending.value.code or 0) == code, printed.err
        assert not Path("executed").exists()
        return printed.err if code else printed.out

    return run


def test_numpy_is_the_default_and_holds_for_all_sizes(lift):
    exec(lift("smooth.py", "--input-shapes", "where:3x3"), scope := {})
    scope["smooth"](9, 0.5, WHERE, out := OUT.copy())
    np.testing.assert_allclose(out, SMOOTHED)


def test_a_condition_on_open_sizes_is_told_and_stays_with_the_model(lift):
    [condition] = json.loads(lift("last.c", "--target", "onnx", "--json"))["conditions"]
    assert [eval(condition.replace("||", "or"), {"n": n}) for n in range(6)] == [True, False, False, False, True, True]
    assert f"It holds only where ({condition})." in lift("last.c", "--target", "onnx")
    assert f"# The sizes must meet {condition}.".encode() in Path("last.onnx").read_bytes()
    assert "only where" not in lift("last.c", "--target", "onnx", "--dim", "n=4")


@pytest.mark.parametrize("shapes", [[], SHAPES])
def test_tc_defines_a_layer(lift, shapes):
    layer = tc_onnx.define(lift("smooth.py", "--target", "tc", *shapes))
    np.testing.assert_allclose(layer(0.5, WHERE, OUT), SMOOTHED)


def test_stablehlo_runs_on_xla(lift):
    assert "for n = 9" in lift("--program", "smooth.py", "--synth_out", "out.mlir", *SHAPES)
    (result,) = run_stablehlo(Path("out.mlir").read_text(), [np.float64(0.5), WHERE, OUT])
    np.testing.assert_allclose(result, SMOOTHED)


@pytest.mark.parametrize("shapes", [[], SHAPES])
def test_onnx_runs_in_stock_onnx_runtime_and_is_ready_for_optimize(lift, shapes):
    lift("smooth.py", "--target", "onnx", *shapes)
    feed = {"max": np.array(0.5), "where": WHERE, "out": OUT}
    session = onnxruntime.InferenceSession("smooth.onnx", providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(["out_out"], feed)[0], SMOOTHED)
    bundle = tc_onnx.optimize("smooth.onnx", budget=0, keep_all=True, input_shapes={"where": (9, 4), "out": (9,)}).path
    assert not manifest(bundle)["refusals"]
    np.testing.assert_allclose(tc_onnx.load(bundle).run(None, feed)[0], SMOOTHED)


def test_json_tells_what_is_updated(lift):
    document = json.loads(lift("scale.c", "--json", "--target", "tc", "--input-shapes", "a:2x6", "--dim", "m=3"))
    assert (document["sizes"], document["updates"]) == ({"n": 4, "m": 3}, {"a": "a_out"})
    assert (tc_onnx.define(document["text"])(np.ones((2, 6), np.float32)) == 3).all()


def test_types_may_be_given(lift):
    assert "int32(" in lift("smooth.py", "--target", "tc", "--input-types", "where:int32")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("prefix.c", "line 3: 'a' depends on what earlier iterations stored"),
        ("missing.c", "cannot read 'missing.c'"),
        ("notes.txt", "must end in .py, .c or .mlir"),
        ("", "give one program"),
        ("smooth.py --function other", "there is no function 'other'"),
        ("smooth.py --input-shapes B:3", "has no parameter 'B'"),
        ("smooth.py --input-types out:real", "'out:real' is not a name with a type"),
        ("smooth.py --dim n=1:4", "needs one size"),
        ("smooth.py --target hlo", "--input-shapes"),
        ("smooth.py --target tc --dim n=9 --input-shapes where:9x4 out:5", "'out' is 5"),
        ("scale.c --target onnx", "--dim m=N"),
    ],
)
def test_an_error_names_its_cause_and_nothing_is_written(lift, arguments, message):
    Path("result").write_text("kept")
    assert message in lift(*arguments.split(), "-o", "result", code=2)
    assert Path("result").read_text() == "kept"


def test_the_program_is_not_overwritten(lift):
    assert "is the program itself" in lift("smooth.py", "-o", "./smooth.py", code=2)
    assert Path("smooth.py").read_text() == FILES["smooth.py"]


def test_the_manual_shows_what_happens(lift):
    page = (Path(tc_onnx.__file__).parents[1] / "docs/lifting.md").read_text()
    source, printed, example = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    Path("covariance.c").write_text(source)
    assert lift("covariance.c") == printed
    exec(printed, scope := {})
    scope["covariance"](9, 4, WHERE, covariance := np.zeros((4, 4)))
    np.testing.assert_allclose(covariance, np.cov(WHERE.T))
    Path("example.py").write_text(example)
    assert "+=! " in runpy.run_path("example.py")["matvec"].source
