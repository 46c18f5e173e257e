"""Splits a sum of which only every second or third term counts, as in the gradient of a strided convolution.

Under `(x - t) % 2 == 0`, the even elements `x` meet only the even taps `t`, and the odd ones only the odd taps. Each
of those **phases** is a sum of its own, with no stride and no term that is left out.
"""

import math
from dataclasses import dataclass
from functools import partial
from itertools import chain, product

from tc_onnx.lang.algebra import Simplifier, ceil_div
from tc_onnx.lang.conditions import FALSE
from tc_onnx.lang.gradients.solving import Sum
from tc_onnx.lang.gradients.terms import can_fault
from tc_onnx.lang.ir import Call, Const, Expr, Var, index
from tc_onnx.lang.traverse import substitute

_MOST_PHASES = 4  # of one sum, since each is a kernel that a first call must compile


@dataclass(frozen=True)
class Phases:
    """Where `element % step` is `r`, the whole is the total of `sums[r]` at `element / step`."""

    element: Var
    sums: list[list[Sum]]

    @property
    def step(self) -> int:
        return len(self.sums)


def step_of(guard: Expr) -> int:
    """The 2 of `(x - t) % 2 == 0`, and 1 for any other guard."""
    match guard:
        case Call("eq", (Call("mod", (_, Const(step))), Const())) if not guard.depends_on_data:
            return max(int(step), 1)
    return 1


def as_phases(total: Sum) -> Phases | None:
    """Along one index. The sums that it gives may have phases along another."""
    if math.prod(map(step_of, total.term.guards)) > _MOST_PHASES:
        return None
    for guard in total.term.guards:
        elements = [variable for variable in total.indices if variable in guard.variables]
        taps = [variable for variable in total.over if variable in guard.variables]
        if (step := step_of(guard)) > 1 and len(elements) == 1 and len(taps) <= 1:
            found = [_sums_at(total, elements[0], phase, taps, step) for phase in range(step)]
            sums = list(chain.from_iterable(found))
            # The last element of a phase may lie past the end, so it must be harmless.
            if len(sums) <= step and not any(can_fault(each.term.expr(each.simplify), each.simplify) for each in sums):
                return Phases(elements[0], found)
    return None


def _sums_at(total: Sum, element: Var, phase: int, taps: list[Var], step: int) -> list[Sum]:
    """One for each phase of the taps that meets this phase of the elements."""
    indices, sums = {**total.indices, element: ceil_div(total.indices[element], step)}, []
    for firsts in product(range(step), repeat=len(taps)):
        starts = dict(zip(taps, firsts, strict=True))
        over = {**total.over, **{tap: ceil_div(total.over[tap] - first, step) for tap, first in starts.items()}}
        places = {variable: variable * step + first for variable, first in {element: phase, **starts}.items()}
        term = total.term.map(partial(substitute, values=places)).map(Simplifier.over({**indices, **over}))
        if FALSE not in term.guards and index(0) not in over.values():
            sums.append(Sum(indices, over, term, is_scatter=False))
    return sums
