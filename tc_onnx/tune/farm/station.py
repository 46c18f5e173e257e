"""What runs in a Dask worker. It hands each job to a child process, which a candidate may crash at no other cost."""

import asyncio
import pickle
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from distributed import get_worker

from tc_onnx.errors import RunError
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.turns import Turns
from tc_onnx.tune.workers import Worker

_IDLE_SECONDS = 60  # after which a child is ended, since a client that is killed cannot say that it has left


@dataclass(frozen=True)
class Job:
    """It has all that a worker needs, so any worker can take it at any time."""

    client: str
    seat: int  # which of the worker's children, each of which has one job at a time
    backend: Backend
    gpu: str | None
    method: Callable[..., Any]
    calls: Sequence[tuple[Any, ...]]
    timeout: float


class _Child:
    def __init__(self, job: Job) -> None:
        # Dask clears its own directory of what a killed worker leaves there.
        home = get_worker().local_directory
        self._folder = tempfile.TemporaryDirectory(prefix="tc-onnx-", dir=home, ignore_cleanup_errors=True)
        self.worker = Worker(replace(job.backend, folder=Path(self._folder.name)), turns=Turns(job.gpu))
        self.in_use = threading.Lock()
        self.last_used = time.monotonic()

    @property
    def is_forgotten(self) -> bool:
        return not self.in_use.locked() and time.monotonic() > self.last_used + _IDLE_SECONDS

    def close(self) -> None:
        self.worker.close()
        self._folder.cleanup()


_children: dict[tuple[str, int], _Child] = {}
_departed: deque[str] = deque(maxlen=1000)  # a job may arrive after its client has left
_lock = threading.Lock()


def work(pickled: bytes) -> bytes:
    """Bytes go both ways, so that Dask does not look into them."""
    job: Job = pickle.loads(pickled)
    with _lock:
        if job.client in _departed:
            raise RunError("its client has left")
        if (key := (job.client, job.seat)) not in _children:
            _children[key] = _Child(job)
            threading.Thread(target=_end_when_forgotten, args=[key], daemon=True).start()
        child = _children[key]
        child.last_used = time.monotonic()
    with child.in_use:
        try:
            return pickle.dumps(child.worker.map(job.method, job.calls, job.timeout))
        finally:
            child.last_used = time.monotonic()


async def leave(client: str) -> None:
    """Ends all that runs for a client, and clears its files away."""
    await asyncio.to_thread(_end_all, client)


def _end_all(client: str) -> None:
    with _lock:
        _departed.append(client)
        for key in [key for key in _children if key[0] == client]:
            _children.pop(key).close()


def _end_when_forgotten(key: tuple[str, int]) -> None:
    while True:
        time.sleep(_IDLE_SECONDS / 10)
        with _lock:
            if key in _children and _children[key].is_forgotten:
                _children.pop(key).close()
            if key not in _children:
                return
