"""The command line. Each command has a file, and imports what it needs only when it runs, so that help is quick."""

import signal
import sys
import warnings
from typing import Annotated

import typer
from typer import Option

from tc_onnx.cli import bench, lift, optimize
from tc_onnx.cli.flags import one_shape_per_flag
from tc_onnx.cli.output import EXIT_CODES_HELP, fail
from tc_onnx.errors import Error

app = typer.Typer(
    help="Makes ONNX models faster in stock ONNX Runtime.",
    epilog=EXIT_CODES_HELP,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(optimize.optimize)
app.command()(bench.bench)
app.command()(lift.lift)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        import importlib.metadata

        print(f"tc-onnx {importlib.metadata.version('tc-onnx')}")
        raise typer.Exit


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # so that drafts are cleared away
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    arguments = list(one_shape_per_flag(sys.argv[1:]))
    try:
        app(arguments, prog_name="tc-onnx")
    except Error as error:
        sys.exit(fail(error, as_json="--json" in arguments))
