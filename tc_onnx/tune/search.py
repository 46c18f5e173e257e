"""Evolutionary search over a space of schedules. It proposes candidates, and others time them."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, combinations, product

from tc_onnx.kernels.workload import Schedule, Space

Genome = tuple[int, ...]  # a value for each knob, in the space's order


@dataclass(frozen=True)
class Breeding:
    population: int = 6  # the fittest so far, from which parents come
    offspring: int = 6  # in each generation
    elites: int = 2  # timed again beside each generation, so that luck does not last
    crossover_rate: float = 0.5
    mutation_rate: float = 0.1  # for each knob, beside the one knob that always changes
    slack: float = 1.25  # how much slower than its first choice the cost model may expect a candidate to be
    nudged: int = 0  # knobs that are tried one step away together, once finding that choice gets stuck


class Search:
    def __init__(
        self,
        space: Space,
        estimate: Callable[[Schedule], float],
        seed: int,
        breeding: Breeding = Breeding(),
        starts: Sequence[Schedule] = (),
    ) -> None:
        self.space, self.breeding = space, breeding
        self.choices = list(space.values())
        self.estimate = cache(lambda genome: estimate(self.schedule(genome)))
        self.random = random.Random(seed)
        middle = tuple(choices[len(choices) // 2] for choices in self.choices)
        self._origins = [tuple(start[knob] for knob in space) for start in starts] or [middle]

    @property
    def first_choice(self) -> Genome:
        return self._valleys[0]

    @cached_property
    def _valleys(self) -> list[Genome]:
        """The cost model's best near each start. They take long to find, and a kernel from a record needs none."""
        return sorted(dict.fromkeys(map(self._descend, self._origins)), key=self.estimate)

    @cached_property
    def _proposed(self) -> set[Genome]:
        return {self.first_choice}

    def schedule(self, genome: Genome) -> Schedule:
        return dict(zip(self.space, genome, strict=True))

    def skip(self, tried: int) -> None:
        """Breeds otherwise than an earlier search did, which got that far."""
        if tried:
            self.random.seed(tried)

    def offspring(self, times: Mapping[Genome, float], is_new: Callable[[Genome], bool]) -> list[Genome]:
        """The next generation, bred from the fastest in `times`. It is empty once nothing promising is left."""
        parents = sorted(times, key=times.__getitem__)[: self.breeding.population] or [self.first_choice]
        limit = self.breeding.slack * max(self.estimate(self.first_choice), self.estimate(parents[0]))
        children: list[Genome] = []
        bred = (self._cross(self._pick(parents), self._pick(parents)) for _ in range(50 * self.breeding.offspring))
        for child in chain(self._valleys, map(self._mutate, bred)):
            if child not in self._proposed and self.estimate(child) <= limit:
                self._proposed.add(child)
                if is_new(child):
                    children.append(child)
            if len(children) == self.breeding.offspring:
                break
        return children

    def _pick(self, ranked: list[Genome]) -> Genome:
        """The winner of a tournament between two."""
        return ranked[min(self.random.randrange(len(ranked)) for _ in range(2))]

    def _cross(self, mother: Genome, father: Genome) -> Genome:
        if self.random.random() >= self.breeding.crossover_rate:
            return mother
        return tuple(self.random.choice(pair) for pair in zip(mother, father, strict=True))

    def _mutate(self, genome: Genome) -> Genome:
        # Neighbouring knobs often trade against each other, as a tile's height does against its width.
        first = self.random.randrange(len(genome))
        forced = range(first, first + self.random.choice((1, 2)))
        return tuple(
            self.random.choice(choices)
            if knob in forced or self.random.random() < self.breeding.mutation_rate
            else gene
            for knob, (gene, choices) in enumerate(zip(genome, self.choices, strict=True))
        )

    def _descend(self, best: Genome) -> Genome:
        """The cost model's best near a start, found by improving a few knobs at a time until nothing helps."""
        before = None
        while best != before:
            before = best
            for knob in reversed(range(max(1, len(best) - 1))):
                best = min([best, *self._variants(best, knob)], key=self.estimate)
            for knobs in combinations(range(len(best)), self.breeding.nudged) if best == before else ():
                best = min([best, *self._nudges(best, knobs)], key=self.estimate)
        return best

    def _variants(self, genome: Genome, knob: int) -> Iterator[Genome]:
        """All choices for two neighbouring knobs."""
        for genes in product(*self.choices[knob : knob + 2]):
            yield (*genome[:knob], *genes, *genome[knob + 2 :])

    def _nudges(self, genome: Genome, knobs: Sequence[int]) -> Iterator[Genome]:
        """The nearest choices for some knobs."""
        places = [choices.index(gene) for gene, choices in zip(genome, self.choices, strict=True)]
        near = [
            choices[max(0, at - (knob in knobs)) : at + 1 + (knob in knobs)]
            for knob, (at, choices) in enumerate(zip(places, self.choices, strict=True))
        ]
        return product(*near)
