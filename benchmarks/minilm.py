"""MiniLM's figures: speed against fully optimised ONNX Runtime, and what optimising and loading cost."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import tc_onnx
from models.minilm import fetch
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.graph.timing import race

_ROUNDS = 151
_RUNS = (("--threads 1", (1,)), ("--threads 2", (1, 2)), ("--threads 2 --budget 0", (1, 2)))
_RESIDENT_AFTER_RUNS = """
import re, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
for library in sys.argv[3:]:
    options.register_custom_ops_library(library)
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
length = int(sys.argv[2])
feed = {each.name: numpy.ones((1, length), numpy.int64) for each in session.get_inputs()}
# Every row of the embedding table, so that all mapped weights are resident.
for first in range(0, 30522, length):
    session.run(None, feed | {"input_ids": (first + numpy.arange(length)[None]) % 30522})
print(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def optimize(model: Path, bundle: Path, length: int, *flags: str) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the command with its workers and compilers, from an empty cache."""
    command = [sys.executable, "-m", "tc_onnx", "optimize", str(model), "-o", str(bundle), *flags]
    command += ["--input-shapes", f"input_ids:1x{length}", "--cache-dir", tempfile.mkdtemp(dir=bundle.parent)]
    started, peak = time.monotonic(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, _resident_kilobytes(process.pid))
            time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return time.monotonic() - started, peak / 1024


def speedup(model: Path, bundle: Path, length: int, threads: int) -> str:
    ones = np.ones((1, length), np.int64)
    tokens = np.random.default_rng(0).integers(0, 30522, ones.shape)
    feed = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": ones * 0}
    original = open_session(model, session_options(threads=threads), as_deployed=True)
    result = race(original, tc_onnx.load(bundle, threads=threads), feed, rounds=_ROUNDS)
    ratio = f"{result.speedup.median:.3f}x ({result.speedup.low:.2f} to {result.speedup.high:.2f})"
    return f"{result.before.median * 1e3:.2f} ms | {result.after.median * 1e3:.2f} ms | {ratio}"


def loaded_megabytes(model: Path, length: int, *libraries: Path) -> float:
    command = [sys.executable, "-c", _RESIDENT_AFTER_RUNS, str(model), str(length), *map(str, libraries)]
    return int(subprocess.check_output(command)) / 1024


def _resident_kilobytes(process: int) -> int:
    total = 0
    with suppress(OSError):
        total += int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(_resident_kilobytes, map(int, children.read_text().split())))
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", default=[128, 16])
    arguments, model = parser.parse_args(), fetch()
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "minilm.tc")
        for length in arguments.lengths:
            for flags, thread_counts in _RUNS:
                seconds, peak = optimize(model, bundle, length, *flags.split())
                print(f"1x{length}, {flags}: optimised in {seconds:.0f} s and {peak:.0f} MB", flush=True)
                for threads in thread_counts:
                    print(f"  threads {threads} | {speedup(model, bundle, length, threads)}", flush=True)
            if library := json.loads((bundle / "manifest.json").read_text())["library"]:
                ours = loaded_megabytes(bundle / "model.onnx", length, bundle / library)
                print(f"1x{length}, loaded: {ours:.0f} MB against {loaded_megabytes(model, length):.0f} MB")


if __name__ == "__main__":
    main()
