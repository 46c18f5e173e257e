"""The command line: flags in, one call, one message out."""

import importlib.metadata
import re
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from typer import Argument, Option

from tc_onnx import api
from tc_onnx.errors import Error, InputError, InternalError, RunError, system_failures
from tc_onnx.options import DEFAULT_BUDGET, check_threads

T = TypeVar("T")

_EXIT_CODES = {RunError: 1, InputError: 2, InternalError: 3}
_SHAPES_FLAG = "--input-shapes"
_SHAPE = re.compile(r"(?P<name>.+):\s*(?P<open>\[)?(?P<sizes>\s*[0-9]+(\s*[xX,]\s*[0-9]+)*|(?<=\[))\s*(?(open)\])")

app = typer.Typer(
    help="Makes ONNX models faster in stock ONNX Runtime.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Inputs = Annotated[Path | None, Option(metavar="FILE.npz", help="Real inputs for checking and timing.")]


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        print(f"tc-onnx {importlib.metadata.version('tc-onnx')}")
        raise typer.Exit


@app.command()
def optimize(
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file, or a Caffe2 predict net.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Default: MODEL's stem + .tc")] = None,
    init_net: Annotated[Path | None, Option(metavar="FILE", help="The weights of a Caffe2 net.")] = None,
    target: Annotated[str, Option(metavar="auto|cpu|cuda", help="auto: cuda where a GPU works.")] = "auto",
    cuda_arch: Annotated[str | None, Option(metavar="sm_90", help="Build for a GPU that need not be here.")] = None,
    cpu_arch: Annotated[
        str | None, Option(metavar="avx2|avx512|neon", help="Build for a CPU that need not be here.")
    ] = None,
    tf32: Annotated[bool, Option(help="Let float products on a GPU use TF32, as ONNX Runtime does.")] = True,
    winograd: Annotated[bool, Option(help="Let convolutions on a CPU use Winograd's identity.")] = True,
    input_shapes: Annotated[list[str] | None, Option(metavar="NAME:1x128 ...", help="Pin inputs' shapes.")] = None,
    dim: Annotated[
        list[str] | None, Option(metavar="NAME=N|NAME=LO:HI", help="Pin a dimension, or tune for a range.")
    ] = None,
    load_inputs: Inputs = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads to tune for. Default: all cores.")] = None,
    budget: Annotated[float, Option(metavar="SECONDS", help="Time for the search; 0 skips it.")] = DEFAULT_BUDGET,
    keep_all: Annotated[bool, Option("--keep-all", help="Keep every kernel, faster or not.")] = False,
    cache_dir: Annotated[Path | None, Option(metavar="DIR", help="Where tuning records are kept.")] = None,
    atol: Annotated[float | None, Option(metavar="X", help="How far an output's element may be off.")] = None,
    rtol: Annotated[float | None, Option(metavar="X", help="And by this fraction of its value besides.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the generated inputs and random nodes of the check.")] = 0,
) -> None:
    """Fuse and tune a model, and write a bundle that ONNX Runtime runs."""
    api.optimize(
        model,
        output,
        init_net=init_net,
        target=target,
        cuda_arch=cuda_arch,
        cpu_arch=cpu_arch,
        tf32=tf32,
        winograd=winograd,
        input_shapes=_without_conflicts(map(parse_shape, input_shapes or [])),
        dims=_without_conflicts(map(parse_dim, dim or [])),
        load_inputs=load_inputs,
        threads=threads,
        budget=budget,
        keep_all=keep_all,
        cache_dir=cache_dir,
        atol=atol,
        rtol=rtol,
        seed=seed,
        verbose=True,
    )


@app.command()
def bench(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="A folder that 'optimize' wrote.")],
    threads: Annotated[int | None, Option(metavar="N", help="Default: the number it was tuned for.")] = None,
    rounds: Annotated[int, Option(metavar="N", min=3, help="Alternating rounds.")] = 41,
    load_inputs: Inputs = None,
) -> None:
    """Time a bundle against its original graph in fully optimised ONNX Runtime."""
    check_threads(threads)
    from tc_onnx import pipeline
    from tc_onnx.report import terminal

    with system_failures():
        result = pipeline.bench(bundle, threads, rounds, load_inputs)
    terminal.show_bench(result.race, result.threads, result.error)


def parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    if (match := _SHAPE.fullmatch(text)) is None:
        raise InputError(f"'{text}' is not a shape; write NAME:1x128, NAME:1,128 or NAME:[1,128]")
    return match["name"], tuple(map(int, re.findall("[0-9]+", match["sizes"])))


def parse_dim(text: str) -> tuple[str, int | tuple[int, int]]:
    if (match := re.fullmatch("(.+)=([0-9]+)(?::([0-9]+))?", text)) is None:
        raise InputError(f"'{text}' is not a dimension with its size or range; write NAME=N or NAME=LO:HI")
    return match[1], (int(match[2]), int(match[3])) if match[3] else int(match[2])


def one_shape_per_flag(arguments: Sequence[str]) -> Iterator[str]:
    """Repeats `--input-shapes` before each shape that follows it, since the parser takes one value for a flag."""
    is_listing, previous = False, ""
    for argument in arguments:
        is_value = previous == _SHAPES_FLAG
        is_another = is_listing and ":" in argument and not argument.startswith("-") and not argument.endswith(".onnx")
        yield from (_SHAPES_FLAG, argument) if is_another else (argument,)
        is_listing, previous = is_value or is_another or argument.startswith(f"{_SHAPES_FLAG}="), argument


def _without_conflicts(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InputError(f"'{name}' is given twice, with different sizes")
    return found


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # so that drafts are cleared away
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(list(one_shape_per_flag(sys.argv[1:])), prog_name="tc-onnx")
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(next(code for kind, code in _EXIT_CODES.items() if isinstance(error, kind)))
