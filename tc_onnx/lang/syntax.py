"""From text to syntax trees, and errors that point into the text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from tc_onnx.errors import InputError

Syntax = Tree[Token]


class SourceError(InputError):
    """A mistake in a comprehension, shown under its line with a caret."""

    def __init__(self, message: str, source: str, line: int, column: int) -> None:
        text = source.split("\n")[line - 1].rstrip()
        indent = "".join(c if c == "\t" else " " for c in text[: column - 1])
        super().__init__(f"line {line}: {message}\n    {text}\n    {indent}^")


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text()
    return Lark(grammar, parser="lalr", lexer="basic", start=["program", "expression"], propagate_positions=True)


def read_syntax(source: str, start: str) -> Syntax:
    try:
        return _parser().parse(source, start)
    except UnexpectedCharacters as error:
        raise SourceError(f"unknown character {error.char!r}", source, error.line, error.column) from None
    except UnexpectedToken as error:
        found = "the end of the text" if error.token.type == "$END" else repr(str(error.token))
        expected = ", ".join(sorted(map(_describe, error.accepts or error.expected)))
        message = f"found {found}, but expected one of: {expected}"
        raise SourceError(message, source, max(error.line, 1), error.column) from None


def _describe(terminal: str) -> str:
    if terminal == "$END":
        return "the end"
    pattern = _parser().get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower()


@contextmanager
def blame(source: str, place: Syntax | Token) -> Iterator[None]:
    """Points any input error that has no place yet at `place`."""
    try:
        yield
    except SourceError:
        raise
    except InputError as error:
        position = place if isinstance(place, Token) else place.meta
        raise SourceError(str(error), source, position.line or 1, position.column or 1) from None
