"""From text to syntax trees, and errors that point into the text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from tc_onnx.errors import InputError

Syntax = Tree[Token]

# Of brackets and of operations. It is more than fusion makes, and few enough for the passes that recurse.
DEEPEST = 128
TOO_DEEP = f"this is nested too deeply, past {DEEPEST} levels; compute a part of it in a statement of its own"

_OPERATIONS = ("infix", "prefix", "choice", "cast", "apply")
_MARGIN = 80  # how many characters of a line are shown on each side of the caret

_INSTEAD_OF_CHARACTERS = {
    "[": "subscripts go in round brackets",
    "]": "subscripts go in round brackets",
    ";": "a statement needs no terminator",
    "^": "write pow(a, b) or bit_xor(a, b)",
    "&": "write '&&' or bit_and(a, b)",
    "|": "write '||' or bit_or(a, b)",
    "~": "write '!' or bit_not(a)",
    "\N{MINUS SIGN}": "write '-'",
    "\N{MULTIPLICATION SIGN}": "write '*'",
}

# Habits from other languages, each as the text around the unexpected token, whose start `@` marks.
_INSTEAD_OF_HABITS = {
    r"\*@\*": "write pow(a, b)",
    r"/@[/*]": "a comment starts with '#', and '/' rounds integers down",
    r"@-=": "write '+=' and negate the value",
    r"@/=": "write '*=' and invert the value",
    r"@[+*]\s+=": "write it with no space before '='",
    r"->\s*@\w": "put the outputs in round brackets",
    r"\b(and|or|not)\s*@": "write '&&', '||' or '!'",
    r"\bif\s*@": "write a choice as 'c ? a : b'",
    r"\{\s*@\{|@\{\w+\}": "placeholders and doubled braces need 'constants='",
    r"@where\b": "a statement has one 'where', with commas between its clauses",
}

# Where the first terminal is expected, the words stand for all of them.
_EXPECTATIONS = {
    "NUMBER NAME TYPE EXTENT LPAR MINUS NOT": "an expression",
    "TIMES PLUS MINUS COMPARE AND OR QMARK": "an operator",
    "REDUCE ASSIGN": "'=' or a reduction such as '+=!'",
    "TYPE": "a type",
    "NAME": "a name",
    "$END": "the end",
}


class SourceError(InputError):
    """A mistake in a comprehension, shown under its line with a caret."""

    def __init__(self, message: str, source: str, line: int, column: int) -> None:
        text = source.split("\n")[line - 1]
        before, after = text[: column - 1], text[column - 1 :].rstrip()
        before = f"...{before[-_MARGIN:]}" if len(before) > _MARGIN else before
        after = f"{after[:_MARGIN]}..." if len(after) > _MARGIN else after
        indent = "".join(c if c == "\t" else " " for c in before)
        super().__init__(f"line {line}: {message}\n    {before}{after}\n    {indent}^")


def plain_text(source: str) -> str:
    """Without a byte order mark, and with one kind of line end."""
    return re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))


@cache
def _parser(start: str) -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text()
    return Lark(grammar, parser="lalr", lexer="basic", start=start, propagate_positions=True)


def read_syntax(source: str, start: str) -> Syntax:
    _limit_brackets(source)
    try:
        tree = _parser(start).parse(source)
    except UnexpectedCharacters as error:
        advice = _INSTEAD_OF_CHARACTERS.get(error.char, "remove it, or start a comment with '#'")
        raise SourceError(f"unknown character {error.char!r}; {advice}", source, error.line, error.column) from None
    except UnexpectedToken as error:
        found = "the end of the text" if error.token.type == "$END" else repr(str(error.token))
        message = f"found {found}, but expected {_describe(set(error.accepts or error.expected))}"
        message += "" if error.token.type == "$END" else _about_habits(source, error.token.start_pos or 0)
        raise SourceError(message, source, max(error.line, 1), error.column) from None
    _limit_operations(source, tree)
    return tree


def _about_habits(source: str, position: int) -> str:
    marked = "@".join(side.replace("@", "") for side in (source[:position][-_MARGIN:], source[position:][:_MARGIN]))
    return next((f"; {advice}" for habit, advice in _INSTEAD_OF_HABITS.items() if re.search(habit, marked)), "")


def _describe(terminals: set[str]) -> str:
    words = []
    for group, phrase in _EXPECTATIONS.items():
        if group.split()[0] in terminals:
            words.append(phrase)
            terminals = terminals.difference(group.split())
    return " or ".join(
        [*words, *sorted(repr(_parser("program").get_terminal(name).pattern.value) for name in terminals)]
    )


def _limit_brackets(source: str) -> None:
    depth = 0
    for line, text in enumerate(source.split("\n"), 1):
        for column, character in enumerate(text.partition("#")[0], 1):
            depth += (character == "(") - (character == ")")
            if depth > DEEPEST:
                raise SourceError(TOO_DEEP, source, line, column)


def _limit_operations(source: str, root: Syntax) -> None:
    pending = [(root, 0)]
    while pending:
        tree, depth = pending.pop()
        depth += tree.data in _OPERATIONS
        if depth > DEEPEST:
            raise SourceError(TOO_DEEP, source, tree.meta.line, tree.meta.column)
        pending += [(child, depth) for child in tree.children if isinstance(child, Tree)]


@contextmanager
def blame(source: str, place: Syntax | Token) -> Iterator[None]:
    """Points any input error that has no place yet at `place`."""
    try:
        yield
    except SourceError:
        raise
    except (InputError, RecursionError) as error:
        # Within the limit, a product of sums can still be multiplied out into a sum that is far past it.
        message = TOO_DEEP if isinstance(error, RecursionError) else str(error)
        position = place if isinstance(place, Token) else place.meta
        raise SourceError(message, source, position.line or 1, position.column or 1) from None
