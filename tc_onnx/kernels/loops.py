"""The loop IR. Its values are the language's expressions, with flat addresses and vector types.

It has these operators beyond the language's:

    blend(c, a, b)             `c ? a : b` with both arms evaluated; a vector `c` has all bits set or none
    splat(x), vector(x, ...)   a vector from scalars
    address(element)           for an intrinsic; nothing is loaded
    first_lanes(n)             the mask that holds in the first `n` lanes
    lane(v, n)                 a scalar from a vector
    bitcast(v)                 the same bits as another type
    greater(a, b)              `a > b ? a : b`, which is one instruction; likewise `lesser`
    accumulate(a, b, c)        `fma(a, b, c)` where `c` is the value to overwrite
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from tc_onnx.lang.dtypes import BY_NAME, DType
from tc_onnx.lang.ir import Expr, Node, Var

Scope = Literal["input", "output", "scratch", "shared", "registers"]

QUAD = 4  # floats, in the part of a vector within which shuffles are cheap


class Fault(IntEnum):
    """Why a kernel stopped. `runtime.h` has the same numbers."""

    INDEX_OUT_OF_RANGE = 1
    DIVISION_BY_ZERO = 2
    OUT_OF_MEMORY = 3

    @property
    def message(self) -> str:
        return f"the kernel stopped: {self.name.lower().replace('_', ' ')}"


@dataclass(frozen=True, eq=False)
class Buffer(Node):
    name: str
    dtype: DType
    size: Expr
    scope: Scope
    padded: bool = False  # whether a whole vector may be read or written where only some lanes count


class Counter(Var):
    """An index that lowering made. Being of another class, it is never a size of the same name."""


class Local(Var):
    """A computed value with a name. Unlike an index or a size, nothing is known of its range."""

    depends_on_data = True


@dataclass(frozen=True, eq=False)
class Load(Expr):
    """One element, or with a vector type, as many consecutive ones as it has lanes."""

    buffer: Buffer
    offset: Expr
    dtype: DType
    depends_on_data = True

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.offset,)

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return Load(self.buffer, operands[0], self.dtype)

    def at(self, offset: Expr, dtype: DType) -> Load:
        return Load(self.buffer, offset, dtype)


@dataclass(frozen=True, eq=False)
class Either(Expr):
    """A pointer: to an element of `buffer` if the condition holds, and otherwise to the start of `other`."""

    condition: Expr
    buffer: Buffer
    offset: Expr
    other: Buffer
    dtype = BY_NAME["uint64"]
    depends_on_data = True

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.condition, self.offset

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return Either(operands[0], self.buffer, operands[1], self.other)


@dataclass(frozen=True, eq=False)
class IndirectLoad(Load):
    """Its offset counts from a pointer. `buffer` is the shortest that the pointer may lead to."""

    pointer: Expr

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.offset, self.pointer

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return IndirectLoad(self.buffer, operands[0], self.dtype, operands[1])

    def at(self, offset: Expr, dtype: DType) -> Load:
        return IndirectLoad(self.buffer, offset, dtype, self.pointer)


@dataclass(frozen=True, eq=False)
class QuadLoad(Load):
    """A vector in which each 16 bytes are consecutive elements, and lie `stride` elements after those before."""

    stride: int

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return QuadLoad(self.buffer, operands[0], self.dtype, self.stride)


@dataclass(frozen=True, eq=False)
class PartialLoad(Load):
    """A vector of which only the first `count` lanes touch memory. The others read as 0."""

    count: Expr
    pointer: Expr | None  # as that of an indirect load

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.offset, self.count, *filter(None, [self.pointer])

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return PartialLoad(self.buffer, operands[0], self.dtype, operands[1], self.pointer and operands[2])


@dataclass(frozen=True)
class Declare:
    variable: Var
    value: Expr | None


@dataclass(frozen=True)
class Assign:
    variable: Var
    value: Expr


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    offset: Expr
    value: Expr
    count: Expr | None = None  # of a vector's lanes, unless all are stored


@dataclass(frozen=True)
class Prefetch:
    """A hint that an element will be read soon. It may lie outside the buffer."""

    buffer: Buffer
    offset: Expr
    is_urgent: bool  # whether it belongs in the nearest cache


@dataclass(frozen=True)
class For:
    variable: Var
    start: Expr
    stop: Expr
    body: list[Step]
    is_unrolled: bool = False  # by the target's compiler, in full


@dataclass(frozen=True)
class If:
    condition: Expr
    body: list[Step]
    otherwise: list[Step]


@dataclass(frozen=True)
class Fail:
    fault: Fault


@dataclass(frozen=True)
class Intrinsic:
    """Something that only one target can do, such as a barrier or a tile's multiply-accumulate.

    It may write to the variables and the elements among its arguments.
    """

    name: str
    arguments: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Comment:
    text: str


Step = Declare | Assign | Store | Prefetch | For | If | Fail | Intrinsic | Comment


@dataclass(frozen=True)
class Program:
    """`body` runs once for each `task` below `tasks`, in any order or at once, each with its own scratch."""

    name: str
    tensors: tuple[Buffer, ...]
    sizes: tuple[Var, ...]
    scratch: tuple[Buffer, ...]
    task: Var
    tasks: Expr
    body: list[Step]
