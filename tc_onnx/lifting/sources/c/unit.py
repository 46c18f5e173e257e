"""Splits a file into its declarations and functions, and parses each alone, so that a fault in one spoils no other."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from pycparser import c_ast
from pycparser.c_parser import CParser, ParseError

from tc_onnx.errors import InputError
from tc_onnx.lifting.sources.c.headers import TYPEDEFS
from tc_onnx.lifting.sources.c.preprocessing import Source, Token
from tc_onnx.lifting.sources.c.syntax import definitions_in
from tc_onnx.lifting.sources.choice import Candidate

Item = Sequence[Token]

_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_HARNESS = re.compile(
    r"v?[fs]?n?(printf|scanf)|f?(puts|gets|putc|getc)|putchar|getchar|f(open|read|write)|mmap"
    r"|s?(rand|random|drand48)|time|clock|clock_gettime|gettimeofday|omp_get_wtime"
)
_KEYWORD = re.compile(
    r"auto|break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|inline|int|long|register"
    r"|restrict|return|short|signed|sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while|_[A-Z][a-z_]+"
)


class Unit:
    def __init__(self, source: Source) -> None:
        self.unread = source.unread
        self.sizes = {name.text for bracket, name in pairwise(source.tokens) if bracket.text == "["}  # at most these
        self.definitions: dict[str, c_ast.Node] = {}  # in the file's order
        self.functions: dict[str, Item] = {}
        self._parsed: dict[str, c_ast.FuncDef] = {}
        self._unparsed: list[tuple[Item, InputError]] = []
        for item in _items(list(_without_extensions(source.tokens))):
            if name := _function_name(item):
                self.functions[name] = item
            else:
                self._define(item)

    def candidates(self, wanted: str | None) -> list[Candidate]:
        """The functions of headers count only if the file has none of its own, or one of them is wanted."""
        if not self.functions and self._unparsed:
            raise self._unparsed[-1][1]
        own = [name for name, item in self.functions.items() if not item[0].is_included or name == wanted]
        return [_candidate(name, self.functions[name]) for name in own or self.functions]

    def function(self, name: str) -> c_ast.FuncDef:
        if name not in self._parsed:
            self._parsed[name] = self._parse(self.functions[name])[-1]
        return self._parsed[name]

    def fault_in(self, name: str) -> InputError | None:
        """What is wrong with a declaration that may have been meant to define this name."""
        return next((error for item, error in self._unparsed if any(token.text == name for token in item)), None)

    def missing(self, name: str) -> str:
        lost = " or ".join(dict.fromkeys(header for header in self.unread if header[0] == '"'))
        return f"'{name}' is not defined" + f"; it may be in {lost}, which was not found" * bool(lost)

    def _define(self, item: Item) -> None:
        try:
            nodes = self._parse(item)
        except InputError as error:
            self._unparsed.append((item, error))
            return
        for name, node in chain.from_iterable(map(definitions_in, nodes)):
            if name not in self.definitions or "extern" not in getattr(node, "storage", ()):
                self.definitions[name] = node

    def _is_type(self, name: str) -> bool:
        return isinstance(self.definitions[name], c_ast.Typedef) if name in self.definitions else name in TYPEDEFS

    def _parse(self, item: Item) -> list[c_ast.Node]:
        # The parser needs to know only which names are types.
        types = [name for name in dict.fromkeys(token.text for token in item) if self._is_type(name)]
        pieces, line = [f"typedef int {name};" for name in types], 0
        for token in item:
            pieces.append(token.text if token.line == line else f"\n#line {token.line}\n{token.text}")
            line = token.line
        try:
            return list(CParser().parse(" ".join(pieces)).ext[len(types) :])
        except RecursionError:
            raise InputError(f"line {item[0].line}: this is nested too deeply") from None
        except (ParseError, ValueError, AssertionError, AttributeError) as error:  # some faults trip the parser up
            raise self._explained(item, str(error)) from None

    def _explained(self, item: Item, message: str) -> InputError:
        found = re.match(r":(\d+)(?::\d+)?: (.*)", message)
        line, detail = (int(found[1]), found[2]) if found else (item[-1].line, message.rpartition(": ")[2])
        if any(token.text in ("template", "namespace", "std") for token in item if token.line <= line):
            return InputError(f"line {line}: this is C++, and only C can be read")
        if (unknown := self._unknown_type(item)) and unknown.line <= line:
            return self.fault_in(unknown.text) or InputError(f"line {unknown.line}: {self.missing(unknown.text)}")
        detail = re.sub(r"^before: (.*)", r"before '\1'", detail)
        return InputError(f"line {line}: syntax error: {detail[:1].lower()}{detail[1:]}")

    def _unknown_type(self, item: Item) -> Token | None:
        """The first name that stands where only a type can."""
        texts = [";", *(token.text for token in item), ";", ";"]
        body = texts.index("{") if "{" in texts else len(texts)
        for at, token in enumerate(item):
            before, name, after, second = texts[at : at + 4]
            if not name.isidentifier() or _KEYWORD.fullmatch(name) or self._is_type(name):
                continue
            starts = before in (";", "{", "}", "(", ",", "const", "static", "inline", "register", "extern", "typedef")
            if starts and (after.isidentifier() or (after == "*" and (at < body or second in ("*", ")")))):
                return token
        return None


def _candidate(name: str, item: Item) -> Candidate:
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


def _items(tokens: Sequence[Token]) -> Iterator[Item]:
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


def _function_name(item: Item) -> str | None:
    """The name before the last outermost parentheses of the heading, if the item is a function."""
    if item[-1].text != "}":
        return None
    name, depth = None, 0
    for before, token in pairwise(item):
        depth += _NESTING.get(before.text, 0)
        if token.text == "{":
            return name if before.text in (")", ";") else None
        if token.text == "(" and depth == 0 and before.text.isidentifier() and not _KEYWORD.fullmatch(before.text):
            name = before.text
    return None
