"""Gives each of a model's kernels its schedule: from a record where one settles it, and else from a search."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence

from tc_onnx.kernels.workload import Workload
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.campaign import Campaign, Progress, Tuned
from tc_onnx.tune.contest import SEARCH_ROUNDS, Contest, Estimation, team_seconds
from tc_onnx.tune.entrant import ORIGINS, REUSED, Entrant
from tc_onnx.tune.keys import KERNEL, Key
from tc_onnx.tune.rebuilding import rebuild
from tc_onnx.tune.records import Record
from tc_onnx.tune.workers import Failure, Workers

__all__ = ["Progress", "Tuned", "Tuner"]

_RIVALS_SHARE = 0.2  # of the budget, for choosing among identities
_DOUBT = 1.05
_WINNER = "winner"  # the one knob in the record of a race
_RELEASE_SECONDS = 60


class Tuner:
    def __init__(self, backend: Backend, workers: Workers, archive: Archive, progress: Progress) -> None:
        self.backend, self.workers, self.archive, self.progress = backend, workers, archive, progress
        self._campaign = Campaign(backend, workers, archive, progress)
        self._results: dict[Workload, Tuned | Failure] = {}
        self._origins: dict[Key, str] = {}

    def tune(self, uses: Mapping[Workload, int]) -> dict[Workload, Tuned | Failure]:
        """The best kernel for each workload, given how often the model runs it. None is tuned twice."""
        keys = {workload: Key.of(workload, self.backend) for workload in uses if workload not in self._results}
        self._require([workload for workload, key in keys.items() if not self.archive.settled(key)])
        if keys:
            self.progress(f"Compiling {len(keys)} kernel{'s' * (len(keys) > 1)}", None)
        while failures := self._reuse({w: key for w, key in keys.items() if w not in self._results}):
            for key, workload in {keys[workload]: workload for workload in failures}.items():
                self.archive.reject(key, workload.name, failures[workload].reason)
        self._require(unsettled := [workload for workload in keys if workload not in self._results])
        self.archive.warn_of_near_misses(keys[workload] for workload in unsettled)

        # Kernels that differ only in their literals have one key, so the first is searched for all.
        firsts = {keys[workload]: workload for workload in reversed(unsettled)}
        self._search(
            {w: sum(uses[o] for o in unsettled if keys[o] == key) for key, w in reversed(firsts.items())}, uses
        )
        others = {workload: keys[workload] for workload in unsettled if workload not in self._results}
        self._results |= {workload: self._results[firsts[key]] for workload, key in others.items()}
        self._results |= self._reuse(others)
        self.workers.timer.call(Bench.release, timeout=_RELEASE_SECONDS)
        return {workload: self._results[workload] for workload in uses}

    def fastest(self, rivals: Sequence[Sequence[Workload]], weight_bytes: int) -> int:
        """Which of several ways to compute the same is fastest, with the cost model's schedules.

        The first is expected to be, and is taken unless another is clearly faster. The race comes out of the budget.
        """
        key, name = Key.of_race(rivals, self.backend), f"the race among ways to compute {rivals[0][0].name}"
        while record := self.archive.settled(key):
            if (winner := record.schedule.get(_WINNER, len(rivals))) < len(rivals):
                self.archive.use(record)
                return winner
            self.archive.reject(key, name, "it names no winner")
        if not self.archive.may_tune:
            self.archive.miss(key, name)
            return 0
        unraced = Record(key, {_WINNER: 0}, 0.0, None, 0, self.archive.budget, is_estimate=True)
        self.archive.keep(record := self._race(key, rivals, weight_bytes) or unraced)
        return record.schedule[_WINNER]

    @property
    def has_failures(self) -> bool:
        return any(isinstance(result, Failure) for result in self._results.values())

    @property
    def tally(self) -> dict[str, int]:
        """How many kernels came by their schedules in each way, whether or not they were kept."""
        keys = (entry.key for entry in self.archive.used.values() if entry.key.kind == KERNEL)
        counts = Counter(self._origins.get(key, REUSED) for key in keys)
        return {origin: counts[origin] for origin in ORIGINS}

    def _require(self, unsettled: Sequence[Workload]) -> None:
        for workload in unsettled:
            key = Key.of(workload, self.backend)
            self.archive.miss(key, f"the kernel {workload.name}, {key.heading}")
        self.archive.require_all()

    def _reuse(self, keys: Mapping[Workload, Key]) -> dict[Workload, Failure]:
        """Builds the kernels that records settle, and returns those that fail."""
        records = {workload: record for workload, key in keys.items() if (record := self.archive.settled(key))}
        failures = {}
        for workload, kernel in rebuild(records, self.backend, self.workers).items():
            if isinstance(kernel, Failure):
                failures[workload] = kernel
            else:
                self._results[workload] = Tuned(kernel, records[workload])
                self.archive.use(records[workload])
        return failures

    def _search(self, wanted: Mapping[Workload, int], uses: Mapping[Workload, int]) -> None:
        weight_bytes = sum(count * self.backend.weight_bytes(workload) for workload, count in uses.items())
        kind = Estimation if self.backend.estimator else Contest
        entrants = [
            Entrant(kind(workload, self.backend, self.workers, weight_bytes), count, self.archive)
            for workload, count in wanted.items()
        ]
        self._results |= self._campaign.run(entrants)
        self._origins |= {entrant.key: entrant.origin for entrant in entrants if entrant.contest.times}

    def _race(self, key: Key, rivals: Sequence[Sequence[Workload]], weight_bytes: int) -> Record | None:
        campaign = self._campaign
        if self.backend.estimator or campaign.spent >= _RIVALS_SHARE * campaign.budget:
            return None
        self.progress("Timing ways to compute the same", None)
        started = time.monotonic()
        contests = {w: Contest(w, self.backend, self.workers, weight_bytes) for rival in rivals for w in rival}
        campaign.enter({contest: [contest.search.first_choice] for contest in contests.values()})
        seconds = team_seconds(self.workers, [[contests[w] for w in rival] for rival in rivals], SEARCH_ROUNDS)
        campaign.spent += time.monotonic() - started
        for contest in contests.values():
            contest.warn_of_losses()
        winner = min(range(len(rivals)), key=lambda n: seconds[n] * (_DOUBT if n else 1))
        if not math.isfinite(seconds[winner]):
            return None
        return Record(key, {_WINNER: winner}, seconds[winner], None, len(rivals), campaign.budget)
