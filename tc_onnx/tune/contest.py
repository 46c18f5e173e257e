"""The search for one kernel's schedule: candidates are built, checked and raced against the best so far."""

import math
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from statistics import median
from typing import TypeVar

from tc_onnx.kernels.workload import Schedule, Variants, Workload, nearest
from tc_onnx.tune.backend import Backend, Kernel
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.search import Genome
from tc_onnx.tune.workers import Failure, Workers

T = TypeVar("T")

SEARCH_ROUNDS, PLAYOFF_ROUNDS = 11, 41  # of a race

_BUILD_SECONDS = 120
_TEAMS_SECONDS = 600
_LEAST_RUN_SECONDS = 10
_HOPELESS = 100  # times the estimate, after which a candidate counts as hung
_FINALISTS = 4
_LEAST_HEAT = 4  # runners beside the first
_GAIN, _CLEAR_GAIN = 1.005, 1.01


class Contest:
    patience = 8  # generations without a gain

    def __init__(self, workload: Workload, backend: Backend, workers: Workers, weight_bytes: int) -> None:
        self.workload, self.workers, self.weight_bytes = workload, workers, weight_bytes
        self.backend, self.schedules, self.search = backend, backend.schedules(workload), backend.search(workload)
        self.kernels: dict[Genome, Kernel] = {}  # those that passed their check
        self.times: dict[Genome, float] = {}
        self.failures: list[Failure] = []
        self.is_over = False
        self._idle_generations = 0

    @property
    def ranking(self) -> list[Genome]:
        return sorted(self.times, key=self.times.__getitem__)

    def nearest(self, schedule: Schedule) -> Genome:
        return tuple(nearest(self.schedules.space, schedule).values())

    @property
    def winner(self) -> Kernel:
        return self.kernels[self.ranking[0]]

    def beats(self, rival: Kernel, rounds: int) -> bool:
        """Whether the winner is clearly faster here than a kernel that was tuned for other sizes."""
        [results] = self._time([[rival, self.winner]], rounds)
        if isinstance(results, Failure):
            return False
        theirs, ours = (sorted(times)[rounds // 4] for times in results)  # a busy machine blurs the slower rounds
        return theirs > _CLEAR_GAIN * ours

    def check(self, kernel: Kernel) -> Failure | None:
        """Holds any kernel of this comprehension against the reference, at this contest's sizes."""
        [failure] = self._check([kernel])
        return failure

    def generation(self, rounds: int) -> None:
        broods = range(0 if self._unprepared else self.workers.broods)
        children = [child for _ in broods for child in self.search.offspring(self.times, self._is_new)]
        before = min(self.times.values(), default=float("inf"))
        self.admit(children, build(self.workers, [(self, child) for child in children]), rounds)
        gained = min(self.times.values(), default=before) * _GAIN < before
        self._idle_generations = 0 if gained else self._idle_generations + 1
        self.is_over = not children or self._idle_generations >= self.patience

    def admit(self, genomes: Sequence[Genome], built: Sequence[Kernel | Failure], rounds: int) -> None:
        """Checks each new kernel on its own, and races those that are right against the elites."""
        passed, checks = [], iter(self._check([kernel for kernel in built if not isinstance(kernel, Failure)]))
        for genome, kernel in zip(genomes, built, strict=True):
            if isinstance(kernel, Failure):
                self.failures.append(kernel)
            elif failure := next(checks):
                self.failures.append(failure)
            else:
                self.kernels[genome] = kernel
                passed.append(genome)
        if passed:
            self._race([*self.ranking[: self.search.breeding.elites], *passed], rounds)

    def playoff(self, rounds: int) -> None:
        """Times the best few afresh, beside the cost model's choice: the least of many noisy times is too low."""
        finalists = [
            g for g in dict.fromkeys([*self.ranking[:_FINALISTS], self.search.first_choice]) if g in self.times
        ]
        earlier, self.times = self.times, {}
        self._race(finalists, rounds)
        self.times = self.times or earlier

    def warn_of_losses(self) -> None:
        if self.failures:
            lost = f"{len(self.failures)} candidates for {self.workload.name} were lost"
            warnings.warn(f"{lost}; the first: {self.failures[0].reason}", stacklevel=1)

    def _race(self, genomes: Sequence[Genome], rounds: int) -> None:
        """With several like machines, each has a heat of its own. The first runner is in all of them."""
        first, *others = genomes
        count = max(1, min(self.workers.timer.width, len(others) // _LEAST_HEAT))
        heats = [[first, *others[number::count]] for number in range(count)]
        results = self._time([[self.kernels[genome] for genome in heat] for heat in heats], rounds)
        for heat, result in zip(heats, results, strict=True):
            self._score(heat, result, rounds)

    def _score(self, genomes: Sequence[Genome], results: list[list[float]] | Failure, rounds: int) -> None:
        """Times are taken relative to the first runner's in the same round, which cancels the machine's drift."""
        if not isinstance(results, Failure):
            scale = self.times.get(genomes[0]) or median(results[0])
            for genome, times in zip(genomes, results, strict=True):
                self.times[genome] = scale * median(own / first for own, first in zip(times, results[0], strict=True))
        elif len(genomes) == 1:
            self.failures.append(results)
            self.times.pop(genomes[0], None)
        else:
            for genome in genomes:  # alone, only the culprit is lost
                self._race([genome], rounds)

    def _check(self, kernels: Sequence[Kernel]) -> list[Failure | None]:
        return self._run(Bench.check, [(kernel, self.workload) for kernel in kernels], self._estimate(kernels))

    def _time(self, heats: Sequence[Sequence[Kernel]], rounds: int) -> list[list[list[float]] | Failure]:
        calls = [(kernels, rounds, self.weight_bytes) for kernels in heats]
        return self._run(Bench.race, calls, (rounds + 2) * max(len(heat) * self._estimate(heat) for heat in heats))

    def _estimate(self, kernels: Sequence[Kernel]) -> float:
        """The seconds of one call of the most promising."""
        return min((self.search.estimate(self.nearest(kernel.schedule)) for kernel in kernels), default=0.0)

    def _run(self, method: Callable[..., T], calls: Sequence[tuple[object, ...]], seconds: float) -> list[T | Failure]:
        if self._unprepared:
            return [self._unprepared] * len(calls)
        return self.workers.timer.map(method, calls, _LEAST_RUN_SECONDS + _HOPELESS * seconds)

    @cached_property
    def _unprepared(self) -> Failure | None:
        """With nothing to check against, no candidate can pass."""
        return self.workers.timer.call(Bench.prepare, self.workload, timeout=_BUILD_SECONDS)

    @cached_property
    def _tilings(self) -> set[Hashable]:
        return {self.schedules.tiling(self.search.schedule(self.search.first_choice))}

    def _is_new(self, genome: Genome) -> bool:
        """Different schedules can round to the same loops."""
        known = len(self._tilings)
        self._tilings.add(self.schedules.tiling(self.search.schedule(genome)))
        return len(self._tilings) > known


class Estimation(Contest):
    """For hardware that is not here. Candidates are built, and ranked by what their machine code needs, but not run."""

    patience = 1
    _unprepared = None

    def admit(self, genomes: Sequence[Genome], built: Sequence[Kernel | Failure], rounds: int) -> None:
        assert self.backend.estimator
        for genome, kernel in zip(genomes, built, strict=True):
            if isinstance(kernel, Failure):
                self.failures.append(kernel)
            else:
                self.kernels[genome], self.times[genome] = kernel, self.backend.estimator(kernel)

    def playoff(self, rounds: int) -> None:
        """An estimate has no noise to average out."""


def team_seconds(workers: Workers, teams: Sequence[Sequence[Contest]], rounds: int) -> list[float]:
    """The seconds that each team's winners take together, all in one race. A team that lacks one never finishes."""
    runners = [contest for team in teams for contest in team if contest.times]
    kernels, weight_bytes = [contest.winner for contest in runners], teams[0][0].weight_bytes
    results = workers.timer.call(Bench.race, kernels, rounds, weight_bytes, timeout=_TEAMS_SECONDS) if kernels else []
    seconds = {} if isinstance(results, Failure) else dict(zip(runners, map(median, results), strict=True))
    return [sum(seconds.get(contest, math.inf) for contest in team) for team in teams]


def combine(workers: Workers, calls: Sequence[tuple[Workload, Schedule, Variants]]) -> list[Kernel | Failure]:
    return workers.map(Bench.combine, calls, _BUILD_SECONDS)


def build(workers: Workers, entries: Sequence[tuple[Contest, Genome]]) -> list[Kernel | Failure]:
    calls = [(contest.workload, contest.search.schedule(genome)) for contest, genome in entries]
    return workers.map(Bench.build, calls, _BUILD_SECONDS)
