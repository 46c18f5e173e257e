"""The search for several kernels within one budget. It saves after each generation, so little is lost to a kill."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tc_onnx.kernels.workload import Variants, Workload
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.backend import Backend, Kernel
from tc_onnx.tune.contest import PLAYOFF_ROUNDS, SEARCH_ROUNDS, Contest, build
from tc_onnx.tune.entrant import Entrant
from tc_onnx.tune.rebuilding import rebuild
from tc_onnx.tune.records import Record
from tc_onnx.tune.search import Genome
from tc_onnx.tune.workers import Failure, Workers

_FIRST_ROUNDS = 3
_FIRST_SHARE = 0.5  # of the budget, for the typical sizes if there are others; their search starts from its winners

Progress = Callable[[str, float | None], None]  # what is happening, and the fraction done if that is known


@dataclass(frozen=True)
class Tuned:
    kernel: Kernel
    record: Record


class Campaign:
    def __init__(self, backend: Backend, workers: Workers, archive: Archive, progress: Progress) -> None:
        self.backend, self.workers, self.archive, self.progress = backend, workers, archive, progress
        self.budget, self.spent = archive.budget, 0.0

    def run(self, entrants: Sequence[Entrant]) -> dict[Workload, Tuned | Failure]:
        self._start(entrants)
        running = [entrant for entrant in entrants if entrant.contest.times]
        shares = {entrant: min(entrant.contest.times.values()) * entrant.uses for entrant in running}
        has_variants = any(self.backend.variants(e.contest.workload, e.contest.winner.schedule) for e in running)
        limit = self.spent + (_FIRST_SHARE if has_variants else 1) * (self.budget - self.spent)
        self.spent += sum(entrant.spent for entrant in running)  # an interrupted run's share of this same budget
        self._search({entrant.contest: entrant for entrant in running}, shares, limit)
        self._play_off([entrant.contest for entrant in running if entrant.is_searched or len(entrant.starts) > 1])
        found = self._tune_variants([entrant for entrant in running if entrant.contest.times], shares)
        results = self._conclude({entrant: entrant.record(self.budget, found[entrant]) for entrant in found})
        return {e.contest.workload: results.get(e) or e.contest.failures[0] for e in entrants}

    def enter(self, starts: Mapping[Contest, list[Genome]]) -> None:
        built = iter(build(self.workers, [(c, genome) for c, genomes in starts.items() for genome in genomes]))
        for contest, genomes in starts.items():
            contest.admit(genomes, [next(built) for _ in genomes], _FIRST_ROUNDS)

    def _start(self, entrants: Sequence[Entrant]) -> None:
        """Gives each a checked kernel."""
        self.enter({entrant.contest: entrant.starts for entrant in entrants})
        for entrant in entrants:
            if not entrant.contest.times:
                entrant.contest.generation(_FIRST_ROUNDS)
            if self.budget:
                entrant.plot()
                self._save(entrant)

    def _search(self, owners: Mapping[Contest, Entrant], shares: Mapping[Entrant, float], limit: float) -> set[Contest]:
        """Each generation goes to the kernel that has had the least of its share. Returns those that had any."""
        spent = {contest: entrant.spent * (contest is entrant.contest) for contest, entrant in owners.items()}
        searched = set()
        while self.spent < limit and (running := [contest for contest in owners if not contest.is_over]):
            contest = min(running, key=lambda c: (spent[c] / shares[owners[c]], -shares[owners[c]]))
            entrant, tried = owners[contest], sum(len(c.kernels) for c in owners)
            self.progress(f"Tuning {contest.workload.name}, {tried} candidates so far", self.spent / self.budget)
            started = time.monotonic()
            contest.generation(SEARCH_ROUNDS)
            elapsed = time.monotonic() - started
            spent[contest] += elapsed
            self.spent += elapsed
            entrant.spent, entrant.is_searched = entrant.spent + elapsed, True
            entrant.plot()
            self._save(entrant)
            searched.add(contest)
        return searched

    def _save(self, entrant: Entrant) -> None:
        if entrant.contest.times:
            self.archive.save(entrant.so_far())

    def _play_off(self, contests: Sequence[Contest]) -> None:
        for contest in contests:
            self.progress("Choosing among the finalists", None)
            contest.playoff(PLAYOFF_ROUNDS)

    def _tune_variants(self, entrants: Sequence[Entrant], shares: Mapping[Entrant, float]) -> dict[Entrant, Variants]:
        """Searches at each kernel's other sizes, starting from its winner, and keeps the schedules that beat it."""
        for entrant in entrants:
            first = entrant.contest
            workloads = self.backend.variants(first.workload, first.winner.schedule)
            entrant.others = [Contest(each, self.backend, self.workers, first.weight_bytes) for each in workloads]
        owners = {other: entrant for entrant in entrants for other in entrant.others}
        if owners:
            self.progress("Compiling for other sizes", None)
        self.enter({other: entrant.starts_at(other) for other, entrant in owners.items()})
        searched = self._search({other: owners[other] for other in owners if other.times}, shares, self.budget)
        self._play_off([other for other in owners if other in searched])
        found: dict[Entrant, Variants] = {entrant: {} for entrant in entrants}
        for other, entrant in owners.items():
            first = entrant.contest
            first.failures += other.failures * bool(other.kernels)  # or else nothing can be checked at these sizes
            if other.times and other.beats(first.winner, SEARCH_ROUNDS):
                found[entrant][other.workload.typical_sizes] = other.winner.schedule
        return found

    def _conclude(self, records: Mapping[Entrant, Record]) -> dict[Entrant, Tuned]:
        """Builds the kernels that hold several schedules. One that fails has only its first."""
        several = {entrant.contest.workload: record for entrant, record in records.items() if record.variants}
        combined, results = rebuild(several, self.backend, self.workers), {}
        for entrant, record in records.items():
            contest = entrant.contest
            if isinstance(kernel := combined.get(contest.workload, contest.winner), Failure):
                contest.failures.append(kernel)
                results[entrant] = Tuned(contest.winner, replace(record, variants={}))
            else:
                results[entrant] = Tuned(kernel, record)
            contest.warn_of_losses()
            self.archive.keep(results[entrant].record)
        return results
