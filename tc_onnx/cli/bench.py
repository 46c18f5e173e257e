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
    given: flags.TrialFlags,
    rounds: Annotated[int, Option(metavar="N", min=3, help="Alternating rounds.")] = 41,
) -> None:
    """Check a bundle, and time it against its original graph."""
    from tc_onnx.cli import tables
    from tc_onnx.trial import Trial

    with out.progress() as progress:
        trial = Trial(bundle, given.conditions(), progress)
        check = trial.check()
        races = trial.races(rounds)
    timings = [{"input_shapes": shapes, **asdict(race)} for shapes, race in races]
    document = {**trial.summary(check), "speedup": races[0][1].speedup.median, "timings": timings}
    out.answer(document, lambda: tables.show_races(trial, check, races, verbose=out.verbose), check.failure)
