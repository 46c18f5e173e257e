"""`tc-onnx verify`."""

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command


@command
def verify(out: Output, bundle: flags.Bundle, given: flags.TrialFlags) -> None:
    """Check that a bundle is whole, runs here and is right."""
    from tc_onnx.cli import tables
    from tc_onnx.trial import Trial

    with out.progress() as progress:
        trial = Trial(bundle, given.conditions(), progress)
        check = trial.check()
    out.answer(trial.summary(check), lambda: tables.show_check(trial, check, verbose=out.verbose), check.failure)
