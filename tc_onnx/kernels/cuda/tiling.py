"""A schedule worked out for one kernel: who holds what, and where it lies."""

import math
from dataclasses import dataclass
from enum import Enum

from tc_onnx.kernels.cuda.frame import Factor, Roles
from tc_onnx.kernels.cuda.softmax import Softmax
from tc_onnx.kernels.cuda.spreads import Spread
from tc_onnx.kernels.cuda.target import BANKS, WIDEST_ACCESS
from tc_onnx.kernels.loops import Scope
from tc_onnx.lang.ir import Expr, Tensor, index, number


class Family(Enum):
    DIRECT = "direct"  # each thread reads what it needs from where it lies; any statement can run so
    SCALAR = "shared tiles"  # a contraction, on register tiles
    TF32 = "tensor cores, TF32"
    NARROW = "tensor cores"  # in half or bfloat16

    @property
    def is_tensor(self) -> bool:
        return self in (Family.TF32, Family.NARROW)

    @property
    def granule(self) -> int:
        """The steps of the depth that one instruction takes."""
        return {Family.TF32: 8, Family.NARROW: 16}.get(self, 1)


@dataclass(frozen=True)
class Lines:
    """Lines of `width` elements, with `padding` more after each `group` of them."""

    width: Expr
    group: int = 1
    padding: int = 0

    @classmethod
    def skewed(cls, width: int, itemsize: int, unit: int, step: int) -> "Lines":
        """Lines such that a warp meets no bank twice where it reads `unit` bytes of every `step`th line.

        Padding comes only after whole turns through the banks, so writing them in order meets none twice either.
        """
        units, rest = divmod(width * itemsize, unit)
        if rest or not units:
            return cls(index(width))
        places = BANKS // unit
        return cls(index(width), max(step, places // math.gcd(units, places)), unit // itemsize)

    def offset(self, line: Expr, position: Expr) -> Expr:
        return line * self.width + line // self.group * self.padding + position

    def size(self, lines: int) -> int:
        return lines * number(self.width) + lines // self.group * self.padding


@dataclass(frozen=True)
class Tile:
    """A factor's place in shared memory, where it lies the way it does in global memory."""

    factor: Factor
    side: int
    depth: int
    lines: Lines
    copies: int  # in the ring that a pipeline goes round

    @property
    def width(self) -> int:
        return number(self.lines.width)

    @property
    def run(self) -> int:
        """The elements that one access copies."""
        return math.gcd(self.factor.run, self.width)

    @property
    def accesses(self) -> int:
        return self.side * self.depth // self.run

    @property
    def size(self) -> int:
        """Of one copy, in elements."""
        lines, itemsize = self.side if self.factor.lies_along_depth else self.depth, self.factor.value.dtype.itemsize
        return _aligned(self.lines.size(lines) * itemsize) // itemsize

    @property
    def nbytes(self) -> int:
        return self.copies * self.size * self.factor.value.dtype.itemsize


@dataclass(frozen=True)
class Nest:
    """How one stage's loops run."""

    roles: Roles
    family: Family
    columns: Spread
    depth: Spread
    tiles: tuple[Tile, ...] = ()

    @property
    def across(self) -> Spread:
        return self.columns if self.roles.columns else self.depth


@dataclass(frozen=True)
class Home:
    """Where a block keeps its rows of a temporary."""

    tensor: Tensor
    scope: Scope
    lines: Lines
    count: int  # of lines
    is_by_position: bool  # whether it has one tile of columns, and not all of them
    is_transposed: bool = False  # whether a line is a column, and not a row

    @property
    def shared(self) -> int:
        return _aligned(self.lines.size(self.count) * self.tensor.dtype.itemsize) if self.scope == "shared" else 0


@dataclass(frozen=True)
class Tiling:
    threads: int
    rows: Spread
    nests: tuple[Nest, ...]
    homes: tuple[Home, ...]
    splits: int  # blocks that share one tile's depth
    softmax: Softmax | None  # if it runs online
    relay: Lines | None  # if the last stage's results go through shared memory

    @property
    def shared(self) -> int:
        """The bytes of shared memory that a block needs, at most."""
        partials = sum(
            _aligned(digit.size * self.rows.size * nest.roles.stage.root.target.dtype.itemsize)
            for nest in self.nests
            for digit in nest.depth.warp_digits
        )
        tiles = sum(tile.nbytes for nest in self.nests for tile in nest.tiles)
        itemsize = self.nests[-1].roles.stage.stores[0][0].dtype.itemsize
        results = _aligned(self.relay.size(self.rows.size) * itemsize) if self.relay else 0
        return max(partials + tiles, results) + sum(home.shared for home in self.homes)


def _aligned(nbytes: int) -> int:
    return nbytes + -nbytes % WIDEST_ACCESS
