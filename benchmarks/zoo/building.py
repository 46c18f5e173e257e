"""Optimising a model as a user would, and what that cost and gained."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.zoo.results import Cost
from models.zoo import Case
from tc_onnx.bundle.manifest import FILE_NAME, Manifest
from tc_onnx.errors import RunError


def built(case: Case, folder: Path, budget: float) -> tuple[Path, Cost | None]:
    """The case's bundle in `folder`, which is built unless it is there."""
    bundle, receipt = folder / f"{case.key}.tc", folder / f"{case.key}.cost.json"
    if not (bundle / FILE_NAME).exists():
        folder.mkdir(parents=True, exist_ok=True)
        receipt.write_text(json.dumps(asdict(optimize(case, bundle, budget))))
    is_its_receipt = receipt.exists() and receipt.stat().st_mtime >= (bundle / FILE_NAME).stat().st_mtime
    return bundle, Cost(**json.loads(receipt.read_text())) if is_its_receipt else None


def optimize(case: Case, bundle: Path, budget: float) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        np.savez(feed := Path(scratch, "feed.npz"), allow_pickle=False, **case.feed())
        command = [sys.executable, "-m", "tc_onnx", "optimize", str(case.path()), "-o", str(bundle)]
        command += ["--target", "cpu", "--budget", str(budget), "--cache-dir", scratch, "--load-inputs", str(feed)]
        for name, shape in case.shapes.items():
            command += ["--input-shapes", f"{name}:{list(shape)}"]
        started, peak = time.monotonic(), 0
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            while process.poll() is None:
                peak = max(peak, _resident_kilobytes(process.pid))
                time.sleep(0.1)
        if process.returncode:
            log.seek(0)
            raise RunError(f"optimising ended with status {process.returncode}:\n{log.read()[-2000:]}")
        return Cost(budget, time.monotonic() - started, peak / 1024)


def search_gain(bundle: Path) -> float | None:
    """The time of all kernel calls with the cost model's first choices, over that with the winners."""
    first = best = 0.0
    for kernel in Manifest.read(bundle).kernels:
        record = json.loads((bundle / "kernels" / f"{kernel['name']}.json").read_text())
        if record["seconds"]:
            best += len(kernel["calls"]) * record["seconds"]
            first += len(kernel["calls"]) * (record["first_choice_seconds"] or record["seconds"])
    return first / best if best else None


def _resident_kilobytes(process: int) -> int:
    total = 0
    with suppress(OSError):
        total += int(Path(f"/proc/{process}/statm").read_text().split()[1]) * 4
        for children in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(_resident_kilobytes, map(int, children.read_text().split())))
    return total
