"""A worker process: answers calls on one `Bench` until its parent hangs up."""

import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from tc_onnx.errors import Error
from tc_onnx.tune.bench import Bench


def serve(connection: Connection) -> None:
    with suppress(EOFError, ConnectionError):
        backend, runs_kernels = connection.recv()
        bench = Bench(backend)
        if runs_kernels:
            with suppress(Error, OSError):  # the first check meets the same error, and reports it
                bench.warm_up()
        while True:
            method, arguments = connection.recv()
            try:
                reply = True, method(bench, *arguments), False
            except Exception as error:  # whatever went wrong, it costs only this candidate
                reply = False, str(error) if isinstance(error, Error) else repr(error), bench.is_broken
            connection.send(reply)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
