"""`tc-onnx verify`."""

from typing import Annotated

from typer import Option

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command


@command
def verify(
    out: Output,
    bundle: flags.Bundle,
    threads: flags.TunedThreads = None,
    input_shapes: flags.Shapes = None,
    dim: flags.OpenDims = None,
    load_inputs: flags.Inputs = None,
    atol: flags.Atol = None,
    rtol: flags.Rtol = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: the seed that it was built with.")] = None,
) -> None:
    """Check that a bundle is whole, runs here and is right."""
    from tc_onnx.cli import tables
    from tc_onnx.trial import Conditions, Trial

    conditions = Conditions(
        threads=threads,
        input_shapes=flags.shapes_of(input_shapes),
        dims=flags.dims_of(dim),
        inputs=load_inputs,
        atol=atol,
        rtol=rtol,
        seed=seed,
    )
    with out.progress() as progress:
        trial = Trial(bundle, conditions, progress)
        check = trial.check()
    out.answer(trial.summary(check), lambda: tables.show_check(trial, check, verbose=out.verbose), check.failure)
