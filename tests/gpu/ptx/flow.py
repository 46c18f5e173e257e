"""Decoded basic blocks, in an order that brings diverged threads together again."""

from dataclasses import dataclass, field

import networkx as nx

from tests.gpu.ptx.errors import Unsupported
from tests.gpu.ptx.instructions import decode
from tests.gpu.ptx.operands import Operands
from tests.gpu.ptx.syntax import Instruction, Label, Table


@dataclass(eq=False)
class BasicBlock:
    """Sets of registers are integers with a bit for each slot."""

    steps: list = field(default_factory=list)  # the step, its instruction, and the slots that it is last to use
    uses: list = field(default_factory=list)  # what each step, and then the branch, reads and writes
    opcodes: list = field(default_factory=list)
    meetings: dict[str, Instruction] = field(default_factory=dict)  # the first to need a whole "warp" or "block"
    condition: object = None
    successors: list = field(default_factory=list)  # with a condition: where it holds, and where it does not
    live: int = 0  # on entry
    rank: int = 0


@dataclass(frozen=True)
class Program:
    blocks: list[BasicBlock]  # by rank, so the entry is first
    register_sizes: list[int]
    local_bytes: int
    tables: list[Table]


def decode_program(listing):
    blocks = _cut(listing)
    graph = nx.DiGraph()
    graph.add_nodes_from(blocks)
    graph.add_edges_from((block, successor) for block in blocks for successor in block.successors)
    reachable = list(nx.dfs_preorder_nodes(graph, blocks[0]))
    for rank, block in enumerate(reachable):
        block.rank = rank
    ordered = _ordered(reachable)
    for rank, block in enumerate(ordered):
        block.rank = rank
    _find_live_registers(ordered)
    return Program(ordered, listing.register_sizes, listing.local_bytes, listing.tables)


def _cut(listing):
    labelled = {item: BasicBlock() for item in listing.items if isinstance(item, Label)}
    blocks = [BasicBlock()]
    for item in listing.items:
        block = blocks[-1]
        if isinstance(item, Label):
            block.successors = [labelled[item]]
            blocks.append(labelled[item])
            continue
        operands = Operands(item)
        if item.opcode in ("bra", "bra.uni", "ret"):
            blocks.append(BasicBlock())
            block.successors = [labelled[item.scope[item.operands[0]]]]
            if item.guard:
                block.condition = operands.source(item.guard, "pred")
                block.successors.append(blocks[-1])
        else:
            try:
                block.steps.append((decode(item.opcode, operands), item, []))
            except Unsupported as error:
                raise Unsupported(f"{error} in '{item.text}'") from None
        block.uses.append((operands.reads, operands.writes))
        if not item.is_implied:
            block.opcodes.append(item.opcode)
        if operands.meeting:
            block.meetings.setdefault(operands.meeting, item)
    return blocks


def _ordered(blocks):
    """Each block comes after those that lead to it, and each loop's blocks stay together.

    The compiler's own order has unlikely blocks at the end, where threads would fall behind.
    """
    graph = nx.DiGraph()
    graph.add_nodes_from(blocks)
    graph.add_edges_from((block, after) for block in blocks for after in block.successors if after in graph)
    components = nx.condensation(graph)
    ordered = []
    for component in nx.topological_sort(components):
        members = sorted(components.nodes[component]["members"], key=lambda block: block.rank)
        header = members[0]
        if len(members) == 1:
            ordered.append(header)
            continue
        # Threads wait for each other here before they go round again.
        latch = BasicBlock(successors=[header])
        for block in members:
            block.successors = [latch if after is header else after for after in block.successors]
        ordered += [*_ordered(members), latch]
    return ordered


def _find_live_registers(blocks):
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = _live_on_exit(block)
            for reads, writes in reversed(block.uses):
                live = live & ~writes | reads
            changed |= live != block.live
            block.live = live
    for block in blocks:
        live = _live_on_exit(block)
        for position, (reads, writes) in reversed(list(enumerate(block.uses))):
            if position < len(block.steps):
                block.steps[position][2].extend(_slots((reads | writes) & ~live))
            live = live & ~writes | reads


def _live_on_exit(block):
    live = 0
    for successor in block.successors:
        live |= successor.live
    return live


def _slots(registers):
    while registers:
        slot = registers.bit_length() - 1
        registers ^= 1 << slot
        yield slot
