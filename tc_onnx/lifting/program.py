"""A loop program, whichever language it came in: steps that store the language's own expressions, one at a time.

Each variable is a `Tensor` with a name of its own, and a scalar is one of rank 0. A `Var` is a size: an extent of an
array, or the value on entry of the integer parameter that has its name. A scalar holds 0 until something is stored.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Const, Expr, Read, Tensor, call, cast
from tc_onnx.lang.traverse import rewrite


class Refusal(InputError):
    """The source is sound, but it cannot be lifted."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line, self.reason = line, reason


@dataclass(frozen=True)
class Store:
    line: int
    target: Read
    value: Expr  # of the target's type


@dataclass(frozen=True)
class Allocate:
    """Makes a local array of zeros. Each of its extents is a `Var` of its own, which gets its value here."""

    line: int
    array: Tensor
    extents: tuple[Expr, ...]


@dataclass(frozen=True)
class Branch:
    line: int
    condition: Expr
    then: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Loop:
    """C's `for (; condition; advance) body`."""

    line: int
    condition: Expr
    body: Block
    advance: Block = ()


@dataclass(frozen=True)
class Skip:
    """Ends the body of the innermost loop, or outside all loops the program."""

    line: int


Step = Store | Allocate | Branch | Loop | Skip
Block = tuple[Step, ...]


@dataclass(frozen=True)
class Parameter:
    """An extent that the source does not state is a `Var` that nothing else mentions."""

    tensor: Tensor
    is_value: bool = False  # a number, so the caller does not see what is stored in it
    is_flat: bool = False  # a pointer: it has rank 1 here, and the caller's dense array may have any
    default: bool | int | float | None = None

    @property
    def name(self) -> str:
        return self.tensor.name


@dataclass(frozen=True)
class Program:
    name: str
    line: int
    parameters: tuple[Parameter, ...]
    body: Block
    returned: tuple[Tensor, ...] = ()  # variables, as they are at the end; several make a tuple
    counts_from_the_end: bool = False  # whether a subscript of -1 means the last element, as in Python

    def mapped(self, rule: Callable[[Expr], Expr]) -> Program:
        """Applies a rule to every part of every expression, the parameters' extents among them."""

        def resized(tensor: Tensor) -> Tensor:
            return Tensor(tensor.name, tensor.dtype, tuple(rewrite(extent, rule) for extent in tensor.shape))

        def changed(part: Any) -> Any:
            match part:
                case Expr():
                    return rewrite(part, lambda x: resized(x.tensor)(*x.subscripts) if isinstance(x, Read) else rule(x))
                case Tensor():
                    return resized(part)
                case tuple():
                    return tuple(map(changed, part))
            has_parts = isinstance(part, Program | Parameter | Step)
            return replace(part, **{k: changed(v) for k, v in vars(part).items()}) if has_parts else part

        program: Program = changed(self)
        return program


def counted(line: int, counter: Tensor, start: Expr, stop: Expr, step: Expr, body: Block) -> Block:
    """The counter goes from `start` towards `stop`, which it never takes. A step that is no literal counts as positive.

    The body must change neither the counter nor anything that `stop` and `step` read.
    """
    goes_down = isinstance(step, Const) and step.value < 0
    advance = Store(line, counter(), cast(counter() + step, counter.dtype))
    condition = call("gt" if goes_down else "lt", counter(), stop)
    return Store(line, counter(), cast(start, counter.dtype)), Loop(line, condition, body, (advance,))


def steps_in(block: Sequence[Step]) -> Iterator[Step]:
    """All steps at any depth, each before those inside it."""
    for step in block:
        yield step
        match step:
            case Branch(_, _, first, second) | Loop(_, _, first, second):
                yield from steps_in((*first, *second))


def expressions_of(step: Step) -> tuple[Expr, ...]:
    """Its own, without those of the steps inside it."""
    match step:
        case Store(_, target, value):
            return target, value
        case Allocate(_, _, extents):
            return extents
        case Branch(_, condition) | Loop(_, condition):
            return (condition,)
    return ()
