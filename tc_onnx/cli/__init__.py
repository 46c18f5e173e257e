"""The command line. Each command has a file, and imports what it needs only when it runs, so that help is quick."""

import os
import signal
import sys
import warnings
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer import Option

from tc_onnx.cli import bench, cache, doctor, inspect, lift, optimize, verify
from tc_onnx.cli.flags import one_shape_per_flag, with_shared_flags_after_command
from tc_onnx.cli.output import EXIT_CODES_HELP, UsageError, fail, labelled, print_failure
from tc_onnx.errors import Error

_SETTINGS = {"help_option_names": ["-h", "--help"]}
_SIGNALLED = 128  # plus the signal's number, as shells have it

app = typer.Typer(
    help="Makes ONNX models faster in stock ONNX Runtime.",
    epilog=EXIT_CODES_HELP,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings=_SETTINGS,
)
for function in (optimize.optimize, inspect.inspect, verify.verify, bench.bench, cache.cache, doctor.doctor, lift.lift):
    app.command(epilog=EXIT_CODES_HELP)(function)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        import importlib.metadata

        print(f"tc-onnx {importlib.metadata.version('tc-onnx')}")
        raise typer.Exit


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(_SIGNALLED + number))  # so that drafts are cleared away
    warnings.formatwarning = lambda message, *_, **__: labelled("warning", message)
    _prepare_streams()
    arguments = list(one_shape_per_flag(with_shared_flags_after_command(sys.argv[1:])))
    if code := _exit_code(arguments, as_json="--json" in arguments):
        _drop_unwritable_output()
    sys.exit(code)


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it is closed
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model's names need not fit the locale


def _drop_unwritable_output() -> None:
    """Python would try to write it again as it ends, and then exit with 120."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exit_code(arguments: list[str], *, as_json: bool) -> int:
    try:
        code = _dispatch(arguments) or 0
    except Error as error:
        return fail(error, as_json=as_json)
    except UsageError as error:
        error.show()
        if as_json:
            print_failure(error.format_message(), error.exit_code)
        return int(error.exit_code)
    except SystemExit as ending:
        code = ending.code
    if as_json and code > _SIGNALLED:
        print_failure(f"interrupted by {signal.Signals(code - _SIGNALLED).name}", code)
    return int(code)


def _dispatch(arguments: list[str]) -> Any:
    """A command is entered directly: for `--version`, typer would import pydantic, and help would wait for that."""
    group: Any = typer.main.get_command(app)
    if arguments and (named := group.commands.get(arguments[0])):
        return named.main(arguments[1:], f"tc-onnx {arguments[0]}", standalone_mode=False, **_SETTINGS)
    return group.main(arguments, "tc-onnx", standalone_mode=False)
