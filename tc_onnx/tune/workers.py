"""Worker processes, so that a candidate that crashes or hangs loses only itself."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

from tc_onnx.errors import RunError
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.turns import Turns

T = TypeVar("T")

# No candidate is to blame for these, whether Python or a compiler reports them.
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@dataclass(frozen=True)
class Failure:
    reason: str


class Timer(Protocol):
    """What runs candidates. Each method that it is given is one of `Bench`."""

    @property
    def width(self) -> int:
        """How many like CPUs or GPUs it has, which may each run a call at once."""

    def call(self, method: Callable[..., T], *arguments: Any, timeout: float) -> T | Failure: ...

    def map(self, method: Callable[..., T], calls: Sequence[tuple[Any, ...]], timeout: float) -> list[T | Failure]: ...


class Workers(Protocol):
    """What builds candidates: processes here, or a cluster. None builds on a host while `timer` races there."""

    @property
    def timer(self) -> Timer: ...

    @property
    def broods(self) -> int:
        """How many times the usual number of children a generation needs to keep them busy."""

    def map(self, method: Callable[..., T], calls: Sequence[tuple[Any, ...]], timeout: float) -> list[T | Failure]: ...

    def close(self) -> None: ...


class Worker:
    """One process with a `Bench`. After a crash, a hang or a fault on the GPU it is replaced."""

    width = 1

    def __init__(self, backend: Backend, *, runs_kernels: bool = False, turns: Turns | None = None) -> None:
        self.backend, self.runs_kernels, self.turns = backend, runs_kernels, turns
        self._closed = False
        self._start()

    def call(self, method: Callable[..., T], *arguments: Any, timeout: float) -> T | Failure:
        """Calls a method of the worker's `Bench`."""
        try:
            self._connection.send((method, arguments))
            message: int | tuple[bool, Any, bool] = 0
            limit = timeout
            while isinstance(message, int) and self._connection.poll(limit := message or timeout):
                message = self._connection.recv()  # a number is the seconds for a step that is off the clock
            if isinstance(message, tuple):
                succeeded, reply, is_broken = message
                if not succeeded and (causes := [cause for cause in _NO_ROOM if cause in reply]):
                    raise RunError(f"kernels cannot be built in '{self.backend.folder.parent}': {causes[0]}")
                if not is_broken:
                    return reply if succeeded else Failure(reply)
                failure = Failure(reply)
            else:
                failure = Failure(f"it did not finish within {limit:.0f} s")
        except (EOFError, OSError):
            status = self._process.wait()
            failure = Failure(f"it crashed: {signal.strsignal(-status) if status < 0 else f'exit status {status}'}")
        self._stop()
        if not self._closed:
            self._start()
        return failure

    def map(self, method: Callable[..., T], calls: Sequence[tuple[Any, ...]], timeout: float) -> list[T | Failure]:
        return [self.call(method, *arguments, timeout=timeout) for arguments in calls]

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "OPENBLAS_NUM_THREADS": "1",  # a BLAS pool would spin, and take cores from the candidates
            "TMPDIR": str(self.backend.folder),  # a compiler that is killed leaves its files behind
        }
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask sets it, and scratch would get fresh pages in each call
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tc_onnx.tune.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment,
                process_group=0,  # so that its compilers end with it
            )
        self._connection.send((self.backend, self.runs_kernels, self.turns))

    def _stop(self) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class LocalWorkers:
    """All workers build at once. Only `timer` runs candidates, and only while the others rest."""

    broods = 1

    def __init__(self, backend: Backend, count: int) -> None:
        self._workers = [Worker(backend, runs_kernels=number == 0 and not backend.estimator) for number in range(count)]
        self.timer = self._workers[0]
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in reversed(self._workers):
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count)

    def map(self, method: Callable[..., T], calls: Sequence[tuple[Any, ...]], timeout: float) -> list[T | Failure]:
        def call(arguments: tuple[Any, ...]) -> T | Failure:
            worker = self._idle.get()
            try:
                return worker.call(method, *arguments, timeout=timeout)
            finally:
                self._idle.put(worker)

        return list(self._threads.map(call, calls))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()
