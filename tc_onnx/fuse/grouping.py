"""Gathers statements into kernels. This file knows what is legal; `policy` knows what is worthwhile."""

import networkx as nx

from tc_onnx.fuse.policy import Appetite, is_worthwhile
from tc_onnx.fuse.program import Program
from tc_onnx.lang.ir import Statement
from tc_onnx.lang.traverse import reads


def group(program: Program, appetite: Appetite) -> list[list[Statement]]:
    """Groups in an order in which they can run. Each statement tries to join those it reads, largest read first."""
    statements = list(program.statements.values())
    position = {statement.target: number for number, statement in enumerate(statements)}
    flow: nx.DiGraph[int] = nx.DiGraph()  # between groups, each known by its last statement
    members: dict[int, list[int]] = {}
    home: dict[int, int] = {}

    def listed(numbers: list[int]) -> list[Statement]:
        return [statements[number] for number in numbers]

    for current, statement in enumerate(statements):
        sources = {position[read.tensor] for read in reads(statement.value) if read.tensor in position}
        members[current], home[current] = [current], current
        flow.add_node(current)
        flow.add_edges_from((home[source], current) for source in sources)
        for source in sorted(sources, key=lambda n: (program.scale.size(statements[n].target.shape), n), reverse=True):
            if {statement.target.name, statements[source].target.name} & program.aliases:
                continue
            if (producer := home[source]) == current or _has_detour(flow, producer, current):
                continue
            merged = sorted(members[producer] + members[current])
            if is_worthwhile(listed(members[producer]), listed(members[current]), listed(merged), appetite, program):
                nx.contracted_nodes(flow, current, producer, self_loops=False, copy=False)
                home |= dict.fromkeys(members.pop(producer), current)
                members[current] = merged
    ordered = nx.lexicographical_topological_sort(flow)
    return [listed(members[last]) for last in ordered if statements[last].target.name not in program.aliases]


def _has_detour(flow: "nx.DiGraph[int]", producer: int, consumer: int) -> bool:
    """Whether a third group must run between the two, which rules out merging them."""
    return any(nx.has_path(flow, other, consumer) for other in flow.successors(producer) if other != consumer)
