"""What all commands share: `--json`, `-q` and `-v`, the way a result is printed, and exit codes."""

import inspect
import json
import math
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, Concatenate, TextIO

import typer
from typer import Option

from tc_onnx.errors import Error, InputError, InternalError, RunError, system_failures

EXIT_CODES_HELP = (
    "Exit codes: 0 success; 1 a check failed, or the work cannot be done here; 2 a file or flag is at fault; "
    "3 a bug in tc-onnx; 128 + N signal N."
)

UsageError: Any = typer.BadParameter.__base__  # click's, or that of the copy in typer, which does not export it

_EXIT_CODES = {RunError: 1, InputError: 2, InternalError: 3}
_KEYWORD = inspect.Parameter.KEYWORD_ONLY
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

    def progress(self, *, is_long: bool = False) -> AbstractContextManager[Callable[[str, float | None], None]]:
        """Away from a terminal, only a command that takes minutes logs its steps unasked."""
        from tc_onnx.report.progress import progress

        return progress(quiet=self.quiet or not (is_long or self.verbose or sys.stderr.isatty()), verbose=self.verbose)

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
    """Gives a function the shared flags in place of its first parameter, and a dataclass's fields in place of that."""
    _, *own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}

    @wraps(function)
    def run(*, as_json: bool, quiet: bool, verbose: bool, **arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in fields(group)})
        out = Output(as_json, quiet, verbose and not quiet, sys.stdout)
        with _surprises(verbose=verbose), system_failures(), redirect_stdout(sys.stderr if as_json else sys.stdout):
            function(out, **arguments)
            out.stdout.flush()

    parameters = [flag.replace(kind=_KEYWORD) for each in own for flag in _spread(each)]
    for name, option in _FLAGS.items():
        parameters.append(inspect.Parameter(name, _KEYWORD, default=False, annotation=Annotated[bool, option]))
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    return run


def _spread(parameter: inspect.Parameter) -> Iterable[inspect.Parameter]:
    kind = parameter.annotation
    return inspect.signature(kind).parameters.values() if is_dataclass(kind) and callable(kind) else [parameter]


def fail(error: Error, *, as_json: bool, document: Mapping[str, Any] = {}, stdout: TextIO | None = None) -> int:
    """Reports an error, and gives its exit code."""
    code = next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind))
    print(labelled("error", error), end="", file=sys.stderr)
    if as_json:
        print_failure(str(error), code, document, stdout)
    return code


def labelled(label: str, message: object) -> str:
    """A message for stderr. It may hold a model's names, which must not reach a terminal as escape codes."""
    text = "".join(c if c.isprintable() or c in "\n\t" else "?" for c in str(message))
    return f"{label}: {text}\n"


def print_failure(message: str, code: int, document: Mapping[str, Any] = {}, stdout: TextIO | None = None) -> None:
    with suppress(OSError):  # stdout itself may be what failed, and stderr has the message
        _print_json({"ok": False, **document, "error": message, "exit_code": code}, stdout or sys.stdout)


@contextmanager
def _surprises(*, verbose: bool) -> Iterator[None]:
    """Gives every exception one of the documented exit codes."""
    try:
        yield
    except (Error, typer.Exit, UsageError) as error:
        if isinstance(error.__cause__, BrokenPipeError):  # as under `| head`, which typer ends quietly
            raise error.__cause__ from None
        raise
    except ImportError as error:
        raise RunError(f"a package is missing or broken: {error}. 'tc-onnx doctor' says how to mend it") from error
    except Exception as error:
        if verbose:
            traceback.print_exc()
        raise InternalError(f"a bug in tc-onnx, which -v traces: {type(error).__name__}: {error}") from error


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
