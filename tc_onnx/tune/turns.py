"""Turns on one host, among all its worker processes, whichever run they serve.

Any number may work at once, or else they time: one for the CPU, or one for each GPU. These are the system's own file
locks, so a process that is killed gives up its turn.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote


@dataclass(frozen=True)
class Turns:
    gpu: str | None = None  # the one that this process times on
    folder: Path = Path("/tmp")  # not TMPDIR, which may differ from worker to worker

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._turn("working", fcntl.LOCK_SH, after="timing"):
            yield

    @contextmanager
    def timing(self) -> Iterator[None]:
        device = self._lock(f"gpu-{quote(self.gpu, safe='')}") if self.gpu else nullcontext()
        with device, self._turn("timing", fcntl.LOCK_SH if self.gpu else fcntl.LOCK_EX, after="working"):
            yield

    def _turn(self, name: str, mode: int, after: str) -> ExitStack:
        """Whoever waits holds the door, so that a stream of newcomers cannot keep it waiting."""
        turn = ExitStack()
        with self._lock("door"), self._lock(after):
            turn.enter_context(self._lock(name, mode))
        return turn

    @contextmanager
    def _lock(self, name: str, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
        path, flags = self.folder / f".tc-onnx-{name}.lock", os.O_RDONLY | os.O_NOFOLLOW
        try:
            descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
            os.fchmod(descriptor, 0o444)  # for other users' workers, whatever the umask
        except FileExistsError:
            descriptor = os.open(path, flags)
        try:
            fcntl.flock(descriptor, mode)
            yield
        finally:
            os.close(descriptor)
