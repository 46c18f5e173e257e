"""Tunes all of a model's kernels within one budget."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tc_onnx.kernels.workload import Variants, Workload
from tc_onnx.tune.backend import Backend, Kernel
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.contest import PLAYOFF_ROUNDS, SEARCH_ROUNDS, Contest, Estimation, build, combine, team_seconds
from tc_onnx.tune.records import Cache, Key, Record
from tc_onnx.tune.search import Genome
from tc_onnx.tune.workers import Failure, Workers

_FIRST_ROUNDS = 3
_FIRST_SHARE = 0.5  # of the budget, for the typical sizes if there are others; their search starts from its winners
_RIVALS_SHARE = 0.2  # of the budget, for choosing among identities
_DOUBT = 1.05
_WINNER = "winner"  # the one knob in the record of a race
_RELEASE_SECONDS = 60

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
        self._verdicts: dict[Key, int] = {}
        self._curves: dict[Workload, list[tuple[int, float]]] = {}

    def tune(self, uses: Mapping[Workload, int]) -> dict[Workload, Tuned | Failure]:
        """The best kernel for each workload, given how often the model runs it. None is tuned twice."""
        weight_bytes = sum(count * self.backend.weight_bytes(workload) for workload, count in uses.items())
        kind = Estimation if self.backend.estimator else Contest
        contests = [kind(w, self.backend, self.workers, weight_bytes) for w in uses if w not in self._results]
        records = {contest: self.cache.get(Key.of(contest.workload, self.backend)) for contest in contests}
        settled = self._start(records)
        shares = {c: min(c.times.values()) * uses[c.workload] for c in contests if c.times and c not in settled}
        has_variants = any(self.backend.variants(c.workload, c.winner.schedule) for c in shares)
        searched = self._search(shares, _FIRST_SHARE if has_variants else 1)
        variants = {contest: self._variants(contest) for contest in contests if contest.times}
        found = self._tune_variants({contest: variants[contest] for contest in shares if contest.times}, shares)
        found |= {contest: _stored(record, variants[contest]) for contest, record in settled.items()}
        combined = self._combine({contest: schedules for contest, schedules in found.items() if schedules}, variants)
        for contest in contests:
            result = self._conclude(contest, settled.get(contest), combined.get(contest))
            if contest in searched and isinstance(result, Tuned):
                self.cache.put(result.record)
            self._results[contest.workload] = result
        self.workers.timer.call(Bench.release, timeout=_RELEASE_SECONDS)
        return {workload: self._results[workload] for workload in uses}

    def fastest(self, rivals: Sequence[Sequence[Workload]], weight_bytes: int) -> int:
        """Which of several ways to compute the same is fastest, with the cost model's schedules.

        The first is expected to be, and is taken unless another is clearly faster. The race comes out of the budget.
        """
        if (key := Key.of_race(rivals, self.backend)) not in self._verdicts:
            record = self.cache.get(key) or self._race(key, rivals, weight_bytes)
            self._verdicts[key] = record.schedule.get(_WINNER, 0) % len(rivals) if record else 0
        return self._verdicts[key]

    def _race(self, key: Key, rivals: Sequence[Sequence[Workload]], weight_bytes: int) -> Record | None:
        if self.backend.estimator or self._spent >= _RIVALS_SHARE * self.budget:
            return None
        self.progress("Timing ways to compute the same", None)
        started = time.monotonic()
        contests = {w: Contest(w, self.backend, self.workers, weight_bytes) for rival in rivals for w in rival}
        self._enter({contest: [contest.search.first_choice] for contest in contests.values()})
        seconds = team_seconds(self.workers, [[contests[w] for w in rival] for rival in rivals], SEARCH_ROUNDS)
        self._spent += time.monotonic() - started
        for contest in contests.values():
            contest.warn_of_losses()
        winner = min(range(len(rivals)), key=lambda n: seconds[n] * (_DOUBT if n else 1))
        if not math.isfinite(seconds[winner]):
            return None
        self.cache.put(record := Record(key, {_WINNER: winner}, seconds[winner], None, len(rivals), self.budget))
        return record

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
                if record.budget >= self.budget and record.key == Key.of(contest.workload, self.backend):
                    starts[contest], settled[contest] = [known], record
        self._enter(starts)
        for contest in starts:
            if not contest.times and contest in settled:
                del settled[contest]
                first = contest.search.first_choice
                contest.admit([first], build(self.workers, [(contest, first)]), _FIRST_ROUNDS)
            if not contest.times:
                contest.generation(_FIRST_ROUNDS)
        return settled

    def _enter(self, starts: Mapping[Contest, list[Genome]]) -> None:
        built = iter(build(self.workers, [(c, genome) for c, genomes in starts.items() for genome in genomes]))
        for contest, genomes in starts.items():
            contest.admit(genomes, [next(built) for _ in genomes], _FIRST_ROUNDS)

    def _search(self, shares: Mapping[Contest, float], fraction: float) -> set[Contest]:
        """Spends a fraction of the budget that is left, always on the kernel that has had the least of its share."""
        contests, limit = list(shares), self._spent + fraction * (self.budget - self._spent)
        spent = dict.fromkeys(contests, 0.0)
        while self._spent < limit and (running := [c for c in contests if not c.is_over]):
            contest = min(running, key=lambda c: (spent[c] / shares[c], -shares[c]))
            tried = sum(len(c.kernels) for c in contests)
            self.progress(f"Tuning {contest.workload.name}, {tried} candidates so far", self._spent / self.budget)
            started = time.monotonic()
            curve = self._curves.setdefault(contest.workload, [(len(contest.kernels), min(contest.times.values()))])
            contest.generation(SEARCH_ROUNDS)
            curve.append((len(contest.kernels) + len(contest.failures), min([curve[-1][1], *contest.times.values()])))
            elapsed = time.monotonic() - started
            spent[contest] += elapsed
            self._spent += elapsed
        searched = [contest for contest in contests if spent[contest]]
        for contest in searched:
            self.progress("Choosing among the finalists", None)
            contest.playoff(PLAYOFF_ROUNDS)
        return set(searched)

    def _variants(self, contest: Contest) -> list[Contest]:
        workloads = self.backend.variants(contest.workload, contest.winner.schedule)
        return [Contest(workload, self.backend, self.workers, contest.weight_bytes) for workload in workloads]

    def _tune_variants(
        self, variants: Mapping[Contest, list[Contest]], shares: Mapping[Contest, float]
    ) -> dict[Contest, Variants]:
        """Searches at each kernel's other sizes, starting from its winner, and keeps the schedules that beat it."""
        firsts = {variant: first for first, its_variants in variants.items() for variant in its_variants}
        if firsts:
            self.progress("Compiling for other sizes", None)
        starts = {v: [v.search.first_choice, v.nearest(first.winner.schedule)] for v, first in firsts.items()}
        self._enter({variant: list(dict.fromkeys(genomes)) for variant, genomes in starts.items()})
        self._search({variant: shares[first] for variant, first in firsts.items() if variant.times}, 1)
        found: dict[Contest, Variants] = {first: {} for first in variants}
        for variant, first in firsts.items():
            first.failures += variant.failures * bool(variant.kernels)  # or else nothing can be checked at these sizes
            if variant.times and variant.beats(first.winner, SEARCH_ROUNDS):
                found[first][variant.workload.typical_sizes] = variant.winner.schedule
        return found

    def _combine(
        self, found: Mapping[Contest, Variants], variants: Mapping[Contest, list[Contest]]
    ) -> dict[Contest, tuple[Kernel, Variants]]:
        """Builds the kernels that hold several schedules, and checks each schedule in place."""
        calls = [(contest.workload, contest.winner.schedule, schedules) for contest, schedules in found.items()]
        combined = {}
        for contest, kernel in zip(found, combine(self.workers, calls), strict=True):
            used = [contest, *(v for v in variants[contest] if v.workload.typical_sizes in found[contest])]
            if isinstance(kernel, Failure):
                contest.failures.append(kernel)
            elif failures := [failure for each in used if (failure := each.check(kernel))]:
                contest.failures += failures
            else:
                combined[contest] = kernel, found[contest]
        return combined

    def _conclude(
        self, contest: Contest, settled: Record | None, combined: tuple[Kernel, Variants] | None
    ) -> Tuned | Failure:
        if not contest.times:
            return contest.failures[0]
        contest.warn_of_losses()
        best, is_estimate = contest.ranking[0], isinstance(contest, Estimation)
        record = settled or Record(
            Key.of(contest.workload, self.backend),
            contest.search.schedule(best),
            contest.times[best],
            None if is_estimate else contest.times.get(contest.search.first_choice),
            len(contest.kernels) + len(contest.failures),
            self.budget,
            is_estimate,
            curve=tuple(self._curves.get(contest.workload, ())),
        )
        kernel, variants = combined or (contest.winner, {})
        return Tuned(kernel, replace(record, variants=variants))


def _stored(record: Record, variants: list[Contest]) -> Variants:
    """Those of a record's schedules for other sizes that are still in their spaces."""
    contests = {variant.workload.typical_sizes: variant for variant in variants}
    return {sizes: own for sizes, own in record.variants.items() if sizes in contests and contests[sizes].genome(own)}
