"""What all commands share: `--json`, `-q` and `-v`, the way a result is printed, and exit codes.

@command
def size(out: Output, bundle: Path) -> None:
    count = ...
    out.answer({"bytes": count}, lambda: print(f"{count} bytes"))
"""

import inspect
import json
import math
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, Concatenate, TextIO

import typer
from typer import Option

from tc_onnx.errors import Error, InputError, InternalError, RunError, system_failures

EXIT_CODES_HELP = (
    "Exit codes: 0 success; 1 a check failed, or the work cannot be done here; 2 a file or flag is at fault; "
    "3 a bug in tc-onnx; 128 + N signal N."
)

_EXIT_CODES = {RunError: 1, InputError: 2, InternalError: 3}
_FLAGS = {
    "as_json": Option("--json", help="Print one JSON document, and nothing else, on stdout."),
    "quiet": Option("--quiet", "-q", help="Print only warnings and errors."),
    "verbose": Option("--verbose", "-v", help="Print each step, and more detail."),
}


@dataclass(frozen=True)
class Output:
    as_json: bool
    quiet: bool
    verbose: bool
    stdout: TextIO  # under --json, `sys.stdout` leads to stderr, so that no library's chatter spoils the document

    def answer(self, document: Mapping[str, Any], show: Callable[[], object], failure: Error | None = None) -> None:
        """Gives the result: `document` under --json, nothing under -q, and otherwise what `show` prints.

        With a `failure`, the command then ends as if it had raised that.
        """
        if not self.as_json and not self.quiet:
            show()
        if failure:
            raise typer.Exit(fail(failure, as_json=self.as_json, document=document, stdout=self.stdout))
        if self.as_json:
            _print_json({"ok": True, **document}, self.stdout)


def command(function: Callable[Concatenate[Output, ...], None]) -> Callable[..., None]:
    """Gives a function the shared flags in place of its first parameter."""

    @wraps(function)
    def run(*, as_json: bool, quiet: bool, verbose: bool, **arguments: Any) -> None:
        out = Output(as_json, quiet, verbose and not quiet, sys.stdout)
        with system_failures(), redirect_stdout(sys.stderr if as_json else sys.stdout):
            function(out, **arguments)

    _, *own = inspect.signature(function).parameters.values()
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Annotated[bool, option])
        for name, option in _FLAGS.items()
    ]
    run.__dict__["__signature__"] = inspect.Signature([*own, *shared])
    return run


def fail(error: Error, *, as_json: bool, document: Mapping[str, Any] = {}, stdout: TextIO | None = None) -> int:
    """Reports an error, and gives its exit code."""
    code = next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
    print(f"error: {error}", file=sys.stderr)
    if as_json:
        _print_json({"ok": False, **document, "error": str(error), "exit_code": code}, stdout or sys.stdout)
    return code


def _print_json(document: Mapping[str, Any], stdout: TextIO) -> None:
    print(json.dumps(_finite(document), indent=1, allow_nan=False, default=os.fspath), file=stdout, flush=True)


def _finite(value: object) -> object:
    """JSON has no NaN and no infinity."""
    match value:
        case Mapping():
            return {key: _finite(item) for key, item in value.items()}
        case list() | tuple():
            return [_finite(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value
