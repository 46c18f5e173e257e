"""For thousands of tiny models in a row, whose time would go to starting workers and to racing."""

from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import cache, partial
from unittest.mock import patch

from tc_onnx import deployment, pipeline, selection
from tc_onnx.tune.workers import LocalWorkers


@contextmanager
def in_series(folder):
    """Runs of `optimize` share their worker and their folder of objects, and each race has two rounds."""
    with ExitStack() as stack:

        @cache
        def lasting_workers(backend, count):
            workers = stack.enter_context(closing(LocalWorkers(backend, 1)))
            stack.enter_context(patch.object(workers, "close"))
            return workers

        stack.enter_context(patch.object(deployment, "LocalWorkers", lasting_workers))
        stack.enter_context(patch.object(pipeline, "scratch_folder", lambda parent: nullcontext(folder)))
        stack.enter_context(patch.object(selection, "race", partial(selection.race, rounds=2)))
        yield
