import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime

import tc_onnx
from tc_onnx.accuracy import relative_error
from tests.support.models import oracle, saved


def optimised(model, folder, **options):
    """The folder of a bundle for a model, with every kernel kept and no search."""
    path = model if isinstance(model, Path) else saved(model, folder)
    return tc_onnx.optimize(path, folder / "bundle.tc", **{"budget": 0, "keep_all": True, "threads": 2} | options).path


def manifest(bundle):
    return json.loads((bundle / "manifest.json").read_text())


def stock_session(bundle, *, with_library):
    options = onnxruntime.SessionOptions()
    if with_library:
        options.register_custom_ops_library(str(bundle / manifest(bundle)["library"]))
    return onnxruntime.InferenceSession(bundle / "model.onnx", options, providers=["CPUExecutionProvider"])


def assert_same_results(model, bundle, feed):
    """The bundle with its library, without it, and its copy of the original graph."""
    expected = oracle(model, feed)
    assert relative_error(tc_onnx.load(bundle).run(None, feed), expected) < 1e-5
    for name in ("model.onnx", manifest(bundle)["original"]):
        session = onnxruntime.InferenceSession(bundle / name, providers=["CPUExecutionProvider"])
        assert relative_error(session.run(None, feed), expected) < 1e-5


def snapshot(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def standalone(original, bundle, feed, python=sys.executable):
    """What `standalone.py` finds in a process of its own."""
    np.savez(inputs := bundle.with_name("feed.npz"), **feed)
    script = Path(__file__).with_name("standalone.py")
    return json.loads(subprocess.check_output([python, "-P", script, original, bundle, inputs]))
