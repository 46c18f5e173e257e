"""Checks a bundle as a deployment would, with only ONNX Runtime and NumPy. Prints its findings as JSON.

Usage: standalone.py ORIGINAL BUNDLE FEED.npz
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

sys.modules.update(tc_onnx=None, onnx=None)  # importing either now fails
original, bundle, feed = Path(sys.argv[1]), Path(sys.argv[2]), dict(np.load(sys.argv[3]))
library = bundle / json.loads((bundle / "manifest.json").read_text())["library"]


def session(model, library=None, **settings):
    options = onnxruntime.SessionOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    if library:
        options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def error(runner):
    return float(np.abs(runner.run(None, feed)[0] - expected).max() / np.abs(expected).max())


unoptimised = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
[expected] = session(original, graph_optimization_level=unoptimised).run(None, feed)
model = bundle / "model.onnx"
errors = {f"{n} threads": error(session(model, library, intra_op_num_threads=n)) for n in (1, 2, 5)}
errors["without the library"] = error(session(model))
with ThreadPoolExecutor(8) as callers:
    errors["8 callers"] = max(callers.map(error, [session(model, library)] * 64))

with tempfile.TemporaryDirectory() as folder:
    profiled = session(model, library, enable_profiling=True, profile_file_prefix=f"{folder}/profile")
    error(profiled)
    events = [e for e in json.loads(Path(profiled.end_profiling()).read_text()) if e["name"].endswith("_kernel_time")]
share = sum(e["dur"] for e in events if e["name"].startswith("tc_onnx.")) / sum(e["dur"] for e in events)
print(json.dumps({"errors": errors, "share": share}))
