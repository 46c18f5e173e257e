"""One kernel's part in a run's search: where it starts, and the record of how far it has come."""

from tc_onnx.kernels.workload import Variants
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.contest import Contest, Estimation
from tc_onnx.tune.keys import Key
from tc_onnx.tune.likeness import distance
from tc_onnx.tune.records import Record
from tc_onnx.tune.search import Genome

# How a kernel came by its schedule.
SEARCHED, REUSED, ADAPTED, UNTUNED = ORIGINS = "searched", "reused", "adapted", "untuned"


class Entrant:
    def __init__(self, contest: Contest, uses: int, archive: Archive) -> None:
        self.contest, self.uses, self.key = contest, uses, Key.of(contest.workload, contest.backend)
        self.prior, self.neighbours = archive.prior(self.key), archive.neighbours(self.key)
        self.others: list[Contest] = []  # at the kernel's other sizes
        self.is_searched = False
        self.spent = self.prior.spent if self.prior else 0.0
        self._curve = list(self.prior.curve) if self.prior else []
        self._known = [self.prior, *self.neighbours] if self.prior else self.neighbours
        self.starts = _distinct([contest.search.first_choice, *(contest.nearest(r.schedule) for r in self._known)])
        self._tried_before = max(0, self.prior.candidates - len(self.starts)) if self.prior else 0
        contest.search.skip(self._tried_before)

    def starts_at(self, other: Contest) -> list[Genome]:
        """For one of the kernel's other sizes."""
        sizes = other.workload.typical_sizes
        known = [
            record.variants[min(record.variants, key=lambda theirs: distance(theirs, sizes))]
            for record in self._known
            if record.variants
        ]
        return _distinct([other.search.first_choice, *map(other.nearest, [self.contest.winner.schedule, *known[:1]])])

    def plot(self) -> None:
        """Adds the present to the curve, which keeps each gain and its end."""
        if self.contest.times:
            best = min([*self.contest.times.values(), *(seconds for _, seconds in self._curve[-1:])])
            if len(self._curve) > 1 and self._curve[-1][1] == self._curve[-2][1]:
                self._curve.pop()
            self._curve.append((max([self._tried, *(tried for tried, _ in self._curve[-1:])]), best))

    @property
    def origin(self) -> str:
        contest = self.contest
        if self.is_searched:
            return SEARCHED
        if self.prior and self.prior.effort and self.prior.schedule == contest.winner.schedule:
            return REUSED
        return UNTUNED if contest.ranking[0] == contest.search.first_choice else ADAPTED

    def so_far(self) -> Record:
        """What a run that is cut short leaves to the next."""
        is_as_before = self.prior and self.prior.schedule == self.contest.winner.schedule
        variants = dict(self.prior.variants) if self.prior and is_as_before else {}
        variants |= {other.workload.typical_sizes: other.winner.schedule for other in self.others if other.times}
        return self.record(0.0, variants, self.spent)

    def record(self, budget: float, variants: Variants, spent: float = 0.0) -> Record:
        contest = self.contest
        best, is_estimate = contest.ranking[0], isinstance(contest, Estimation)
        return Record(
            self.key,
            contest.search.schedule(best),
            contest.times[best],
            None if is_estimate else contest.times.get(contest.search.first_choice),
            self._tried,
            max(budget, self.prior.budget) if self.prior else budget,
            is_estimate,
            variants,
            tuple(self._curve),
            spent,
            self.neighbours[0].key.digest if self.neighbours else "",
        )

    @property
    def _tried(self) -> int:
        return self._tried_before + len(self.contest.kernels) + len(self.contest.failures)


def _distinct(genomes: list[Genome]) -> list[Genome]:
    return list(dict.fromkeys(genomes))
