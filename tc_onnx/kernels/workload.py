"""What a kernel computes, apart from how."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.ir import Comprehension, Expr, Tensor
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.transform import value_of

# A value for each knob of a target. Any combination of choices is legal; only speed depends on it.
Schedule = dict[str, int]
Space = dict[str, tuple[int, ...]]
Variants = dict[tuple[int, ...], Schedule]  # for some values of the size variables


def up_to(limit: int, *choices: int) -> tuple[int, ...]:
    """A knob's choices below the limit, and the first that reaches it."""
    below = [choice for choice in choices if choice < limit]
    return choices[: len(below) + 1]


def nearest(space: Space, schedule: Schedule) -> Schedule:
    """The member of a space that is most like a schedule for other sizes."""
    return {knob: min(space[knob], key=lambda choice: abs(choice - schedule.get(knob, 1))) for knob in space}


@dataclass(frozen=True)
class Workload:
    comprehension: Comprehension
    constants: frozenset[Tensor] = frozenset()  # inputs known ahead of time, which may be packed
    typical_sizes: tuple[int, ...] = ()  # for each size variable; the kernel is right for any value
    other_sizes: tuple[tuple[int, ...], ...] = ()  # more points at which it should be fast
    fixed: tuple[tuple[str, int], ...] = ()  # knobs that are not open to tuning

    def estimate(self, extent: Expr) -> int:
        """An extent at the typical sizes."""
        return value_of(extent, self.sizes)

    def significant_bits(self, product_bits: int) -> int:
        """The precision of the coarsest rounding, on a target whose products take that many bits of a float."""
        multiplies = any(map(as_contraction, self.comprehension.statements))
        return min([self.comprehension.significant_bits, *[product_bits] * multiplies])

    @cached_property
    def source(self) -> str:
        return format_comprehension(self.comprehension)

    @cached_property
    def digest(self) -> str:
        identity = (self.source, sorted(tensor.name for tensor in self.constants), self.typical_sizes)
        return hashlib.sha256(repr((*identity, *self.other_sizes, *self.fixed)).encode()).hexdigest()

    @property
    def name(self) -> str:
        """The kernel's symbol and file name."""
        return f"{self.comprehension.name}_{self.digest[:8]}"

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The typical sizes by name."""
        return dict(zip((v.name for v in self.comprehension.size_variables), self.typical_sizes, strict=True))
