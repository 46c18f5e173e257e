"""How long a five-node graph takes to optimise with no search, once everything is imported."""

import importlib
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import tc_onnx

_GRAPH = """<ir_version: 9, opset_import: ["" : 20]>
five (float[128, 384] x) => (y) { p = MatMul(x, w)  a = Add(p, b)  t = Tanh(a)  q = MatMul(t, w)  y = Softmax(q) }
"""


def main() -> None:
    for imported_on_first_use in ("tc_onnx.pipeline", "tc_onnx.report.terminal"):
        importlib.import_module(imported_on_first_use)
    model, random = onnx.parser.parse_model(_GRAPH), np.random.default_rng(0)
    for name, shape in {"w": (384, 384), "b": (384,)}.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32) / 20, name)
        )
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "five.onnx"))
        started = time.monotonic()
        tc_onnx.optimize(path, Path(folder, "five.tc"), budget=0, cache_dir=folder)
        print(f"five nodes, budget 0: optimised in {time.monotonic() - started:.2f} s")


if __name__ == "__main__":
    main()
