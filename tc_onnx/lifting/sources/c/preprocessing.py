"""Runs pcpp on the text, and gives tokens that know their line in the user's file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pcpp import Preprocessor
from pcpp.parser import default_lexer

from tc_onnx.errors import InputError
from tc_onnx.lifting.sources.c.headers import CONSTANTS, PREDEFINED, stand_in

_MOST_EXPANDED_TOKENS = 500_000
_DEEPEST_INCLUDE = 50
_COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?(?:\*/|(?P<unclosed>\Z))|//(?:\\\n|[^\n])*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)
# pcpp's own rules split these. It would then expand the `e` of `1e-5`, if that is a macro or a macro's parameter.
_WHOLE_TOKENS = {
    "CPP_FLOAT": r"(?:0[xX][\da-fA-F.]+[pP][-+]?|\d+[eE][-+]?|(?=\d+\.|\.\d)[\d.]+(?:[eE][-+]?)?)\w*",
    "CPP_INTEGER": r"\d\w*",
    "CPP_XOREQUAL": r"\^=",
    "ELLIPSIS": r"\.\.\.",
}


class Token(NamedTuple):
    text: str
    line: int  # for a header's token, that of the `#include`
    is_included: bool = False


@dataclass(frozen=True)
class Source:
    tokens: Sequence[Token]
    unread: Sequence[str]  # includes, with their quotes or angle brackets


def preprocess(text: str, sizes: Mapping[str, int], folder: Path | None) -> Source:
    """`sizes` replace the values that the text gives to macros."""
    preprocessor = _Preprocessor(text, sizes, folder)
    try:
        return Source(list(preprocessor.tokens()), preprocessor.unread)
    except RecursionError:
        preprocessor.fail("macros are nested too deeply")
    except (LookupError, AttributeError, TypeError, AssertionError):  # pcpp takes directives to be well formed
        preprocessor.fail("the preprocessor cannot read this")


class _Preprocessor(Preprocessor):  # type: ignore[misc]
    def __init__(self, text: str, sizes: Mapping[str, int], folder: Path | None) -> None:
        self.text, self.sizes, self.folders = text, sizes, [folder]
        self.unread: list[str] = []
        self.line, self.expanded = 1, 0
        lexer = default_lexer()
        whole = re.compile("|".join(f"({pattern})" for pattern in _WHOLE_TOKENS.values()))
        lexer.lexre.insert(0, (whole, [None, *((None, kind) for kind in _WHOLE_TOKENS)]))
        super().__init__(lexer)
        self.auto_pragma_once_enabled = self.expand_filemacro = False

    @property
    def is_in_header(self) -> bool:
        return len(self.folders) > 1

    def tokens(self) -> Iterator[Token]:
        for text in (PREDEFINED, self.text):
            for token in self.parsegen(self._without_comments(text)):
                if token.type not in self.t_WS:
                    yield Token(token.value, self.line if self.is_in_header else token.lineno, self.is_in_header)

    def fail(self, message: str, line: int = 0) -> NoReturn:
        if self.is_in_header:
            raise InputError(f"line {self.line}: in a header that this line includes, {message}") from None
        raise InputError(f"line {line or self.line}: {message}") from None

    def _without_comments(self, text: str) -> str:
        """With the same lines. pcpp would also end a line at a form feed, and at some letters of odd encodings."""
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff").rstrip("\x1a"))
        text = re.sub(r"[^\S\n]", " ", text)

        def blank(found: re.Match[str]) -> str:
            if found["unclosed"] is not None:
                self.fail("this comment is not closed", text.count("\n", 0, found.start()) + 1)
            return " " + "\\\n" * found[0].count("\n") + " " if found[0][0] == "/" else found[0]

        return _COMMENT_OR_LITERAL.sub(blank, text) + "\n\n"

    def include(self, tokens: list[Any], original_line: list[Any]) -> Iterator[Any]:
        spelled = "".join(token.value for token in tokens)
        if not re.fullmatch(r'"[^"]+"|<[^>]+>', spelled):
            self.fail("#include needs a name in quotes or angle brackets")
        name, folder = spelled[1:-1], self.folders[-1]
        path = folder / name if folder and spelled[0] == '"' else None
        text = self._contents(path) if path else None
        if text is None:
            path, text = None, stand_in(name, self.text, self.macros)
        if text is None:
            self.unread.append(spelled)
            return
        if len(self.folders) > _DEEPEST_INCLUDE:
            self.fail(f"{spelled} includes itself")
        identity = str(path.resolve()) if path else spelled
        if identity not in self.include_once:
            self.folders.append(path.parent if path else None)
            yield from self.parsegen(self._without_comments(text), name, identity)
            self.folders.pop()

    def _contents(self, path: Path) -> str | None:
        try:
            return path.read_text("utf-8", "replace") if path.is_file() else None
        except (OSError, ValueError) as error:
            self.fail(f"'{path.name}' cannot be read: {error}")

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> Any:
        tokens = super().expand_macros(tokens, list(expanding_from))
        if expanding_from:
            self.expanded += len(tokens)
            if self.expanded > _MOST_EXPANDED_TOKENS:
                self.fail(f"the macro '{expanding_from[0]}' expands to too much text", self.linemacro)
        return tokens

    def on_directive_handle(self, directive: Any, arguments: list[Any], *context: Any) -> bool:
        if not self.is_in_header:
            self.line = directive.lineno
        if directive.value == "define" and arguments and arguments[0].value in self.sizes:
            arguments[1:] = self.tokenize(f" {self.sizes[arguments[0].value]}")
        return True

    def on_directive_unknown(self, directive: Any, arguments: list[Any], *context: Any) -> bool:
        if directive.value == "error":
            self.fail("#error " + "".join(token.value for token in arguments))
        if directive.value not in ("pragma", "warning", "line", "ident") and not directive.value.isdigit():
            self.fail(f"#{directive.value} is no directive")
        return True

    def on_unknown_macro_in_expr(self, name: str) -> Any:
        return CONSTANTS[name].value if name in CONSTANTS and name in self.macros else self.sizes.get(name, 0)

    def on_error(self, file: str, line: int, message: str) -> NoReturn:
        if message.startswith("Could not evaluate"):
            self.fail("this condition is no integer expression")
        self.fail(message[0].lower() + message[1:].strip(), line)
