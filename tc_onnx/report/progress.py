"""Progress on stderr. Only a terminal has it drawn."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

_STAGES = 5  # of the search, for each of which a log gets a line


@contextmanager
def progress(*, quiet: bool = False, verbose: bool = False) -> Iterator[Callable[[str, float | None], None]]:
    """A live line on a terminal, and elsewhere a plain line for each step. `verbose` logs all, with the time."""
    if quiet:
        yield lambda *_: None
    elif sys.stderr.isatty() and not verbose:
        # It is drawn only when told to be, so that no thread of ours disturbs a timing.
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as display:
            task = display.add_task("", total=1)
            yield lambda text, done: display.update(task, description=text, completed=done, refresh=True)
    else:
        yield _log(verbose=verbose)


def _log(*, verbose: bool) -> Callable[[str, float | None], None]:
    shown: set[str | int] = set()
    started = time.monotonic()

    def log(text: str, done: float | None) -> None:
        if (step := text if verbose or done is None else int(done * _STAGES)) not in shown:
            shown.add(step)
            print(f"{time.monotonic() - started:6.1f} s  " * verbose + text, file=sys.stderr, flush=True)

    return log
