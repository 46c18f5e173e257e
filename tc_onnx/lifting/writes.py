"""What tracing finds: one element's new value, for each iteration of the loops around it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Expr, Read, Var, index, select
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.guards import reach
from tc_onnx.lifting.induction import Level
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
        ends = (end for each in self.levels for end in (each.counter >= each.start, each.counter < each.stop))
        return sizes & Points.where(*ends, by_outcome(self.value, self.target, lambda _: TRUE, FALSE))

    def accesses(self, sizes: Points) -> dict[Read, Points]:
        points = self.points(sizes) if self.arrays else None
        parts = reach([self.target, self.value], points) if points else {}
        return {node: here for node, here in parts.items() if isinstance(node, Read) and node.subscripts}

    def mapped(self, change: Callable[[Expr], Expr]) -> Write:
        target = change(self.target)
        assert isinstance(target, Read)
        return replace(self, target=target, value=change(self.value))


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
