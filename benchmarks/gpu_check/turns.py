"""How a wave's processes share the GPU. The locks are on files, so a process that dies lets go of them."""

import faulthandler
import fcntl
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_GRACE = 5  # seconds


class Turns:
    def __init__(self, folder: Path) -> None:
        """From now on this process counts as busy."""
        self._busy, self._turn = (folder / "busy").open("a"), (folder / "turn").open("a")
        fcntl.flock(self._busy, fcntl.LOCK_SH)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """For choosing among kernels by their times. Others may compile and check meanwhile, but not choose."""
        fcntl.flock(self._turn, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    def wait_for_quiet(self) -> None:
        """Returns once all others wait here too or have ended. They go on waiting until this process ends."""
        fcntl.flock(self._busy, fcntl.LOCK_UN)
        fcntl.flock(self._busy, fcntl.LOCK_EX)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Ends a process that keeps the others waiting: tidily if Python gets to run, and otherwise by force."""
    seconds = max(seconds, 1)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("it ran out of time"))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + _GRACE, exit=True)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
