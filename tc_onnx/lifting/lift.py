"""The whole way from a loop program to a comprehension that has been checked against it."""

from contextlib import suppress
from dataclasses import replace

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Var, call
from tc_onnx.lifting.analysis import analysed
from tc_onnx.lifting.checking import Runner, by_evaluating, check
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.literals import generalised, specialised
from tc_onnx.lifting.pinning import bound
from tc_onnx.lifting.program import Program, Refusal

_LEAST = 2  # of a size that stands for a large literal


def lift(program: Program, runner: Runner | None = None) -> Lifted:
    """The runner runs a lift for the check. One that runs the target's own text checks that too."""
    runner = runner or by_evaluating()
    usual, loose = generalised(program), generalised(program, keeps_divisors=False)
    # A literal that must stay, as that of `% 1000`, may make the loops too long to check. It is then tried as a size.
    attempts = [(usual, True), (loose, True)] if loose[1] != usual[1] else []
    for (general, literals), is_hasty in attempts + [(usual, False)] * bool(usual[1]):
        with suppress(InputError):
            lifted = analysed(general, [Var(name, INDEX) >= _LEAST for name in literals])
            check(general, lifted, runner, is_hasty=is_hasty)
            return replace(lifted := bound(lifted, literals), arguments=lifted.arguments[: len(program.parameters)])
    lifted = analysed(program)  # loops may be independent at their own sizes, and not at all
    check(program, lifted, runner)
    return lifted


def lift_with(program: Program, hints: Hints, runner: Runner | None = None) -> Lifted:
    """For all sizes if it can. Loops whose subscripts multiply or divide by a size may lift only for the given ones."""
    try:
        return lift(program, runner)
    except Refusal:
        if not (sizes := _given_sizes(program, hints)):
            raise
    lifted = lift(specialised(program, sizes), runner)
    fixed = {each.name: Var(each.name, INDEX) for each in program.parameters if each.name in sizes}
    arguments = tuple(replace(each, value=fixed.get(each.parameter.name, each.value)) for each in lifted.arguments)
    conditions = (call("eq", size, sizes[name]) for name, size in fixed.items())
    return replace(lifted, arguments=arguments, conditions=(*lifted.conditions, *conditions))


def _given_sizes(program: Program, hints: Hints) -> dict[str, int]:
    sizes = {each.name: hints.sizes[each.name] for each in program.parameters if each.name in hints.sizes}
    for parameter in (each for each in program.parameters if not each.is_flat):
        pairs = zip(parameter.tensor.shape, hints.shapes.get(parameter.name, ()), strict=False)
        sizes = {extent.name: size for extent, size in pairs if isinstance(extent, Var)} | sizes
    return sizes
