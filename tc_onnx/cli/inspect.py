"""`tc-onnx inspect`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.errors import InputError
from tc_onnx.options import PlanOptions


@command
def inspect(
    out: Output,
    path: Annotated[Path, Argument(metavar="MODEL|BUNDLE", help="An ONNX file, a Caffe2 predict net, or a bundle.")],
    plan: flags.PlanFlags,
) -> None:
    """Show groups, comprehensions and refusals, without tuning."""
    options = PlanOptions.of(path, **plan.keywords())
    if (is_bundle := path.is_dir()) and plan != flags.PlanFlags():
        raise InputError(f"'{path}' is a bundle, whose plan is settled; the flags that shape a plan are for a model")
    from tc_onnx import inspection
    from tc_onnx.cli import tables

    with out.progress() as progress:
        progress("Reading the bundle" if is_bundle else "Reading and fusing the model", None)
        outline = inspection.outline_bundle(path) if is_bundle else inspection.outline_model(options)
    document = {"bundle" if is_bundle else "model": path, **asdict(outline)}
    out.answer(document, lambda: tables.show_outline(outline, is_bundle=is_bundle, verbose=out.verbose))
