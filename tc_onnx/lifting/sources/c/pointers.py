"""A pointer is an array that is known while translating, and subscripts that are known when the program runs."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.ir import Expr, Read, Tensor
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.program import Step
from tc_onnx.lifting.sources.c.arithmetic import FALSE, ONE, TRUE, ZERO, binary, minus, operation, plus, times
from tc_onnx.lifting.sources.c.builder import Builder
from tc_onnx.lifting.sources.c.datatypes import VOID, ArrayOf, PointerTo, Type, element_count, element_type, levels
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle


class Reshaped(Exception):
    """An array's use shows that it needs another layout, and the translation starts again with that."""

    def __init__(self, array: str, row_length: Expr | None = None) -> None:
        self.array, self.row_length = array, row_length  # without rows, it is flat


@dataclass(frozen=True)
class Pointer:
    array: Tensor
    subscripts: tuple[Expr, ...]
    target: Type
    is_dense: bool = True  # rows that are reached through pointers need not follow one another

    @classmethod
    def to_scalar(cls, variable: Read) -> Pointer:
        return cls(variable.tensor, (), variable.dtype)

    @classmethod
    def to_start(cls, array: Tensor, target: Type, is_dense: bool = True) -> Pointer:
        return cls(array, (ZERO,) * len(array.shape), target, is_dense)

    @property
    def element(self) -> Read:
        return self.array(*self.subscripts)

    @property
    def axis(self) -> int:
        """The one that it moves along. In a flat array, that is the only one."""
        return max(0, len(self.subscripts) - 1 - len(levels(self.target)))

    @property
    def stride(self) -> Expr:
        if self.target == VOID:
            raise Obstacle("arithmetic on a 'void *' cannot be lifted")
        return element_count(self.target) if len(self.subscripts) == 1 else ONE

    def moved(self, symbol: str, count: Expr) -> Pointer:
        if count is ZERO:
            return self
        if not self.subscripts:
            raise Obstacle(f"a pointer to the number '{self.array.name}' is used as an array")
        subscripts = list(self.subscripts)
        subscripts[self.axis] = (plus if symbol == "+" else minus)(subscripts[self.axis], times(count, self.stride))
        return replace(self, subscripts=tuple(subscripts))

    def seen_as(self, target: Type) -> Pointer:
        """The result of a cast, or of an assignment's conversion. A pointer that may cross rows needs a flat array."""
        if target == VOID:
            return replace(self, target=target)
        if element_type(target) != self.array.dtype:
            raise Obstacle(f"'{self.array.name}' holds {self.array.dtype}, and is used as {element_type(target)}")
        if not self.is_dense or any(isinstance(level, PointerTo) for level in levels(target)):
            if target != self.target:
                raise Obstacle(f"'{self.array.name}' is used both as one block and as pointers to rows")
        elif len(self.subscripts) > 1:
            is_at_start = isinstance(target, DType) and all(each is ZERO for each in self.subscripts[:-1])
            if is_at_start or target != self.target:
                raise Reshaped(self.array.name)
        return replace(self, target=target)

    def compared(self, symbol: str, other: Pointer) -> Expr:
        if self.array is not other.array:
            raise Obstacle(f"pointers into '{self.array.name}' and '{other.array.name}' are compared")
        if self.axis != other.axis:
            raise Mistake("pointers of different types are compared")
        result = binary(symbol, self._position(), other._position())
        return operation("trunc_div", result, self.stride) if symbol == "-" and self.stride is not ONE else result

    def _position(self) -> Expr:
        position = ZERO
        for axis, subscript in enumerate(self.subscripts[: self.axis + 1]):
            position = plus(times(position, self.array.shape[axis]) if self.is_dense else ZERO, subscript)
        return position


class Null:
    """The null pointer. No array is taken to be null."""


NULL = Null()


def compared(symbol: str, left: Pointer | Null, right: Pointer | Null) -> Expr:
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        return left.compared(symbol, right)
    if symbol not in ("==", "!="):
        raise Mistake(f"'{symbol}' is applied to a null pointer")
    return TRUE if (left is right) == (symbol == "==") else FALSE


@dataclass(frozen=True)
class Place:
    """What a pointer points to: a number, an array or a row."""

    address: Pointer

    def value(self) -> Expr | Pointer:
        target = self.address.target
        if isinstance(target, ArrayOf | PointerTo):
            return replace(self.address, target=target.inner)
        if not isinstance(target, DType):
            raise Mistake("a 'void *' is followed")
        return self.address.element


class PointerVariable:
    """It may point into several arrays in turn, as long as each use can tell which."""

    def __init__(self, builder: Builder, name: str, target: Type, *, moves: bool) -> None:
        self.builder, self.name, self.target, self.moves = builder, name, target, moves
        self._pointer: Pointer | Null | None = None
        self._offsets: dict[int, Read] = {}
        self._has_switched = False
        # Blocks are told apart by identity. These are where it was given its present array,
        self._homes: list[list[Step]] = []
        # and these where it was used with an array that it had brought in from outside.
        self._entered: list[list[Step]] = []

    def value(self) -> Pointer | Null:
        if self._pointer is None:
            raise Obstacle(f"the pointer '{self.name}' is used before it is set")
        depths = [depth for depth, block in enumerate(self.builder.blocks) if _is_among(block, self._homes)]
        if not depths and self._has_switched:
            raise self._uncertain()
        self._entered += self.builder.blocks[depths[-1] + 1 if depths else 0 :]
        return self._pointer

    def assign(self, new: Pointer | Null) -> None:
        if self._pointer is not None and _array_of(new) is not _array_of(self._pointer):
            if any(_is_among(block, self._entered) for block in self.builder.blocks):
                raise self._uncertain()
            self._homes, self._has_switched = [], True
        self._homes.append(self.builder.blocks[-1])
        self._pointer = self._held(new) if isinstance(new, Pointer) else new

    def _held(self, new: Pointer) -> Pointer:
        subscripts = list(new.subscripts)
        for axis in reversed(range(min(new.axis + 1, len(subscripts)))):
            name = f"{self.name}_{'offset' if axis == len(subscripts) - 1 else 'row'}"
            if not self.moves:
                subscripts[axis] = self.builder.frozen(subscripts[axis], name)
                continue
            if axis not in self._offsets:
                self._offsets[axis] = self.builder.scalar(name, INDEX)
            if subscripts[axis] is not self._offsets[axis]:
                if any(self._offsets[axis] in reads(outer) for outer in subscripts[:axis]):
                    raise Obstacle(f"the row that '{self.name}' moves to depends on where it is in this one")
                self.builder.store(self._offsets[axis], subscripts[axis])
            subscripts[axis] = self._offsets[axis]
        return replace(new, subscripts=tuple(subscripts))

    def _uncertain(self) -> Obstacle:
        return Obstacle(f"which array '{self.name}' points into depends on how the program got here")


def _array_of(pointer: Pointer | Null) -> Tensor | None:
    return pointer.array if isinstance(pointer, Pointer) else None


def _is_among(block: list[Step], blocks: list[list[Step]]) -> bool:
    return any(block is other for other in blocks)
