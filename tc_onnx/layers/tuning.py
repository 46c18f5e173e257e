"""The search for a layer's schedules."""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tc_onnx.errors import RunError, system_failures
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.kernels.workload import Schedule
from tc_onnx.layers.arrays import Device
from tc_onnx.layers.options import Options, options_of
from tc_onnx.layers.planning import Planned
from tc_onnx.layers.settings import Settings
from tc_onnx.layers.signature import Specialisation
from tc_onnx.tune.contest import PLAYOFF_ROUNDS, SEARCH_ROUNDS, Contest, build
from tc_onnx.tune.workers import LocalWorkers


def tune(call: Specialisation, device: Device, start: str, settings: Settings) -> Options:
    """Each kernel's search starts from its schedule in the options `start`, and from the cost model's."""
    with system_failures(), tempfile.TemporaryDirectory(prefix="tc-onnx-") as folder:
        planned = Planned(call, device, Path(folder), available_cores())
        count = min(settings.threads, settings.pop_size, available_cores())
        with closing(LocalWorkers(planned.backend, count)) as workers:
            winners = {
                planned.workloads[workload]: _search(Contest(workload, planned.backend, workers, 0), schedule, settings)
                for workload, schedule in planned.schedules(start)
            }
    return options_of(winners)


def _search(contest: Contest, start: Schedule, settings: Settings) -> Schedule:
    contest.search.breeding = replace(
        contest.search.breeding,
        offspring=settings.pop_size,
        elites=max(1, settings.number_elites),  # times are taken relative to the best so far
        crossover_rate=settings.crossover_rate / 100,
        mutation_rate=settings.mutation_rate / 100,
    )
    starts = list(dict.fromkeys([contest.search.first_choice, contest.nearest(start)]))
    contest.admit(starts, build(contest.workers, [(contest, genome) for genome in starts]), SEARCH_ROUNDS)
    for _ in range(settings.generations):
        if not contest.is_over:
            contest.generation(SEARCH_ROUNDS)
    if not contest.times:
        raise RunError(f"no schedule could be tuned: {contest.failures[0].reason}")
    contest.warn_of_losses()
    contest.playoff(PLAYOFF_ROUNDS)
    return contest.winner.schedule
