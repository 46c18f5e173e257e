"""How many more candidates MiniLM's search tries with two Dask workers of one core each than with one.

These are real searches, so the time to breed, check and race the candidates counts too.
"""

import argparse
import os
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from statistics import median
from threading import Semaphore

import tc_onnx
from models.minilm import fetch
from tests.support.cluster import DaskCluster

_DIMS = {"batch_size": 1, "sequence_length": 128}


class _Enough(Exception):
    pass


def candidates_a_minute(model: Path, cores: list[int], generations: int, ours: Semaphore, theirs: Semaphore) -> float:
    """After each generation the other side has one, so that both meet the same drift of the machine."""
    counts: list[int] = []
    marks: list[float] = []  # where each generation ends, and the next one starts

    def watch(step: str, _: float | None) -> None:
        if tried := re.search("([0-9]+) candidates", step):
            counts.append(int(tried[1]))
            marks.append(time.monotonic())
            theirs.release()
            ours.acquire()
            if len(counts) > generations:
                raise _Enough
            marks.append(time.monotonic())

    ours.acquire()
    try:
        with tempfile.TemporaryDirectory() as folder, closing(DaskCluster(folder)) as cluster, suppress(_Enough):
            for core in cores:
                cluster.start_worker(f"worker{core}", core=core)
            cluster.wait_for_workers()
            bundle = Path(folder, "out.tc")
            tc_onnx.optimize(model, bundle, dims=_DIMS, scheduler=cluster.address, cache_dir=folder, progress=watch)
    finally:
        theirs.release(generations + 2)  # so that the other never waits for a side that has ended
    seconds = sum(end - start for start, end in zip(marks[1::2], marks[2::2], strict=False))
    return 60 * (counts[-1] - counts[0]) / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--generations", type=int, default=10)
    arguments = parser.parse_args()
    model, cores, ratios = fetch(), sorted(os.sched_getaffinity(0)), []
    for _ in range(arguments.rounds):
        first, second = Semaphore(1), Semaphore(0)
        with ThreadPoolExecutor(2) as sides:
            one = sides.submit(candidates_a_minute, model, cores[:1], arguments.generations, first, second)
            two = sides.submit(candidates_a_minute, model, cores[:2], arguments.generations, second, first)
        print(f"candidates a minute: {one.result():.0f} with one worker, {two.result():.0f} with two", flush=True)
        ratios.append(two.result() / one.result())
    print(f"median ratio: {median(ratios):.2f}x")


if __name__ == "__main__":
    main()
