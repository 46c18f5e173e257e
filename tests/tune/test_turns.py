"""Turns on a host. A lock belongs to an open file, so threads exclude each other as processes do."""

from concurrent.futures import ThreadPoolExecutor, wait
from itertools import permutations

import pytest

from tc_onnx.tune.turns import Turns


def turn(folder, activity):
    if activity == "work":
        return Turns(None, folder).working()
    return Turns(None if activity == "cpu" else activity, folder).timing()


def take(folder, activity, log):
    with turn(folder, activity):
        log.append(activity)


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ("work", "work", True),
        ("0", "MIG-GPU-1/2/0", True),
        ("0", "0", False),
        ("cpu", "cpu", False),
        *((one, other, False) for one, other in permutations(("work", "cpu", "0"), 2)),
    ],
)
def test_what_may_run_at_once(tmp_path, first, second, overlap):
    log = []
    with ThreadPoolExecutor() as pool, turn(tmp_path, first):
        wait([pool.submit(take, tmp_path, second, log)], 60 if overlap else 0.1)
        assert bool(log) == overlap
    assert log == [second]


def test_newcomers_do_not_keep_a_timing_waiting(tmp_path):
    log = []
    with ThreadPoolExecutor() as pool, turn(tmp_path, "work"):
        for activity in ("cpu", "work"):
            wait([pool.submit(take, tmp_path, activity, log)], 0.3)
    assert log == ["cpu", "work"]
