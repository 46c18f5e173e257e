"""What a process holds after loading a bundle many times, and after running it many times.

Each figure is the growth after a warm-up, in a fresh process. The original model in plain ONNX Runtime goes through
the same, so that its growth is not taken for ours.
"""

import argparse
import ctypes
import gc
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import cycle, product
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import tc_onnx

PINNED, OPEN = "pinned", "open"

_WORDS, _WIDTH, _LENGTH = 200, 64, 24
_WARM_UP = 50
_MODEL = """<ir_version: 9, opset_import: ["" : 20]>
attention (int64[length] ids, float[keys] bias) => (y) {
    x = Gather(words, ids)    q = MatMul(x, w)    k = Transpose(x)
    s = MatMul(q, k)    b = Add(s, bias)    p = Softmax(b)    m = MatMul(p, x)    y = MatMul(m, w)
}"""


class Usage(NamedTuple):
    resident: int  # bytes
    heap: int  # bytes that malloc has handed out, which shows a small leak long before the resident size does
    mappings: int
    threads: int
    files: int


class _HeapInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            "arena",
            "ordblks",
            "smblks",
            "hblks",
            "hblkhd",
            "usmblks",
            "fsmblks",
            "uordblks",
            "fordblks",
            "keep",
        )
    )


def usage() -> Usage:
    gc.collect()
    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = _HeapInfo
    heap, process = ask(), Path("/proc/self")
    kibibytes = (process / "smaps_rollup").read_text().partition("Rss:")[2].split()[0]
    threads, files = (len(list((process / name).iterdir())) for name in ("task", "fd"))
    mappings = (process / "maps").read_text().count("\n")
    return Usage(int(kibibytes) << 10, heap.uordblks + heap.hblkhd, mappings, threads, files)


def build(folder: Path, sizes: str) -> Path:
    """A bundle whose kernels use a workspace and threads, and check an index. Long inputs also allocate scratch."""
    model, random = onnx.parser.parse_model(_MODEL), np.random.default_rng(0)
    for name, rows in (("words", _WORDS), ("w", _WIDTH)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.random((rows, _WIDTH), np.float32), name))
    onnx.save(model, source := folder / "attention.onnx")
    dims = {"length": _LENGTH, "keys": _LENGTH} if sizes == PINNED else {}
    options: dict[str, Any] = {"target": "cpu", "budget": 0, "keep_all": True, "threads": 2, "cache_dir": folder}
    return tc_onnx.optimize(source, folder / f"{sizes}.tc", dims=dims, **options).path


def through_tc_onnx(bundle: Path) -> Any:
    return tc_onnx.load(bundle, threads=2)


def through_stock_ort(bundle: Path) -> Any:
    return _session(bundle / "model.onnx", bundle / json.loads((bundle / "manifest.json").read_text())["library"])


def original_in_plain_ort(bundle: Path) -> Any:
    return _session(bundle.with_name("attention.onnx"), None)


def loading(opener: Callable[[Path], Any], bundle: Path) -> Iterator[object]:
    """Each session runs once before it is dropped."""
    while True:
        yield opener(bundle).run(None, _feed(_LENGTH))


def running(opener: Callable[[Path], Any], bundle: Path) -> Iterator[object]:
    session = opener(bundle)
    for feed in cycle([_feed(length) for length in _lengths(bundle)]):
        yield session.run(None, feed)


def failing(opener: Callable[[Path], Any], bundle: Path) -> Iterator[object]:
    """An index is out of range, or the inputs' sizes disagree."""
    session, quiet = opener(bundle), onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    onnxruntime.set_default_logger_severity(4)
    feeds = [_feed(length) | {"ids": np.full(length, _WORDS)} for length in _lengths(bundle)]
    for feed in cycle([*feeds, _feed(_LENGTH) | {"bias": np.zeros(2, np.float32)}]):
        with suppress(Exception):
            session.run(None, feed, quiet)
            return
        yield None


def growth(work: Callable[..., Iterator[object]], opener: Callable[[Path], Any], bundle: Path, count: int) -> Usage:
    """In this process, over so many steps of the work."""
    steps, readings = work(opener, bundle), []
    usage()
    for length in (_WARM_UP, count):
        for _ in range(length):
            next(steps)
        readings.append(usage())
    return Usage(*(after - before for before, after in zip(*readings, strict=True)))


def fresh_process() -> ProcessPoolExecutor:
    """ONNX Runtime's telemetry is off in it, since that queues an event for each failure."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return ProcessPoolExecutor(1, get_context("spawn"))


def _session(model: Path, library: Path | None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    if library:
        options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _lengths(bundle: Path) -> list[int]:
    return [_LENGTH] if bundle.stem == PINNED else [_LENGTH, 1, 7, 150, 33]


def _feed(length: int) -> dict[str, Any]:
    return {"ids": np.arange(length), "bias": np.zeros(length, np.float32)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=100_000)
    flags = parser.parse_args()
    counts = {loading: flags.loads, running: flags.runs, failing: flags.runs}
    print(
        "| Sizes | Work | Session | Resident, KiB | Heap, KiB | Mappings | Threads | Files |",
        "| --- " * 8 + "|",
        sep="\n",
    )
    with tempfile.TemporaryDirectory() as folder:
        for sizes in (PINNED, OPEN):
            bundle = build(Path(folder), sizes)
            for work, opener in product(counts, (through_tc_onnx, through_stock_ort, original_in_plain_ort)):
                with fresh_process() as process:
                    resident, heap, *others = process.submit(growth, work, opener, bundle, counts[work]).result()
                labels = (sizes, f"{work.__name__} {counts[work]:,} times", opener.__name__.replace("_", " "))
                figures = (f"{figure:+}" for figure in (resident >> 10, round(heap / 1024), *others))
                print("|", " | ".join([*labels, *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
