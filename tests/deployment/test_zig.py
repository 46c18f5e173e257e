"""With the `zig` extra, nothing of the system's toolchain is needed."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tc_onnx
from tc_onnx.kernels.cpu import zig
from tc_onnx.kernels.cpu.target import this_machine
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.layers import disk
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.models import model_from_text, normal

PACKAGE = Path(pytest.importorskip("ziglang").__file__).parent


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """The only folder on the PATH, which starts empty."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CC", raising=False)
    return folder


@pytest.mark.filterwarnings("error")  # such as those of a failed candidate, or of a bundle that runs its original nodes
def test_optimize_builds_checks_and_times_its_candidates(tmp_path):
    model = model_from_text("g (float[5, 40] x) => (y) { p = MatMul(x, w)  y = Softmax(p) }", w=normal(40, 50))
    bundle = optimised(model, tmp_path, budget=2, cache_dir=tmp_path / "cache")
    assert "Clang" in next(bundle.glob("kernels/*.json")).read_text()
    assert manifest(bundle)["kernels"][0]["seconds"] > 0
    assert_same_results(model, bundle, {"x": normal(5, 40)})


def test_a_layer_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "_location", lambda: tmp_path / "layers")  # where nothing of gcc's lies ready
    layer = tc_onnx.define("def by_zig(float(M, K) A, float(K, N) B) -> (C) { C(m, n) +=! A(m, k) * B(k, n) }")
    a, b = normal(7, 33), normal(33, 21)
    np.testing.assert_allclose(layer(a, b), a.astype(np.float64) @ b, atol=1e-5)
    assert list(tmp_path.glob("layers/*.so"))


def test_every_header_comes_from_the_package(tmp_path):
    sources = (path for path in Path(tc_onnx.__file__).parent.rglob("*.[ch]") if "lifting" not in path.parts)
    headers = {name for path in sources for name in re.findall(r"^#include <(.+)>", path.read_text(), re.M)}
    assert {"pthread.h", "dlfcn.h", "stdint.h"} <= headers
    (tmp_path / "all.c").write_text("".join(f"#include <{name}>\n" for name in sorted(headers)))
    text = subprocess.check_output([*zig.command("x86_64"), "-E", "all.c"], cwd=tmp_path, text=True)
    read = {(tmp_path / name).resolve() for name in re.findall(r'^# \d+ "(.+\.h)"', text, re.M)}
    assert len(read) > len(headers)
    assert all(path.is_relative_to(PACKAGE.resolve()) for path in read)


def test_a_compiler_that_lacks_its_assembler_is_passed_over(programs):
    if not (gcc := shutil.which("gcc", path=os.defpath)):
        pytest.skip("there is no gcc")
    (programs / "gcc").symlink_to(gcc)
    assert Toolchain.find().command == zig.command(this_machine())


def test_a_user_needs_no_home(tmp_path, monkeypatch):
    (home := tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert Toolchain.find().compile("int n;", tmp_path).read_bytes().startswith(b"\x7fELF")


def test_a_library_is_the_same_wherever_zig_is_installed(tmp_path, monkeypatch):
    def built(folder):
        folder.mkdir()
        toolchain = Toolchain.find()
        library = toolchain.link([toolchain.compile("__int128 f(__int128 a) { return 7 / a; }", folder)], folder)
        return toolchain.command[0], library.name, library.read_bytes()

    first_program, *first = built(tmp_path / "first")
    program, *arguments = zig.command(this_machine())
    (moved := tmp_path / "zig").symlink_to(program)
    monkeypatch.setattr(zig, "command", lambda machine: (str(moved), *arguments))
    second_program, *second = built(tmp_path / "second")
    assert first_program != second_program
    assert first == second
    assert os.fsencode(PACKAGE) not in first[1]
