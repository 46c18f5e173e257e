"""One MiniLM bundle for a range of lengths, against ONNX Runtime and against a bundle pinned to each length."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import tc_onnx
from models.minilm import fetch
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.graph.timing import race
from tc_onnx.options import DEFAULT_BUDGET

_RANGE, _LENGTHS, _ROUNDS = (16, 256), (16, 37, 128, 200), 41


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--pinned-budget", type=float, default=DEFAULT_BUDGET)
    arguments, model = parser.parse_args(), fetch()
    threads = arguments.threads
    with tempfile.TemporaryDirectory() as folder:

        def bundle(name: str, dims: dict[str, int | tuple[int, int]], budget: float) -> Path:
            output, cache = Path(folder, name), Path(folder, "cache")
            return tc_onnx.optimize(model, output, dims=dims, threads=threads, budget=budget, cache_dir=cache).path

        ranged = tc_onnx.load(bundle("open", {"sequence_length": _RANGE}, DEFAULT_BUDGET), threads=threads)
        original = open_session(model, session_options(threads=threads), as_deployed=True)
        for length in _LENGTHS:
            pinned = bundle("pinned", {"batch_size": 1, "sequence_length": length}, arguments.pinned_budget)
            ones = np.ones((1, length), np.int64)
            tokens = np.random.default_rng(0).integers(0, 30522, ones.shape)
            feed = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": ones * 0}
            rivals = original, tc_onnx.load(pinned, threads=threads)
            ratios = [race(rival, ranged, feed, rounds=_ROUNDS).speedup.median for rival in rivals]
            print("1x{}: {:.2f}x ONNX Runtime, {:.2f}x the pinned bundle".format(length, *ratios), flush=True)


if __name__ == "__main__":
    main()
