"""A file's declarations and functions. Each is parsed alone, so that a fault in one spoils no other."""

import re
from itertools import chain, pairwise
from typing import Any

from pycparser import c_ast
from pycparser.c_lexer import CLexer
from pycparser.c_parser import CParser, ParseError

from tc_onnx.errors import InputError
from tc_onnx.lifting.sources.c.headers import TYPEDEFS
from tc_onnx.lifting.sources.c.outline import KEYWORD, Item, candidate, function_name, items
from tc_onnx.lifting.sources.c.preprocessing import Source, Token
from tc_onnx.lifting.sources.c.syntax import definitions_in
from tc_onnx.lifting.sources.choice import Candidate


class _Lexer(CLexer):  # type: ignore[misc]
    """Some of the parser's errors name no line."""

    last_line = 1

    def token(self) -> Any:
        if token := super().token():
            self.last_line = token.lineno
        return token


class Unit:
    def __init__(self, source: Source) -> None:
        self.unread = source.unread
        self.sizes = {name.text for bracket, name in pairwise(source.tokens) if bracket.text == "["}  # at most these
        self.definitions: dict[str, c_ast.Node] = {}  # in the file's order
        self.functions: dict[str, Item] = {}
        self._parsed: dict[str, c_ast.FuncDef] = {}
        self._unparsed: list[tuple[Item, InputError]] = []
        for item in items(source.tokens):
            if name := function_name(item):
                self.functions[name] = item
            else:
                self._define(item)

    def candidates(self, wanted: str | None) -> list[Candidate]:
        """The functions of headers count only if the file has none of its own, or one of them is wanted."""
        if not self.functions and self._unparsed:
            raise self._unparsed[-1][1]
        own = [name for name, item in self.functions.items() if not item[0].is_included or name == wanted]
        return [candidate(name, self.functions[name]) for name in own or self.functions]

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
        parser = CParser(lexer=_Lexer)
        try:
            return list(parser.parse(" ".join(pieces)).ext[len(types) :])
        except RecursionError:
            raise InputError(f"line {item[0].line}: this is nested too deeply") from None
        except (ParseError, ValueError, AssertionError, AttributeError) as error:  # some faults trip the parser up
            raise self._explained(item, str(error), parser.clex.last_line) from None

    def _explained(self, item: Item, message: str, last_line: int) -> InputError:
        found = re.match(r":(\d+)(?::\d+)?: (.*)", message)
        line, detail = (int(found[1]), found[2]) if found else (last_line, message.rpartition(": ")[2])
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
            if not name.isidentifier() or KEYWORD.fullmatch(name) or self._is_type(name):
                continue
            starts = before in (";", "{", "}", "(", ",", "const", "static", "inline", "register", "extern", "typedef")
            if starts and (after.isidentifier() or (after == "*" and (at < body or second in ("*", ")")))):
                return token
        return None
