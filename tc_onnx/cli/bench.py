"""`tc-onnx bench`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command


@command
def bench(
    out: Output,
    bundle: flags.Bundle,
    threads: flags.TunedThreads = None,
    rounds: Annotated[int, Option(metavar="N", min=3, help="Alternating rounds.")] = 41,
    input_shapes: flags.Shapes = None,
    dim: flags.OpenDims = None,
    load_inputs: flags.Inputs = None,
    atol: flags.Atol = None,
    rtol: flags.Rtol = None,
) -> None:
    """Check a bundle, and time it against its original graph."""
    from tc_onnx.cli import tables
    from tc_onnx.trial import Conditions, Trial

    conditions = Conditions(
        threads=threads,
        input_shapes=flags.shapes_of(input_shapes),
        dims=flags.dims_of(dim),
        inputs=load_inputs,
        atol=atol,
        rtol=rtol,
    )
    with out.progress() as progress:
        trial = Trial(bundle, conditions, progress)
        check = trial.check()
        races = trial.races(rounds)
    timings = [{"input_shapes": shapes, **asdict(race)} for shapes, race in races]
    document = {**trial.summary(check), "speedup": races[0][1].speedup.median, "timings": timings}
    out.answer(document, lambda: tables.show_races(trial, check, races, verbose=out.verbose), check.failure)
