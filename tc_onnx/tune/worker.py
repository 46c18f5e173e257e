"""A worker process: answers calls on one `Bench` until its parent hangs up."""

import os
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from threading import Thread

from tc_onnx.errors import Error
from tc_onnx.tune.bench import Bench

_TURN_SECONDS = 3600


def serve(connection: Connection) -> None:
    Thread(target=_end_with_parent, args=[connection], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        backend, runs_kernels, turns = connection.recv()
        bench = Bench(backend, partial(_off_the_clock, connection))
        if runs_kernels:
            with suppress(Error, OSError):  # the first check meets the same error, and reports it
                bench.warm_up()
        while True:
            method, arguments = connection.recv()
            with ExitStack() as turn:
                if turns:
                    with bench.off_the_clock(_TURN_SECONDS):
                        turn.enter_context(turns.timing() if method is Bench.race else turns.working())
                try:
                    reply = True, method(bench, *arguments), False
                except Exception as error:  # whatever went wrong, it costs only this candidate
                    reply = False, str(error) if isinstance(error, Error) else repr(error), bench.is_broken
            connection.send(reply)


@contextmanager
def _off_the_clock(connection: Connection, seconds: int) -> Iterator[None]:
    """Asks the parent to wait so long instead, and afterwards to start the call's own time afresh."""
    connection.send(seconds)
    yield
    connection.send(0)


def _end_with_parent(connection: Connection) -> None:
    """A candidate that hangs would otherwise outlive a parent that is killed."""
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)
    hang_up.poll()
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
