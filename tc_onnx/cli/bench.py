"""`tc-onnx bench`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.options import check_threads


@command
def bench(
    out: Output,
    bundle: flags.Bundle,
    threads: Annotated[int | None, Option(metavar="N", help="Default: the number it was tuned for.")] = None,
    rounds: Annotated[int, Option(metavar="N", min=3, help="Alternating rounds.")] = 41,
    load_inputs: flags.Inputs = None,
) -> None:
    """Time a bundle against its original graph in fully optimised ONNX Runtime."""
    check_threads(threads)
    from tc_onnx import pipeline
    from tc_onnx.report import terminal

    result = pipeline.bench(bundle, threads, rounds, load_inputs)
    out.answer(asdict(result), lambda: terminal.show_bench(result.race, result.threads, result.error))
