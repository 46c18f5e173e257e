"""Tunes all of a model's kernels within one budget."""

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tc_onnx.kernels.workload import Workload
from tc_onnx.tune.backend import Backend, Kernel
from tc_onnx.tune.contest import Contest, Estimation, build
from tc_onnx.tune.records import Cache, Key, Record
from tc_onnx.tune.search import Genome
from tc_onnx.tune.workers import Failure, Workers

_FIRST_ROUNDS, _SEARCH_ROUNDS, _PLAYOFF_ROUNDS = 3, 11, 41

Progress = Callable[[str, float | None], None]  # what is happening, and the fraction done if that is known


@dataclass(frozen=True)
class Tuned:
    kernel: Kernel
    record: Record


class Tuner:
    def __init__(self, backend: Backend, workers: Workers, cache: Cache, budget: float, progress: Progress) -> None:
        self.backend, self.workers, self.cache, self.progress = backend, workers, cache, progress
        self.budget = budget
        self._spent = 0.0
        self._results: dict[Workload, Tuned | Failure] = {}

    def tune(self, uses: Mapping[Workload, int]) -> dict[Workload, Tuned | Failure]:
        """The best kernel for each workload, given how often the model runs it. None is tuned twice."""
        weight_bytes = sum(count * self.backend.weight_bytes(workload) for workload, count in uses.items())
        kind = Estimation if self.backend.estimator else Contest
        contests = [kind(w, self.backend, self.workers, weight_bytes) for w in uses if w not in self._results]
        records = {contest: self.cache.get(Key.of(contest.workload, self.backend)) for contest in contests}
        settled = self._start(records)
        searched = self._search([c for c in contests if c.times and c not in settled], uses)
        for contest in contests:
            if contest in searched:
                self.progress("Choosing among the finalists", None)
                contest.playoff(_PLAYOFF_ROUNDS)
            self._results[contest.workload] = self._conclude(contest, settled.get(contest), contest in searched)
        return {workload: self._results[workload] for workload in uses}

    def _start(self, records: Mapping[Contest, Record | None]) -> dict[Contest, Record]:
        """Gives each contest a checked kernel. Returns the records that need no further search."""
        if records:
            self.progress(f"Compiling {len(records)} kernel{'s' * (len(records) > 1)}", None)
        starts: dict[Contest, list[Genome]] = {}
        settled = {}
        for contest, record in records.items():
            starts[contest] = [contest.search.first_choice]
            if record and (known := contest.genome(record.schedule)):
                starts[contest] = list(dict.fromkeys([known, *starts[contest]]))
                if record.budget >= self.budget:
                    starts[contest], settled[contest] = [known], record
        built = iter(build(self.workers, [(c, genome) for c, genomes in starts.items() for genome in genomes]))
        for contest, genomes in starts.items():
            contest.admit(genomes, [next(built) for _ in genomes], _FIRST_ROUNDS)
            if not contest.times and contest in settled:
                del settled[contest]
                first = contest.search.first_choice
                contest.admit([first], build(self.workers, [(contest, first)]), _FIRST_ROUNDS)
            if not contest.times:
                contest.generation(_FIRST_ROUNDS)
        return settled

    def _search(self, contests: list[Contest], uses: Mapping[Workload, int]) -> set[Contest]:
        """Runs generations, always of the kernel that has had the least of its share of the model's time."""
        shares = {contest: min(contest.times.values()) * uses[contest.workload] for contest in contests}
        spent = dict.fromkeys(contests, 0.0)
        while self._spent < self.budget and (running := [c for c in contests if not c.is_over]):
            contest = min(running, key=lambda c: (spent[c] / shares[c], -shares[c]))
            tried = sum(len(c.kernels) for c in contests)
            self.progress(f"Tuning {contest.workload.name}, {tried} candidates so far", self._spent / self.budget)
            started = time.monotonic()
            contest.generation(_SEARCH_ROUNDS)
            elapsed = time.monotonic() - started
            spent[contest] += elapsed
            self._spent += elapsed
        return {contest for contest in contests if spent[contest]}

    def _conclude(self, contest: Contest, settled: Record | None, was_searched: bool) -> Tuned | Failure:
        if not contest.times:
            return contest.failures[0]
        if failures := contest.failures:
            lost = f"{len(failures)} candidates for {contest.workload.name} were lost"
            warnings.warn(f"{lost}; the first: {failures[0].reason}", stacklevel=1)
        best, is_estimate = contest.ranking[0], isinstance(contest, Estimation)
        record = settled or Record(
            Key.of(contest.workload, self.backend),
            contest.search.schedule(best),
            contest.times[best],
            None if is_estimate else contest.times.get(contest.search.first_choice),
            len(contest.kernels) + len(contest.failures),
            self.budget,
            is_estimate,
        )
        if was_searched:
            self.cache.put(record)
        return Tuned(contest.kernels[best], record)
