"""Runs jobs in processes of their own, and shares the time among them."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.gpu_check.jobs import Job

Result = dict[str, Any]

_TUNING_SHARE = 0.2  # of a wave's time; references, torch.compile and the tuner's playoffs take the rest
_OVERRUN = 1.5  # times its share, which a wave may take from the less informative ones after it
_TIMING_SHARE = 0.15  # of a wave's limit, which is kept for timing whatever was built by then
_SHORTEST_WAVE = 30  # seconds; in less, hardly a case would finish
_LAST_LINES = 20


@dataclass(frozen=True)
class Order:
    """What a job's process is told."""

    job: Job
    folder: Path  # its own, beside those of the other jobs
    budget: float
    rounds: int
    ready_by: float  # on the monotonic clock, which all processes share

    @property
    def result(self) -> Path:
        return self.folder / "result.json"


def run_waves(
    jobs: Sequence[Job], width: int, scratch: Path, deadline: float, budget: float | None, rounds: int
) -> Iterator[tuple[Job, Result]]:
    """Gives each result as it comes. Jobs that the deadline leaves no time for give none."""
    for first in range(0, len(jobs), width):
        now = time.monotonic()
        if deadline - now < _SHORTEST_WAVE:
            return
        share = (deadline - now) / math.ceil((len(jobs) - first) / width)
        limit = min(deadline - now, max(_SHORTEST_WAVE, _OVERRUN * share))
        tuning, ready_by = _TUNING_SHARE * share if budget is None else budget, now + (1 - _TIMING_SHARE) * limit
        with ThreadPoolExecutor(width) as threads:
            running = {
                threads.submit(_run, Order(job, scratch / str(number), tuning, rounds, ready_by), limit): job
                for number, job in enumerate(jobs[first : first + width], first)
            }
            yield from ((running[done], done.result()) for done in as_completed(running))


def _run(order: Order, limit: float) -> Result:
    """A process that dies leaves what it had found so far."""
    order.folder.mkdir()
    order.result.write_text("{}")
    log = order.folder / "log"
    # Each job has about one core, and one that is killed cannot remove its own temporary files.
    environment = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
    environment = os.environ | environment | {"TMPDIR": str(order.folder)}
    command = [sys.executable, "-m", "benchmarks.gpu_check.measurement"]
    with log.open("wb") as file:
        try:
            code = subprocess.run(
                command, input=pickle.dumps(order), stdout=file, stderr=file, env=environment, timeout=limit
            ).returncode
            ending = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        except subprocess.TimeoutExpired:
            ending = "it ran out of time"
    result: Result = json.loads(order.result.read_text())
    if "status" in result:
        return result
    lines = log.read_text(errors="replace").splitlines()
    return {"status": "failed", "reason": ending, "log": lines[-_LAST_LINES:], **result}
