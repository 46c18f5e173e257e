"""How many more candidates MiniLM's search tries with two Dask workers of one core each than with one."""

import argparse
import os
import re
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import tc_onnx
from models.minilm import fetch
from tests.support.cluster import DaskCluster


class _Enough(Exception):
    pass


def candidates_a_minute(model: Path, cores: list[int], seconds: float) -> float:
    """In a real search, so that the time to breed, check and race them counts too."""
    counts: list[tuple[float, int]] = []

    def watch(step: str, _: float | None) -> None:
        if tried := re.search("([0-9]+) candidates", step):
            counts.append((time.monotonic(), int(tried[1])))
            if counts[-1][0] > counts[0][0] + seconds:
                raise _Enough

    with tempfile.TemporaryDirectory() as folder, closing(DaskCluster(folder)) as cluster:
        for core in cores:
            cluster.start_worker(f"worker{core}", core=core)
        cluster.wait_for_workers()
        dims = {"batch_size": 1, "sequence_length": 128}
        with suppress(_Enough):
            tc_onnx.optimize(
                model, Path(folder, "out.tc"), dims=dims, scheduler=cluster.address, cache_dir=folder, progress=watch
            )
    (start, first), (end, last) = counts[0], counts[-1]
    return 60 * (last - first) / (end - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=30, help="of each search")
    arguments = parser.parse_args()
    model, cores, ratios = fetch(), sorted(os.sched_getaffinity(0)), []
    for _ in range(arguments.rounds):
        one, two = (candidates_a_minute(model, cores[:count], arguments.seconds) for count in (1, 2))
        print(f"candidates a minute: {one:.0f} with one worker, {two:.0f} with two", flush=True)
        ratios.append(two / one)
    print(f"median ratio: {median(ratios):.2f}x")


if __name__ == "__main__":
    main()
