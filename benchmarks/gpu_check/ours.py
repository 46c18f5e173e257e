"""Our side: a bundle tuned on the GPU, what became of each candidate, and its op behind the bridge."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, TypeVar
from unittest.mock import patch

import numpy as np

import tc_onnx
from benchmarks.gpu_check.timing import Side
from benchmarks.gpu_check.turns import Turns
from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.errors import RunError
from tc_onnx.graph.sessions import Feed
from tc_onnx.kernels.cuda.kernel import Kernel
from tc_onnx.tune import workers
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.cuda import CudaBackend
from tc_onnx.tune.records import Record
from tests.gpu.bridge import open_bridged, replay_last_op

T = TypeVar("T")


def build_bundle(model: Path, feed: Feed, bundle: Path, turns: Turns, *, tf32: bool, budget: float) -> list[Any]:
    """Gives an entry for each kernel. Its times are the tuner's, from the last race that a candidate was in."""
    raced: dict[str, list[dict[str, Any]]] = defaultdict(list)

    class Watched(workers.Worker):
        """A tuner takes the GPU to be its own, and keeps only its winners. Here it must share, and all are noted."""

        def call(self, method: Callable[..., T], *arguments: Any, timeout: float) -> T | workers.Failure:
            if method is not Bench.race:
                return super().call(method, *arguments, timeout=timeout)
            with turns.turn():
                times = super().call(method, *arguments, timeout=timeout)
            assert isinstance(self.backend, CudaBackend)
            for kernel, own in zip(arguments[0], times, strict=True) if isinstance(times, list) else ():
                raced[kernel.workload.name].append(_candidate(kernel, median(own), self.backend))
            return times

    np.savez(inputs := bundle.with_name("inputs.npz"), allow_pickle=False, **feed)
    with patch.object(workers, "Worker", Watched):
        tc_onnx.optimize(
            model,
            bundle,
            target="cuda",
            tf32=tf32,
            load_inputs=inputs,
            budget=budget,
            keep_all=True,
            cache_dir=bundle.with_name("cache"),
        )
    return [_kernel(entry, bundle, raced[entry["name"]]) for entry in Manifest.read(bundle).kernels]


def open_bundle(bundle: Path, feed: Feed) -> Side:
    """The output is that of the CUDA graph which is timed."""
    manifest = Manifest.read(bundle)
    if not manifest.library or manifest.refusals or manifest.nodes["after"] > 1:
        raise RunError(f"the bundle is not one custom op; it refuses {manifest.refusals}")
    session = open_bridged(bundle / MODEL, bundle / manifest.library, capture=True)
    session.run(None, feed)
    [output] = session.run(None, feed)
    return Side(output, replay_last_op, session)


def _candidate(kernel: Kernel, seconds: float, backend: CudaBackend) -> dict[str, Any]:
    return {
        "schedule": kernel.schedule,
        "registers": kernel.binary.registers,
        "spilled_bytes": kernel.binary.spilled,
        "threads": kernel.launch.threads,
        "shared_bytes": kernel.launch.shared,
        "seconds": seconds,
        "predicted_seconds": backend.estimate(kernel),
    }


def _kernel(entry: dict[str, Any], bundle: Path, raced: list[dict[str, Any]]) -> dict[str, Any]:
    files = bundle / "kernels" / entry["name"]
    record = Record.from_json(files.with_suffix(".json").read_text())
    candidates = list({str(candidate["schedule"]): candidate for candidate in raced}.values())
    return {
        "name": entry["name"],
        "launches": len(entry["calls"]),
        "comprehension": files.with_suffix(".tc").read_text(),
        "chosen": next(candidate for candidate in candidates if candidate["schedule"] == record.schedule),
        # With an empty cache, the cost model's choice is the first to race, unless it fails.
        "first_choice": None if record.first_choice_seconds is None else candidates[0],
        "candidates": candidates,
    }
