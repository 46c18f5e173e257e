"""MLIR text as a tree of tokens.

Each operation has a syntax of its own, so no grammar covers a file. But brackets always match, which is enough to read
past attributes, and past whole functions that are not lifted.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from tc_onnx.errors import InputError
from tc_onnx.lang.syntax import plain_text

T = TypeVar("T")

DEEPEST = 100

_TOKEN = re.compile(
    r"""//.* | @?"(?:[^"\\]|\\.)*" | %(?:\d+|[\w$.-]+)(?:\#\d+)?
      | 0x[0-9a-fA-F]+ | \d+(?:\.\d*(?:[eE][+-]?\d+)?)? | [@\#!^]?[A-Za-z_][\w$.]* | -> | <= | == | \S""",
    re.VERBOSE | re.ASCII,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_LONGEST_SHOWN = 40


@dataclass(frozen=True)
class Token:
    """An opening bracket holds what it encloses. A name holds what follows it in angle brackets."""

    text: str
    line: int
    inside: list[Token] = field(default_factory=list)

    @property
    def is_name(self) -> bool:
        return self.text.lstrip("#!_")[:1].isalpha()


def tokenize(source: str) -> list[Token]:
    """Aliases are replaced by what they stand for. Operations lose their locations and their flags."""
    root = Token("", 1)
    opened, aliases = [root], dict[str, Token]()
    for line, row in enumerate(plain_text(source).split("\n"), 1):
        for text in _TOKEN.findall(row):
            innermost = opened[-1]
            if text in _CLOSERS:
                if len(opened) > DEEPEST:
                    raise InputError(f"line {line}: brackets are nested more than {DEEPEST} deep")
                opened.append(Token(text, line))
            elif text == _CLOSERS.get(innermost.text):
                _attach(opened.pop(), opened[-1].inside)
            elif text in (")", "]", "}"):
                raise InputError(f"line {line}: this '{text}' closes nothing" + _still_open(innermost))
            elif text in aliases and innermost is not root:
                innermost.inside.append(replace(aliases[text], line=line))
            elif not text.startswith("//"):
                innermost.inside.append(Token(text, line))
            if len(opened) == 1:
                aliases |= _alias(root.inside[-3:], aliases)
    if len(opened) > 1:
        raise InputError(f"line {opened[-1].line}: this '{opened[-1].text}' is never closed")
    return root.inside


def _still_open(bracket: Token) -> str:
    return f"; the '{bracket.text}' in line {bracket.line} is still open" if bracket.text else ""


def _attach(group: Token, siblings: list[Token]) -> None:
    before = siblings[-1] if siblings else Token("", group.line)
    if (before.text, group.text) in (("loc", "("), ("fastmath", "<"), ("overflow", "<")):
        siblings.pop()
    elif group.text == "<" and before.is_name and not before.inside:
        siblings[-1] = replace(before, inside=group.inside)
    else:
        siblings.append(group)


def _alias(last: Sequence[Token], aliases: Mapping[str, Token]) -> dict[str, Token]:
    """What the last tokens define, as in `#map = affine_map<...>`."""
    match last:
        case [name, Token("="), value] if name.text[0] in "#!" and value.is_name:
            return {name.text: aliases.get(value.text, value)}
    return {}


class Cursor:
    """Reads the tokens of one level from left to right."""

    def __init__(self, group: Token) -> None:
        self._tokens, self._position = group.inside, 0
        self.line = group.line  # of the token that was read last

    @property
    def ahead(self) -> str:
        """The next token's text, which is empty at the end."""
        return self._tokens[self._position].text if self._position < len(self._tokens) else ""

    def next(self, wanted: str, pattern: str = ".+") -> Token:
        """`wanted` describes it, for an error."""
        if not re.fullmatch(pattern, self.ahead, re.ASCII):
            raise self.unexpected(wanted)
        token = self._tokens[self._position]
        self._position, self.line = self._position + 1, token.line
        return token

    def expect(self, text: str) -> Token:
        return self.next(f"'{text}'", re.escape(text))

    def accept(self, text: str) -> bool:
        return self.ahead == text and bool(self.expect(text))

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        text = self.next("a whole number of at most 64 bits", r"\d{1,20}|0x[0-9a-fA-F]{1,16}").text
        return sign * int(text, 16 if "x" in text else 10)

    def separated(self, read: Callable[[Cursor], T]) -> list[T]:
        """One or more items, with commas between them."""
        items = [read(self)]
        while self.accept(","):
            items.append(read(self))
        return items

    def bracketed(self, bracket: str, read: Callable[[Cursor], T]) -> list[T]:
        """Any number of items in brackets, with commas between them."""
        inner = Cursor(self.expect(bracket))
        items = inner.separated(read) if inner.ahead else []
        inner.finish()
        return items

    def skip_attributes(self) -> None:
        self.accept("{")

    def finish(self) -> None:
        if self.ahead:
            raise self.unexpected("a closing bracket")

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line}: {message}")

    def unexpected(self, wanted: str) -> InputError:
        if not self.ahead:
            return self.error(f"expected {wanted}, but found nothing more")
        line = self._tokens[self._position].line
        return InputError(f"line {line}: expected {wanted}, but found {self.ahead[:_LONGEST_SHOWN]!r}")
