"""Gathers statements into kernels. This file knows what is legal; `policy` knows what is worthwhile."""

import heapq
from collections.abc import Iterator
from graphlib import TopologicalSorter

from tc_onnx.fuse.policy import Appetite, is_worthwhile
from tc_onnx.fuse.program import Program
from tc_onnx.lang.ir import Statement
from tc_onnx.lang.traverse import reads


def group(program: Program, appetite: Appetite) -> list[list[Statement]]:
    """Groups in an order in which they can run. Each statement tries to join those it reads, largest read first.

    A companion comes before those, while the statement is alone, so that no path leads back from its group.
    """
    statements = list(program.statements.values())
    position = {statement.target: number for number, statement in enumerate(statements)}
    flow = _Flow()

    def listed(numbers: list[int]) -> list[Statement]:
        return [statements[number] for number in numbers]

    for current, statement in enumerate(statements):
        sources = {position[read.tensor] for read in reads(statement.value) if read.tensor in position}
        flow.add(current, sources)
        partners = sorted(sources, key=lambda n: (program.scale.size(statements[n].target.shape), n), reverse=True)
        if companion := program.statements.get(program.companions.get(statement.target.name, "")):
            partners.insert(0, position[companion.target])
        for source in (partner for partner in partners if partner < current):
            if {statement.target.name, statements[source].target.name} & program.aliases:
                continue
            if (producer := flow.home[source]) == current or flow.has_detour(producer, current):
                continue
            theirs, own = flow.members[producer], flow.members[current]
            if is_worthwhile(listed(theirs), listed(own), listed(sorted(theirs + own)), appetite, program):
                flow.merge(producer, current)
    return [listed(flow.members[last]) for last in flow.order() if statements[last].target.name not in program.aliases]


class _Flow:
    """Between groups, each known by its last statement. A layer's first call cannot wait for networkx to load."""

    def __init__(self) -> None:
        self.members: dict[int, list[int]] = {}
        self.home: dict[int, int] = {}
        self._readers: dict[int, list[int]] = {}  # of each statement

    def add(self, statement: int, sources: set[int]) -> None:
        self.members[statement], self.home[statement], self._readers[statement] = [statement], statement, []
        for source in sources:
            self._readers[source].append(statement)

    def merge(self, producer: int, consumer: int) -> None:
        self.home |= dict.fromkeys(self.members[producer], consumer)
        self.members[consumer] = sorted(self.members.pop(producer) + self.members[consumer])

    def has_detour(self, producer: int, consumer: int) -> bool:
        """Whether a third group must run between the two, which rules out merging them."""
        pending = [*(seen := self._successors(producer) - {consumer})]
        while pending and consumer not in seen:
            new = self._successors(pending.pop()) - seen
            seen |= new
            pending += new
        return consumer in seen

    def order(self) -> Iterator[int]:
        """Of the groups that could run next, the earliest does."""
        sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(self.members, ()))
        for producer in self.members:
            for consumer in self._successors(producer):
                sorter.add(consumer, producer)
        sorter.prepare()
        ready: list[int] = []
        while sorter.is_active():
            for each in sorter.get_ready():
                heapq.heappush(ready, each)
            yield (earliest := heapq.heappop(ready))
            sorter.done(earliest)

    def _successors(self, last: int) -> set[int]:
        return {self.home[reader] for member in self.members[last] for reader in self._readers[member]} - {last}
