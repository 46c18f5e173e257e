import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from tc_onnx import cli
from tc_onnx.bundle.destination import staging
from tests.support.bundles import manifest, optimised, snapshot
from tests.support.models import model_from_text, normal, saved

MODEL = model_from_text(
    """g (float[batch, 8] "x:0", float[batch, n] z) => (y) { p = MatMul("x:0", w)  s = Add(p, z)  y = Tanh(s) }""",
    w=normal(8, 40),
)
PINS = ["--input-shapes", "x:0:4x8", "z:[4,40]"]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    optimised(MODEL, folder, dims={"batch": 4, "n": 40}).rename(folder / "model.tc")
    content = MODEL.SerializeToString()
    files = {
        "empty": b"",
        "cut": content[: len(content) // 2],
        "text": b"not a model\n",
        "lfs": b"version https://git-lfs",
    }
    for name, data in files.items():
        (folder / f"{name}.onnx").write_bytes(data)
    saved(model_from_text("g (float[3] x) => (y) { y = Add(x, z)  z = Neg(y) }"), folder, "cycle.onnx")
    saved(model_from_text("g (float[3] x) => (y) { y = NoSuchOp(x) }"), folder, "unknown.onnx")
    np.savez(folder / "partial.npz", z=normal(4, 40))
    np.savez(folder / "double.npz", **{"x:0": np.zeros((4, 8)), "z": normal(4, 40)})
    (folder / "notes").mkdir()
    (folder / "notes" / "todo.txt").write_text("keep me")
    (shutil.copytree(folder / "model.tc", folder / "annotated.tc") / "mine.txt").write_text("keep me")
    return folder


@pytest.fixture
def folder(prepared, tmp_path, monkeypatch):
    """A current folder with a model, its bundle, and bad files."""
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def command(*arguments):
    return [sys.executable, "-m", "tc_onnx", *arguments]


def test_optimize_then_bench(folder):
    shutil.rmtree("model.tc")
    np.savez("real.npz", **{"x:0": normal(4, 8), "z": normal(4, 40)})
    flags = ["--budget", "0.01", "--keep-all", "--threads", "1", "--load-inputs", "real.npz", "--cache-dir", "cache"]
    done = subprocess.run(command("optimize", *PINS, "model.onnx", *flags), capture_output=True, text=True, check=True)
    assert "Tuning product_" in done.stderr
    assert re.search(r"Nodes +3 before, 1 after.*Time before.*Speed-up +[\d.]+x \(.*Largest error", done.stdout, re.S)
    assert len(list((folder / "cache").rglob("*.json"))) == 1

    scope = {}
    exec("import onnxruntime\n" + "\n".join(line.strip() for line in done.stdout.splitlines()[-3:]), scope)
    assert [value.shape for value in scope["session"].get_inputs()] == [[4, 8], [4, 40]]
    assert manifest(folder / "model.tc")["library"] in done.stdout

    (folder / "model.onnx").unlink()
    table = subprocess.check_output(command("bench", "model.tc", "--rounds", "5"), text=True)
    assert "5 alternating rounds on 1 thread" in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "cannot read 'missing.onnx': No such file"),
        (["notes"], "Is a directory"),
        (["empty.onnx"], "is empty"),
        (["cut.onnx"], "truncated"),
        (["text.onnx"], "not an ONNX model"),
        (["lfs.onnx"], "Git LFS pointer"),
        (["cycle.onnx"], "has a cycle"),
        (["unknown.onnx"], "ONNX Runtime cannot load.*NoSuchOp"),
        (["model.onnx", "--input-shapes", "x:4x8"], "no input named 'x'; it has 'x:0', 'z'"),
        (["model.onnx", "--input-shapes", "x:0:4x9"], "4x9 does not fit the input 'x:0', which is batchx8"),
        (["model.onnx", "--input-shapes", "z:4"], "needs 2 dimensions"),
        (["model.onnx", "--input-shapes", "z:4x40", "x:0:5x8"], "'batch' is already pinned to 4"),
        (["model.onnx", "--input-shapes", "z:4x39"], "does not run on x:0:4x8 z:4x39"),
        (["model.onnx", "--input-shapes", "z:4x-1"], "is not a shape"),
        (["model.onnx", "--input-shapes", "z:4x40", "z:4x41"], "given twice"),
        (["model.onnx", "--dim", "length=3"], "no dimension named 'length'"),
        (["model.onnx", "--dim", "batch=1:x"], "write NAME=N"),
        (["model.onnx", "--dim", "batch=99999999999"], "whole numbers from 0 to"),
        (["model.onnx", "--budget", "-1"], "0 or more seconds"),
        (["model.onnx", "--atol", "-1"], "atol must be 0 or more"),
        (["model.onnx", "--rtol", "nan"], "rtol must be 0 or more"),
        (["model.onnx", "--seed", "-1"], "seed must be a whole number"),
        (["model.onnx", "--threads", "0"], "threads must be from 1"),
        (["model.onnx", "--target", "tpu"], "'tpu' is not available"),
        (["model.onnx", "--cpu-arch", "sse2"], "'sse2' is not known; use one of avx2 .*avx512 .*neon"),
        (["model.onnx", "--cpu-arch", "neon", "--cuda-arch", "sm_90"], "either --cpu-arch avx2, avx512 or neon"),
        (["model.onnx", "--cpu-arch", "neon", "--target", "cuda"], "makes no sense with CUDA"),
        (["model.onnx", "--cpu-arch", "neon", "--no-tf32"], "makes no sense with CUDA"),
        (["model.onnx", *PINS, "--load-inputs", "partial.npz"], "lacks the input 'x:0'"),
        (["model.onnx", *PINS, "--load-inputs", "double.npz"], "is float64, but the model takes float32"),
        (["model.onnx", *PINS, "--load-inputs", "text.onnx"], "not a .npz file"),
        (["model.onnx", "-o", "notes"], "something other than a bundle"),
        (["model.onnx", "-o", "annotated.tc"], "'mine.txt' in it is not part of the bundle"),
        (["model.onnx", "-o", "text.onnx/inner"], "not a folder"),
        (["model.onnx", "-o", "."], "replace the current folder"),
        (["model.tc/original.onnx"], "replace the model"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_input_gets_one_message_and_changes_nothing(folder, monkeypatch, capfd, arguments, message):
    before = snapshot(folder)
    monkeypatch.setattr(sys, "argv", ["tc-onnx", "optimize", "-o", "model.tc", *arguments])
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(SystemExit) as ended:
        cli.main()
    [line] = [line for line in capfd.readouterr().err.splitlines() if line != "Reading the model"]
    assert re.match(f"error: .*{message}", line)
    assert ended.value.code == 2
    assert snapshot(folder) == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_search_changes_nothing(folder, ending):
    before = snapshot(folder)
    with subprocess.Popen(
        command("optimize", "model.onnx", *PINS),
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if line.startswith("Tuning"))
        process.send_signal(ending)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 128 + ending
    assert snapshot(folder) == before


def test_what_a_kill_leaves_is_cleared_by_the_next_run_and_not_before(folder, tmp_path_factory, monkeypatch):
    def drafts():
        return [*folder.glob(".tc-onnx-*"), *temporary.glob(".tc-onnx-*")]

    temporary, before = tmp_path_factory.mktemp("temporary"), snapshot(folder / "model.tc")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with subprocess.Popen(command("optimize", "model.onnx", *PINS), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Tuning"))
        process.send_signal(signal.SIGSTOP)
        with staging(folder / "other.tc"):
            pass
        process.kill()
    assert len(drafts()) == 2
    assert snapshot(folder / "model.tc") == before
    optimised(model_from_text("g (string[3] x) => (y) { y = Identity(x) }"), folder)
    assert not drafts()


@pytest.mark.parametrize(
    ("trouble", "message"),
    [("compiler", "C compiler"), ("memory", "not enough memory"), ("disk", "File too large")],
)
def test_trouble_with_the_machine_gets_a_message_and_changes_nothing(folder, trouble, message):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    before = snapshot(folder)
    sizes = ["--dim", "batch=2000000000", "--dim", "n=2000000"] if trouble == "memory" else PINS
    done = subprocess.run(
        command("optimize", "model.onnx", "--budget", "0", *sizes),
        env=os.environ | {"CC": "no-such-compiler"} if trouble == "compiler" else None,
        preexec_fn=limit if trouble == "disk" else None,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert re.search(f"error: .*({message})", done.stderr, re.S)
    assert "Traceback" not in done.stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("a:1x128", ("a", (1, 128))),
        ("a:1,128", ("a", (1, 128))),
        ("a:b:[1, 128]", ("a:b", (1, 128))),
        ("a:[]", ("a", ())),
    ],
)
def test_spellings_of_a_shape(text, parsed):
    assert cli.flags.parse_shape(text) == parsed
