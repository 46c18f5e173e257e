"""How the positions of a tile are dealt out to threads and to their registers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from tc_onnx.kernels.cuda.target import WARP


@dataclass(frozen=True)
class Digit:
    """One digit of a position. It is `thread / stride % size`, or with no stride, it counts a thread's own slots."""

    size: int
    stride: int = 0


@dataclass(frozen=True)
class Spread:
    """A position as a number in mixed radix, least significant digit first.

    With `Digit(4), Digit(32, 1), Digit(2)`, each lane of a warp has four neighbours, and four more 128 further on.
    """

    digits: tuple[Digit, ...] = ()

    @classmethod
    def of(cls, *digits: Digit) -> "Spread":
        """In a normal form, so that spreads that deal alike are equal."""
        kept: list[Digit] = []
        for digit in digits:
            if kept and not digit.stride and not kept[-1].stride:
                kept[-1] = Digit(kept[-1].size * digit.size)
            elif digit.size > 1:
                kept.append(digit)
        return cls(tuple(kept))

    @cached_property
    def size(self) -> int:
        return math.prod(digit.size for digit in self.digits)

    @cached_property
    def slots(self) -> int:
        return math.prod(digit.size for digit in self.digits if not digit.stride)

    @property
    def threads(self) -> int:
        return self.size // self.slots

    @property
    def run(self) -> int:
        """The neighbouring positions that one thread has."""
        return self.digits[0].size if self.digits and not self.digits[0].stride else 1

    @cached_property
    def offsets(self) -> list[int]:
        """How far each of a thread's slots is from its first."""
        offsets = [0]
        for digit, weight in self.weighted():
            if not digit.stride:
                offsets = [n * weight + offset for n in range(digit.size) for offset in offsets]
        return offsets

    @property
    def lane_digits(self) -> list[Digit]:
        """The parts of the threads' digits that tell the lanes of a warp apart."""
        return [Digit(min(d.size, WARP // d.stride), d.stride) for d in self.digits if 0 < d.stride < WARP]

    @property
    def warp_digits(self) -> list[Digit]:
        """The parts that tell warps apart."""
        spans = [(max(d.stride, WARP), d.stride * d.size) for d in self.digits]
        return [Digit(end // start, start) for start, end in spans if end > start]

    def weighted(self) -> Iterator[tuple[Digit, int]]:
        weight = 1
        for digit in self.digits:
            yield digit, weight
            weight *= digit.size


@dataclass(frozen=True)
class Team:
    """The threads along one side of a tile. Whatever the slots that they are given, they interleave the same way."""

    run: int  # neighbouring positions for each thread
    threads: Digit
    warps: Digit = Digit(1)  # further threads, each with a part of its own
    granule: int = 1  # slots come in multiples of this

    @property
    def size(self) -> int:
        return self.threads.size * self.warps.size

    def spread(self, slots: int) -> Spread:
        slots += -slots % self.granule
        run = math.gcd(self.run, slots)
        return Spread.of(Digit(run), self.threads, Digit(slots // run), self.warps)

    def covering(self, extent: int) -> Spread:
        """The smallest spread with whole runs that holds an extent in one tile."""
        return self.spread(math.ceil(max(1, extent) / (self.size * self.run)) * self.run)


def tensor_core_depth(steps: int) -> Spread:
    """The steps of the depth that a lane supplies, which lie as its columns do."""
    return Spread.of(Digit(2), Digit(4, 1), Digit(steps // 8))


def tensor_core_teams(row_warps: int, column_warps: int) -> tuple[Team, Team]:
    """Rows and columns as `mma.sync` has them: lane `4g + t` holds rows `g + 8i` and columns `2t + 8j + {0, 1}`."""
    return (
        Team(1, Digit(8, 4), Digit(row_warps, WARP * column_warps), granule=2),
        Team(2, Digit(4, 1), Digit(column_warps, WARP), granule=4),
    )
