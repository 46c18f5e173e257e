"""The whole way from a loop program to a comprehension that has been checked against it."""

from dataclasses import replace

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Var
from tc_onnx.lifting.analysis import analysed
from tc_onnx.lifting.checking import Runner, by_evaluating, check
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.literals import generalised
from tc_onnx.lifting.pinning import bound
from tc_onnx.lifting.program import Program

_LEAST = 2  # of a size that stands for a large literal


def lift(program: Program, runner: Runner | None = None) -> Lifted:
    """The runner runs a lift for the check. One that runs the target's own text checks that too."""
    runner = runner or by_evaluating()
    general, literals = generalised(program)
    try:
        lifted = analysed(general, [Var(name, INDEX) >= _LEAST for name in literals])
        check(general, lifted, runner)
        return replace(lifted := bound(lifted, literals), arguments=lifted.arguments[: len(program.parameters)])
    except InputError:
        if not literals:
            raise
    lifted = analysed(program)  # loops may be independent at their own sizes, and not at all
    check(program, lifted, runner)
    return lifted
