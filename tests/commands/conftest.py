import json
import shutil
import signal
import sys
import warnings
from typing import NamedTuple

import pytest

from tc_onnx import cli
from tests.support.bundles import optimised
from tests.support.models import model_from_text, normal

# `w` is large enough to lie in the file of weights, and nothing translates Det.
MODEL = model_from_text(
    """g (float[batch, n, 64] x, float[3, 3] m) => (y, d) {
        [product] p = MatMul(x, w)  ["a,b"] y = Tanh(p)  d = Det(m)
    }""",
    w=normal(64, 80) / 8,
)


class Ended(NamedTuple):
    status: int
    output: str
    errors: str

    @property
    def document(self):
        return json.loads(self.output, parse_constant=pytest.fail)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    optimised(MODEL, folder, dims={"batch": 2, "n": (4, 64)}, threads=1, atol=1e-3, seed=7)
    return folder


@pytest.fixture
def run(built, tmp_path, monkeypatch, capfd):
    """Runs the command line beside `model.onnx` and `bundle.tc`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tc-onnx", *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Ended(ended.value.code, *capfd.readouterr())

    monkeypatch.chdir(shutil.copytree(built, tmp_path, dirs_exist_ok=True))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    return run


@pytest.fixture
def no_compiler(built, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
