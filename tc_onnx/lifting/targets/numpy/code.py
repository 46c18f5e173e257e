"""Python's syntax: expressions that know where they need brackets, and names that do not clash."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from itertools import chain, count
from typing import NamedTuple

WIDTH = 100
INDENT = "    "

_IMPORTS = {"sliding_window_view": "numpy.lib.stride_tricks", "special": "scipy", "bfloat16": "ml_dtypes"}
_BUILTINS = ("ValueError", "abs", "bool", "float", "int", "len", "max", "min")


class Level(IntEnum):
    CHOICE = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    POWER = auto()
    ATOM = auto()


class Code(NamedTuple):
    text: str
    level: Level = Level.ATOM
    is_weak: bool = False  # it may be one of Python's own numbers, which raises on a division by 0 and has no width

    def __str__(self) -> str:
        return self.text

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    def then(self, suffix: str) -> Code:
        return Code(self.at(Level.ATOM) + suffix)


def infix(left: Code, symbol: str, right: Code, level: Level) -> Code:
    associates = level not in (Level.COMPARISON, Level.POWER)
    text = f"{left.at(level if associates else level + 1)} {symbol} {right.at(level + 1)}"
    return Code(text, level, left.is_weak and right.is_weak)


def called(function: str, *args: Code | str) -> Code:
    return Code(f"{function}({', '.join(map(str, args))})")


def tuple_of(items: Sequence[object]) -> str:
    return f"({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def one_or_tuple(items: Sequence[object]) -> str:
    return str(items[0]) if len(items) == 1 else tuple_of(items)


def brackets(parts: list[str]) -> str:
    while len(parts) > 1 and parts[-1] == ":":
        parts.pop()
    return f"[{', '.join(parts)}]"


def filled(words: Iterable[str], indent: str) -> list[str]:
    """Lines that hold as many of the words as fit."""
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + len(word) < WIDTH:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return lines


class Names:
    """The source's own names stay as they are wherever Python allows, and whatever they hide gives way."""

    def __init__(self, wanted: Sequence[str]) -> None:
        self._taken = {name for name in wanted if _is_legal(name)}
        self.own = {name: name if _is_legal(name) else self.fresh(name) for name in wanted}
        self._hidden = frozenset(self.own.values())
        self._imports: dict[str, str] = {}
        self.np, self.unused = self._imported("numpy", "np"), self.fresh("_")

    def fresh(self, hint: str, *rather: str) -> str:
        stem = hint if hint.isidentifier() else re.sub(r"\W|^(?=\d)|^$", "_", hint, flags=re.ASCII)
        reserved = {*self._taken, *_BUILTINS, *_IMPORTS, "np", "numpy", "builtins"}
        choices = chain(
            rather, [stem], [f"{stem}_"] * (stem not in self._taken), (f"{stem}{serial}" for serial in count(2))
        )
        name = next(name for name in choices if name not in reserved and _is_legal(name))
        self._taken.add(name)
        return name

    def outer(self, name: str) -> str:
        """How to reach a builtin, or something that is imported from a module."""
        if name in _IMPORTS:
            return self._imported(name, name, f"from {_IMPORTS[name]} ")
        return f"{self._imported('builtins', 'builtins')}.{name}" if name in self._hidden else name

    @property
    def imports(self) -> list[str]:
        return sorted(self._imports.values(), key=lambda line: (line.startswith("from"), line))

    def _imported(self, name: str, alias: str, prefix: str = "") -> str:
        alias = next(each for each in chain([alias], (name + "_" * n for n in count())) if each not in self._hidden)
        self._taken.add(alias)
        self._imports[name] = f"{prefix}import {name}" + f" as {alias}" * (alias != name)
        return alias


def _is_legal(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and name != "__debug__"
