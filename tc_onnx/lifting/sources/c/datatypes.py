"""C's types. A number's type is the language's own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, FLOAT, DType
from tc_onnx.lang.ir import Expr, index
from tc_onnx.lifting.sources.c.arithmetic import times
from tc_onnx.lifting.sources.c.faults import Obstacle


@dataclass(frozen=True)
class ArrayOf:
    inner: Type
    extent: Expr | None  # it keeps its value for as long as the type is in use


@dataclass(frozen=True)
class PointerTo:
    inner: Type


@dataclass(frozen=True)
class Struct:
    members: tuple[Any, ...]  # their declarations


@dataclass(frozen=True)
class Opaque:
    """A type that is no obstacle until something needs a value of it."""

    name: str


Type = DType | ArrayOf | PointerTo | Struct | Opaque
VOID = Opaque("void")
_WIDTHS = {"char": 8, "short": 16, "long": 64, "int": 32, "signed": 32, "unsigned": 32}


def basic_type(words: Sequence[str]) -> Type | None:
    """None for the name of a typedef."""
    if not {"void", "_Complex", "__int128"}.isdisjoint(words) or {"long", "double"}.issubset(words):
        return Opaque(" ".join(words))
    for word, dtype in (("double", DOUBLE), ("float", FLOAT), ("_Bool", BOOL)):
        if word in words:
            return dtype
    bits = next((bits for word, bits in _WIDTHS.items() if word in words), None)
    return BY_NAME[f"{'u' * ('unsigned' in words)}int{bits}"] if bits else None


def levels(of: Type) -> list[ArrayOf | PointerTo]:
    """One for each subscript that it takes, outermost first."""
    return [of, *levels(of.inner)] if isinstance(of, ArrayOf | PointerTo) else []


def has_pointers(of: Type) -> bool:
    return any(isinstance(level, PointerTo) for level in levels(of))


def element_type(of: Type) -> DType:
    match of:
        case ArrayOf(inner) | PointerTo(inner):
            return element_type(inner)
        case DType():
            return of
        case Struct():
            raise Obstacle("a struct can be lifted only as a parameter or a global, and not in an array")
    raise Obstacle(f"data of type '{of.name}' cannot be lifted")


def element_count(of: Type) -> Expr:
    if not isinstance(of, ArrayOf):
        return index(1)
    if of.extent is None:
        raise Obstacle("the size of an array is needed, and its declaration does not give it")
    return times(of.extent, element_count(of.inner))


def bytes_in(of: Type) -> Expr:
    if isinstance(of, ArrayOf):
        return times(element_count(ArrayOf(VOID, of.extent)), bytes_in(of.inner))
    return index(8 if isinstance(of, PointerTo) else element_type(of).itemsize)
