"""What tuning records save on MiniLM: in a second build, with other weights, and at another length."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import tc_onnx
from models.minilm import fetch
from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.bundle.records import records_in
from tc_onnx.graph.timing import race
from tc_onnx.options import DEFAULT_BUDGET
from tc_onnx.tune.records import Record

_LENGTH, _NEW_LENGTH, _ROUNDS = 128, 72, 41


def retrained(model: Path, path: Path) -> Path:
    """A copy in which each weight is off by about a tenth."""
    proto, random = onnx.load(model), np.random.default_rng(0)
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor)
            values = values * (1 + random.standard_normal(values.shape, np.float32) / 10)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    onnx.save(proto, path)
    return path


def new_candidates(bundle: Path, earlier: Path | None) -> int:
    """Those of its records that the earlier bundle does not have to the letter."""
    known = records_in(earlier) if earlier else []
    return sum(each.candidates for each in records_in(bundle) if isinstance(each, Record) and each not in known)


def program(bundle: Path) -> dict[str, bytes]:
    """The model, its weights and the library."""
    return {path.name: path.read_bytes() for path in (*bundle.glob(f"{MODEL}*"), *bundle.glob("*.so"))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=DEFAULT_BUDGET, help="of each of the two full searches")
    arguments, minilm = parser.parse_args(), fetch()
    threads = arguments.threads
    with tempfile.TemporaryDirectory() as folder:

        def build(
            title: str,
            *flags: str | Path,
            model: Path = minilm,
            length: int = _LENGTH,
            budget: float = arguments.budget,
            cache: str | None = None,
            earlier: Path | None = None,
        ) -> Path:
            """As a whole command. Its cache is empty unless it is named."""
            bundle = Path(tempfile.mkdtemp(dir=folder), "minilm.tc")
            command = [sys.executable, "-m", "tc_onnx", "optimize", model, "-o", bundle, *flags]
            command += ["-q", "--target", "cpu"]
            command += ["--dim", "batch_size=1", "--dim", f"sequence_length={length}", "--threads", str(threads)]
            command += ["--budget", str(budget), "--cache-dir", Path(folder, cache) if cache else bundle.parent]
            started = time.monotonic()
            subprocess.run(command, check=True)
            seconds, manifest = time.monotonic() - started, Manifest.read(bundle)
            origins = ", ".join(f"{count} {origin}" for origin, count in manifest.tuning.items() if count)
            cost = f"{seconds:.1f} s, {new_candidates(bundle, earlier)} new candidates"
            print(f"{title}: {cost}; kernels: {origins}; {len(manifest.kernels)} kept", flush=True)
            return bundle

        first = build(f"First, at {_LENGTH} tokens", cache="cache")
        build("Second, from the cache (limit 15 s)", cache="cache", earlier=first)
        copy = retrained(minilm, Path(folder, "retrained.onnx"))
        build("Other weights, from --records (limit 15 s)", "--records", first, model=copy, earlier=first)

        repeats = [program(build("--no-tune", "--records", first, "--no-tune", earlier=first)) for _ in range(2)]
        verdict = "byte-identical" if repeats == [program(first)] * 2 else "DIFFERENT"
        print(f"Both of those and the first: {verdict} in {', '.join(sorted(repeats[0]))}", flush=True)

        adapted = build(f"{_NEW_LENGTH} tokens, from --records", "--records", first, length=_NEW_LENGTH, budget=0)
        searched = build(f"{_NEW_LENGTH} tokens, with a full search", length=_NEW_LENGTH)
        ones = np.ones((1, _NEW_LENGTH), np.int64)
        tokens = np.random.default_rng(0).integers(0, 30522, ones.shape)
        feed = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": ones * 0}
        full, reused = (tc_onnx.load(bundle, threads=threads) for bundle in (searched, adapted))
        ratio = race(full, reused, feed, rounds=_ROUNDS).speedup
        spread = f"quartiles {ratio.low:.0%} and {ratio.high:.0%}; at least 90%"
        print(f"{_NEW_LENGTH} tokens: records reach {ratio.median:.0%} of the full search's speed ({spread})")


if __name__ == "__main__":
    main()
