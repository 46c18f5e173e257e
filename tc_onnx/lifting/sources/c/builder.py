"""Collects a program's steps, and names its variables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.ir import Call, Expr, Read, Tensor, Var, index
from tc_onnx.lang.traverse import fresh_names, reads, rewrite_reads
from tc_onnx.lifting.program import Allocate, Block, Branch, Skip, Step, Store, steps_in
from tc_onnx.lifting.sources.c.arithmetic import converted, minus, plus, times
from tc_onnx.lifting.sources.c.faults import Obstacle

_MOST_COPIED_STEPS = 100_000
_EXACT = {"add": plus, "sub": minus, "mul": times}


class Builder:
    def __init__(self, line: int) -> None:
        self.line = line
        self.blocks: list[list[Step]] = [[]]  # those that are open, outermost first
        self.prologue: list[Step] = []
        self.names: set[str] = set()
        self.unchanging: set[Tensor] = set()  # parameters that are numbers, and that nothing stores to
        self._copied = 0
        self._is_on_entry = False

    def name(self, wanted: str) -> str:
        wanted = wanted.replace("$", "_")
        name = next(fresh_names(f"{wanted}_", self.names)) if wanted in self.names else wanted
        self.names.add(name)
        return name

    def scalar(self, name: str, dtype: DType) -> Read:
        return Tensor(self.name(name), dtype, ())()

    def size(self, array: str, axis: int) -> Var:
        return Var(self.name(f"{array}_size{axis}"), INDEX)

    def allocate(self, name: str, dtype: DType, extents: Sequence[Expr]) -> Tensor:
        """The name comes from `name`."""
        array = Tensor(name, dtype, tuple(self.size(name, axis) for axis in range(len(extents))))
        self.add(Allocate(self.line, array, tuple(extents)))
        return array

    def add(self, *steps: Step) -> None:
        self.blocks[-1].extend(steps)

    def store(self, target: Read, value: Expr) -> None:
        self.add(Store(self.line, target, converted(value, target.dtype)))

    @contextmanager
    def block(self, steps: list[Step] | None = None) -> Iterator[list[Step]]:
        self.blocks.append([] if steps is None else steps)
        yield self.blocks[-1]
        self.blocks.pop()

    @contextmanager
    def aside(self) -> Iterator[list[Step]]:
        """Takes steps out of the present block, for the caller to put back after others."""
        steps: list[Step] = []
        block, start = self.blocks[-1], len(self.blocks[-1])
        yield steps
        steps += block[start:]
        del block[start:]

    @contextmanager
    def as_on_entry(self) -> Iterator[None]:
        """For the types of parameters, when nothing has been stored yet."""
        self._is_on_entry = True
        yield
        self._is_on_entry = False

    def is_fixed(self, value: Expr) -> bool:
        """Whether it is the same throughout the program."""
        return all(read.tensor in self.unchanging for read in reads(value))

    def frozen(self, value: Expr, name: str) -> Expr:
        """The value as it is here, whatever is stored later."""
        if self.is_fixed(value):
            return value
        copy = self.scalar(name, value.dtype)
        self.store(copy, value)
        return copy

    def extent(self, value: Expr, name: str) -> Expr:
        return in_sizes(value) if self._is_on_entry or self.is_fixed(value) else self.frozen(value, name)

    def without_skips(self, block: Sequence[Step]) -> Block:
        """The same steps, for a place where a `Skip` would end more than this block."""
        self._copied += sum(1 for _ in steps_in(block))
        if self._copied > _MOST_COPIED_STEPS:
            raise Obstacle("'do' loops, calls or early returns are nested too deeply")
        for at, step in enumerate(block):
            if isinstance(step, Skip):
                return tuple(block[:at])
            if isinstance(step, Branch) and _may_skip(step):
                arms = (self.without_skips((*arm, *block[at + 1 :])) for arm in (step.then, step.otherwise))
                return (*block[:at], Branch(step.line, step.condition, *arms))
        return tuple(block)


def stored_in(block: Sequence[Step]) -> set[Tensor]:
    return {step.target.tensor for step in steps_in(block) if isinstance(step, Store)}


def in_sizes(extent: Expr) -> Expr:
    """An extent that reads only parameters, in terms of their values on entry. It overflows only if C's array does."""
    match extent:
        case Var():
            return extent
        case Read(tensor, ()) if not tensor.dtype.is_float:
            return Var(tensor.name, INDEX)
        case Call("cast", (inner,)) if not inner.dtype.is_float and extent.dtype.bits >= min(inner.dtype.bits, 32):
            return in_sizes(inner)
        case Call(name, operands) if name in _EXACT:
            return _EXACT[name](*map(in_sizes, operands))
    return index(rewrite_reads(extent, _on_entry))


def _on_entry(read: Read) -> Expr:
    return read if read.subscripts or read.dtype.is_float else converted(Var(read.tensor.name, INDEX), read.dtype)


def _may_skip(step: Step) -> bool:
    return isinstance(step, Skip) or (isinstance(step, Branch) and any(map(_may_skip, (*step.then, *step.otherwise))))
