"""Timing two sessions against each other on a noisy machine."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median, quantiles

from tc_onnx.graph.sessions import Feed, Session

_LEAST_ROUNDS = 9
_ENOUGH_RUNS, _ENOUGH_SECONDS, _PATIENCE = 400, 3.0, 3
_BURST_SECONDS = 0.006
_MOST_RUNS = 50  # in one burst
_MARGIN = 1.01
_REST_STEP, _LONGEST_REST = 0.002, 0.5


@dataclass(frozen=True)
class Spread:
    """Quartiles."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(*quantiles(values, method="inclusive"))


@dataclass(frozen=True)
class Race:
    before: Spread  # seconds
    after: Spread
    speedup: Spread  # of the ratio within each round
    rounds: int
    is_faster: bool  # whether `after` wins by more than noise explains


def race(before: Session, after: Session, feed: Feed, *, rounds: int | None = None) -> Race:
    """Alternates short bursts of the two. Unless told how many rounds, it goes on longer while a win is in doubt."""
    sessions, started = (before, after), time.monotonic()
    slowest = max(burst(session, feed, 1) for session in sessions)
    runs, enough = min(_MOST_RUNS, math.ceil(_BURST_SECONDS / slowest)), min(_ENOUGH_SECONDS, _ENOUGH_RUNS * slowest)
    times: tuple[list[float], list[float]] = ([], [])
    for done in count(1):
        for side in (done % 2, 1 - done % 2):
            times[side].append(burst(sessions[side], feed, runs))
        if done == rounds:
            break
        if rounds is None and done >= _LEAST_ROUNDS:
            so_far = _summary(*times)
            is_in_doubt = so_far.speedup.median > _MARGIN and not so_far.is_faster
            if time.monotonic() - started > enough * (_PATIENCE if is_in_doubt else 1):
                break
    return _summary(*times)


def _summary(before: Sequence[float], after: Sequence[float]) -> Race:
    ratios = sorted(old / new for old, new in zip(before, after, strict=True))
    # The sign test's lower bound on the median, at about 97%.
    surely = ratios[max(0, int(len(ratios) / 2 - math.sqrt(len(ratios))))]
    return Race(Spread.of(before), Spread.of(after), Spread.of(ratios), len(ratios), surely > _MARGIN)


def burst(session: Session, feed: Feed, runs: int) -> float:
    """The median time of a few runs, after one that refills the caches and wakes the threads."""
    _rest()
    session.run(None, feed)
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - started)
    return median(times)


def _rest() -> None:
    """Waits until the other session's threads stop spinning, since they would take cores from this one."""
    deadline = time.monotonic() + _LONGEST_REST
    while time.monotonic() < deadline and _running_threads() != 1:
        time.sleep(_REST_STEP)


def _running_threads() -> int:
    """Of this process, with the caller; 0 where the system does not tell."""
    running = 0
    for status in Path("/proc/self/task").glob("*/stat"):
        with suppress(OSError):
            running += status.read_bytes().rpartition(b") ")[2].startswith(b"R")
    return running
