"""What tracing finds: one element's new value, for each iteration of the loops around it."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Call, Expr, Read, Var, index, select
from tc_onnx.lang.traverse import reads, walk
from tc_onnx.lifting.analysis.induction import Level
from tc_onnx.lifting.guards import reach
from tc_onnx.lifting.integers import FALSE, TRUE, is_affine
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.program import Refusal


@dataclass(frozen=True)
class Write:
    line: int
    levels: tuple[Level, ...]
    serial: int  # of its stretch, all of whose reads come before all of its writes
    target: Read
    value: Expr  # where a branch passes the store by, this chooses the target itself
    changes: Expr  # whether it does not

    @staticmethod
    def of(line: int, levels: tuple[Level, ...], serial: int, target: Read, value: Expr) -> Write:
        return Write(line, levels, serial, target, value, by_outcome(value, target, lambda _: TRUE, FALSE))

    @property
    def counters(self) -> tuple[Var, ...]:
        return tuple(level.counter for level in self.levels)

    @property
    def time(self) -> tuple[Expr, ...]:
        """What happens earlier comes first in the order of a dictionary."""
        steps = ((index(each.serial), 0 - each.counter if each.is_falling else each.counter) for each in self.levels)
        return (*(part for step in steps for part in step), index(self.serial))

    @property
    def arrays(self) -> list[Read]:
        return [read for read in (*reads(self.target), *reads(self.value)) if read.subscripts]

    def points(self, sizes: Points) -> Points:
        """The iterations in which it may change its target."""
        for level in self.levels:
            if not (is_affine(level.start) and is_affine(level.stop)):
                raise Refusal(level.line, "the ends of this loop are not linear in the counters of the loops around it")
        ends = (end for each in self.levels for end in each.limits)
        return sizes & Points.where(*ends, self.changes)

    def accesses(self, sizes: Points) -> dict[Read, Points]:
        points = self.points(sizes) if self.arrays else None
        parts = reach([self.target, self.value], points) if points else {}
        return {node: here for node, here in parts.items() if isinstance(node, Read) and node.subscripts}

    def mapped(self, change: Callable[[Expr], Expr]) -> Write:
        target = change(self.target)
        assert isinstance(target, Read)
        return replace(self, target=target, value=change(self.value), changes=change(self.changes))


def in_stretches(stores: Mapping[Read, Expr]) -> tuple[dict[Read, Expr], dict[Read, Expr]]:
    """Puts off a store that can read its value, or a part of it, from what another has stored.

    After `s += x[k]; y[i] = s`, `y` then has a whole sum, and not the sum so far and one more term.
    """
    first: dict[Read, Expr] = {}
    later: dict[Read, Expr] = {}
    for target, value in stores.items():
        kept = {new: at for at, new in first.items() if _is_worth_reading(at, new) and target not in reads(new)}
        parts = [*_parts_above(value, kept), *(read for at in target.subscripts for read in reads(at))]
        changed = {at.tensor for at in stores if at is not target}
        if kept.keys().isdisjoint(parts) or any(isinstance(part, Read) and part.tensor in changed for part in parts):
            first[target] = value
        else:
            later[target] = _with_reads(value, kept)
    return first, later


def _parts_above(value: Expr, leaves: Container[Expr]) -> list[Expr]:
    return walk(value, lambda node: () if node in leaves else node.operands)


def _is_worth_reading(target: Read, value: Expr) -> bool:
    is_fixed = not any(subscript.depends_on_data for subscript in target.subscripts)
    is_kept = bool(target.subscripts) or target in reads(value)
    return is_fixed and is_kept and isinstance(value, Call) and value.depends_on_data


def _with_reads(value: Expr, kept: Mapping[Expr, Read]) -> Expr:
    done: dict[Expr, Expr] = {}
    for node in _parts_above(value, kept):
        done[node] = kept.get(node) or node.with_operands([done[operand] for operand in node.operands])
    return done[value]


def by_outcome(value: Expr, own: Read, changed: Callable[[Expr], Expr], kept: Expr) -> Expr:
    """Follows the choices of a value down to where it is either its target's `own`, or something new."""
    if value is own:
        return kept
    if not may_keep(value, own):
        return changed(value)
    condition, *arms = value.operands
    return select(condition, *(by_outcome(arm, own, changed, kept) for arm in arms))


def may_keep(value: Expr, own: Read) -> bool:
    """Whether it is `own`, or chooses that by conditions that do not read it."""
    is_choice = is_call(value, "select") and own not in reads(value.operands[0])
    return value is own or (is_choice and any(may_keep(arm, own) for arm in value.operands[1:]))
