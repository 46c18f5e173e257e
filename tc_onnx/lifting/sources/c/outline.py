"""Splits a file into its declarations and functions by their brackets alone."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tc_onnx.errors import InputError
from tc_onnx.lifting.sources.c.preprocessing import Token
from tc_onnx.lifting.sources.choice import Candidate

Item = Sequence[Token]

_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_HARNESS = re.compile(
    r"v?[fs]?n?(printf|scanf)|f?(puts|gets|putc|getc)|putchar|getchar|f(open|read|write)|mmap"
    r"|s?(rand|random|drand48)|time|clock|clock_gettime|gettimeofday|omp_get_wtime"
)
KEYWORD = re.compile(
    r"auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|inline|int|long|register"
    r"|restrict|return|short|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|_[A-Z][a-z_]+"
)


def candidate(name: str, item: Item) -> Candidate:
    texts = [token.text for token in item]
    calls = {callee for callee, after in pairwise(texts) if after == "("}
    return Candidate(name, "for" in texts or "while" in texts, calls, any(map(_HARNESS.fullmatch, calls)))


def _closing(tokens: Sequence[Token], opening: int) -> int:
    """Only brackets of its own kind count."""
    pair, depth = {"(": "()", "{": "{}"}[tokens[opening].text], 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].text == pair[0]) - (tokens[at].text == pair[1])
        if depth == 0:
            return at
    raise InputError(f"line {tokens[opening].line}: this '{pair[0]}' is not closed")


def _without_extensions(tokens: Sequence[Token]) -> Iterator[Token]:
    """Attributes that change a type or run code stay, and the parser stops at them."""
    texts = [token.text for token in tokens]
    dropped: set[int] = set()
    for at, token in enumerate(tokens):
        if texts[at : at + 2] == ["__attribute__", "("]:
            span = range(at, _closing(tokens, at + 1) + 1)
            if not any(re.search(r"vector_(size|type)|^_*(mode|cleanup)_*$", texts[inside]) for inside in span):
                dropped.update(span)
        elif texts[at : at + 2] == ["extern", '"C"']:
            dropped.update([at, at + 1], [at + 2, _closing(tokens, at + 2)] if texts[at + 2 : at + 3] == ["{"] else [])
        if at not in dropped:
            yield token


def items(tokens: Sequence[Token]) -> Iterator[Item]:
    tokens = list(_without_extensions(tokens))
    start = at = 0
    while at < len(tokens):
        text = tokens[at].text
        if text == "}":
            raise InputError(f"line {tokens[at].line}: this '}}' closes nothing")
        if text == "{":
            ends = at > 0 and tokens[at - 1].text in (")", ";")
            at = _closing(tokens, at)
        else:
            ends = text == ";" and not _declares_parameters(tokens, start, at)
        at += 1
        if ends or at == len(tokens):
            yield tokens[start:at]
            start = at


def _declares_parameters(tokens: Sequence[Token], start: int, end: int) -> bool:
    """Whether the last declaration belongs to a function in the old style: `f(a, n) float *a; int n; {`."""
    found = re.fullmatch(r"[\w* ]+\( (\w+(?: , \w+)*) \) (\w.*)", " ".join(token.text for token in tokens[start:end]))
    return found is not None and not set(found[1].split(" , ")).isdisjoint(found[2].rpartition(";")[2].split())


def function_name(item: Item) -> str | None:
    """The name before the last outermost parentheses of the heading, if the item is a function."""
    if item[-1].text != "}":
        return None
    name, depth = None, 0
    for before, token in pairwise(item):
        depth += _NESTING.get(before.text, 0)
        if token.text == "{":
            return name if before.text in (")", ";") else None
        if token.text == "(" and depth == 0 and before.text.isidentifier() and not KEYWORD.fullmatch(before.text):
            name = before.text
    return None
