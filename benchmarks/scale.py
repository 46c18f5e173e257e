"""How memory grows with a model's weights, and time with its nodes. It needs 15 GB of disk, and Linux."""

import argparse
import importlib
import math
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import tc_onnx

_ROWS = 8
_WIDTH = 32  # of the long graph
_SAMPLE_SECONDS = 0.1


def heavy_model(folder: Path, gigabytes: float, layers: int) -> Path:
    """Dense layers with external weights, behind links as in the Hugging Face cache."""
    width = math.isqrt(int(gigabytes * 1e9 / 4 / layers))
    random, nodes, weights = np.random.default_rng(0), [], []
    for name in ("blobs", "snapshot"):
        (folder / name).mkdir()
    with (folder / "blobs/weights").open("wb") as file:
        for n in range(layers):
            weights.append(TensorProto(name=f"w{n}", data_type=TensorProto.FLOAT, dims=[width, width]))
            weights[-1].data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": file.tell(), "length": 4 * width**2}.items():
                weights[-1].external_data.add(key=key, value=str(value))
            for _ in range(width):
                file.write(((random.random(width, np.float32) - 0.5) * (12 / width) ** 0.5).data)
            nodes += [_node("MatMul", [f"x{n}", f"w{n}"], f"p{n}"), _node("Tanh", [f"p{n}"], f"x{n + 1}")]
    (folder / "blobs/model").write_bytes(_model(nodes, weights, width).SerializeToString())
    (folder / "snapshot/weights").symlink_to("../blobs/weights")
    (folder / "snapshot/model.onnx").symlink_to("../blobs/model")
    return folder / "snapshot/model.onnx"


def long_model(folder: Path, count: int) -> Path:
    """Residual blocks of five nodes, each with weights of its own."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for n in range(count // 5):
        weights += [
            numpy_helper.from_array(random.standard_normal(shape, np.float32) / count, f"{name}{n}")
            for name, shape in {"w": (_WIDTH, _WIDTH), "b": (_WIDTH,)}.items()
        ]
        nodes += [
            _node("Softmax", [f"x{n}"], f"s{n}"),
            _node("MatMul", [f"s{n}", f"w{n}"], f"p{n}"),
            _node("Add", [f"p{n}", f"b{n}"], f"a{n}"),
            _node("Tanh", [f"a{n}"], f"t{n}"),
            _node("Add", [f"t{n}", f"x{n}"], f"x{n + 1}"),
        ]
    onnx.save(_model(nodes, weights, _WIDTH), folder / "long.onnx")
    return folder / "long.onnx"


def peak_bytes(model: Path, folder: Path) -> int:
    """The most memory that `optimize` and its workers hold together. Mapped files count, and shared pages once."""
    flags = ["-o", str(folder / "heavy.tc"), "--budget", "0", "--cache-dir", str(folder)]
    peak = 0
    with subprocess.Popen([sys.executable, "-m", "tc_onnx", "optimize", model, *flags]) as process:
        while process.poll() is None:
            with suppress(OSError, StopIteration):  # a process may end meanwhile
                peak = max(peak, _held_bytes(Path("/proc", str(process.pid))))
            time.sleep(_SAMPLE_SECONDS)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


def seconds(model: Path, folder: Path) -> float:
    started = time.monotonic()
    tc_onnx.optimize(model, folder / "long.tc", budget=0, cache_dir=folder)
    return time.monotonic() - started


def _held_bytes(process: Path) -> int:
    own = next(line for line in (process / "smaps_rollup").read_text().splitlines() if line.startswith("Pss:"))
    children = [child for path in process.glob("task/*/children") for child in path.read_text().split()]
    return 1024 * int(own.split()[1]) + sum(_held_bytes(process.with_name(child)) for child in children)


def _node(op: str, inputs: list[str], output: str) -> onnx.NodeProto:
    return helper.make_node(op, inputs, [output])


def _model(nodes: list[onnx.NodeProto], weights: list[TensorProto], width: int) -> onnx.ModelProto:
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [_ROWS, width]) for n in ("x0", nodes[-1].output[0]))
    graph = helper.make_graph(nodes, "scale", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3)
    parser.add_argument("--layers", type=int, nargs="*", default=[12, 1], help="among which the weights are shared")
    parser.add_argument("--nodes", type=int, nargs="*", default=[2000, 20000])
    options = parser.parse_args()
    for layers in options.layers:
        with tempfile.TemporaryDirectory() as folder:
            peak = peak_bytes(heavy_model(Path(folder), options.gigabytes, layers), Path(folder)) / 1e9
        print(f"{options.gigabytes} GB in {layers} weights: {peak:.2f} GB at most, {peak / options.gigabytes:.2f}x")
    importlib.import_module("tc_onnx.pipeline")  # or the first graph would pay for that
    for count in options.nodes:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{count} nodes: {seconds(long_model(Path(folder), count), Path(folder)):.1f} s", flush=True)


if __name__ == "__main__":
    main()
