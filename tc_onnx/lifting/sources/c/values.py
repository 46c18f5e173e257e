"""What an expression or a name can stand for."""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tc_onnx.lang.ir import Expr, Tensor
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.sources.c.builder import Builder
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.pointers import NULL, Null, Place, Pointer, PointerVariable


@dataclass(frozen=True)
class Record:
    """A struct of the caller's, or a pointer to it. A member becomes a parameter when it is first used."""

    name: str
    make_member: Callable[[str], Meaning]
    members: dict[str, Meaning] = field(default_factory=dict)

    def member(self, name: str) -> Meaning:
        if name not in self.members:
            self.members[name] = self.make_member(name)
        return self.members[name]

    def check_unchanged(self, changed: Set[Tensor]) -> None:
        """For a function that takes a copy of the struct, and is given the struct itself."""
        for name, member in self.members.items():
            if isinstance(member, Record):
                member.check_unchanged(changed)
            elif isinstance(member, Place) and member.address.array in changed:
                raise Obstacle(f"'{name}' is changed in a copy of the struct '{self.name}'")


@dataclass(frozen=True)
class Memory:
    """What `malloc` gives. It becomes an array when a pointer with a type takes it."""

    size: Expr  # in bytes
    is_cleared: bool


Value = Expr | Pointer | Null | Record | Memory | None  # None is what a `void` function gives
Meaning = Value | Place | PointerVariable
V = TypeVar("V", bound=Value)


def value_of(meaning: Meaning) -> Value:
    return meaning.value() if isinstance(meaning, Place | PointerVariable) else meaning


def as_number(value: Value) -> Expr:
    if value is None:
        raise Mistake("a value is needed, and this gives none")
    if not isinstance(value, Expr):
        raise Obstacle("a pointer or a struct is used as a number")
    return value


def as_pointer(value: Value) -> Pointer:
    if isinstance(value, Pointer):
        return value
    if isinstance(value, Record):
        raise Obstacle(f"'{value.name}' is used as an array of structs")
    if isinstance(value, Memory):
        raise Obstacle("new memory is used before a pointer variable holds it")
    if value is NULL:
        raise Obstacle("a null pointer is used as an array")
    raise Mistake("an array or a pointer is needed here")


def kept(builder: Builder, value: V, changed: Set[Tensor]) -> V:
    """The value as it is here, for use after steps that store to those variables."""

    def keep(part: Any) -> Any:
        if isinstance(part, Pointer):
            return replace(part, subscripts=tuple(map(keep, part.subscripts)))
        if isinstance(part, Memory):
            return replace(part, size=keep(part.size))
        is_stale = isinstance(part, Expr) and any(read.tensor in changed for read in reads(part))
        return builder.frozen(part, "earlier") if is_stale else part

    result: V = keep(value) if changed else value
    return result
