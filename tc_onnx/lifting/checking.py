"""Runs a program and its lift on the same random arguments, and compares all that the caller would see."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tc_onnx.accuracy import Tolerance, tolerance
from tc_onnx.errors import Error
from tc_onnx.lang.dtypes import DOUBLE
from tc_onnx.lang.evaluate import Array, evaluate
from tc_onnx.lang.ir import Tensor, Var
from tc_onnx.lifting import interpreter
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.pinning import pinned
from tc_onnx.lifting.program import Program, Refusal
from tc_onnx.lifting.samples import Sampler

Runner = Callable[[Lifted, Sequence[Any]], Sequence[Any]]  # updates the arguments, and gives what is returned
Evaluator = Callable[[Lifted, Sequence[Array]], Sequence[Array]]  # from a pinned lift's inputs to its outputs

_FIRST_ITERATIONS, _HASTY_ITERATIONS, _LATER_ITERATIONS = 300_000, 10_000, 20_000
_DOUBLE_TOLERANCE = 1e-9


class Mismatch(Refusal):
    """The reasoning went wrong, and the check has caught it."""


def by_evaluating(evaluator: Evaluator = lambda lifted, inputs: evaluate(lifted.comprehension, inputs)) -> Runner:
    def run(lifted: Lifted, arguments: Sequence[Any]) -> list[Any]:
        given = {each.parameter.name: value for each, value in zip(lifted.arguments, arguments, strict=True)}
        shapes = {name: np.shape(value) for name, value in given.items() if np.ndim(value)}
        lifted = pinned(
            lifted, shapes, {a.value.name: given[a.value.name] for a in lifted.arguments if isinstance(a.value, Var)}
        )
        inputs = [np.array(given[tensor.name], tensor.dtype.numpy) for tensor in lifted.comprehension.inputs]
        results = dict(zip(lifted.outputs, evaluator(lifted, inputs), strict=True))
        for argument in lifted.arguments:
            if argument.updated:
                given[argument.parameter.name][...] = results[argument.updated]
        return [results[each] if isinstance(each, Tensor) else given[each.name] for each in lifted.returned]

    return run


def check(program: Program, lifted: Lifted, runner: Runner, seed: int = 0, *, is_hasty: bool = False) -> None:
    """A run whose results overflow or are undefined counts only if there is no other. A hasty check gives up sooner."""
    runs = list(_runs(program, Sampler(program, lifted, seed), is_hasty=is_hasty))
    if not runs:
        raise Refusal(
            program.line, "a lift could not be checked, as no random arguments let these loops end soon and well"
        )
    finite = [run for run in runs if all(np.isfinite(np.float64(array)).all() for array in run[1].values())]
    for arguments, expected in finite or runs:
        shapes = ", ".join("x".join(map(str, np.shape(each))) or str(each) for each in arguments)
        try:
            actual = _seen(program, arguments, partial(runner, lifted))
        except (Error, ValueError, IndexError) as error:
            raise Mismatch(
                program.line, f"the lift is withheld, as it fails for arguments {shapes}: {error}"
            ) from error
        for name, wanted in expected.items():
            if not _tolerance(lifted, wanted).admits(actual[name], wanted):
                raise Mismatch(program.line, f"the lift is withheld, as {name} differs for arguments {shapes}")


def _runs(program: Program, sampler: Sampler, *, is_hasty: bool) -> Iterator[tuple[list[Any], dict[str, Array]]]:
    allowed = _HASTY_ITERATIONS if is_hasty else _FIRST_ITERATIONS
    for attempts in sampler.trials():
        for arguments in attempts:
            try:
                yield arguments, _seen(program, arguments, partial(interpreter.run, program, most_iterations=allowed))
            except interpreter.Fault as fault:
                sampler.learn(fault)
                continue
            except interpreter.TooLong:
                if allowed == _HASTY_ITERATIONS:
                    return
            allowed = _LATER_ITERATIONS
            break


def _seen(program: Program, arguments: Sequence[Any], run: Callable[[list[Any]], Sequence[Any]]) -> dict[str, Array]:
    """What a caller would find after a run on copies of the arguments."""
    own = copy.deepcopy(list(arguments))
    results = {f"result {number}": np.asarray(value) for number, value in enumerate(run(own), 1)}
    pairs = zip(program.parameters, own, strict=True)
    return {f"'{parameter.name}'": value for parameter, value in pairs if not parameter.is_value} | results


def _tolerance(lifted: Lifted, expected: Array) -> Tolerance:
    """Sums may run in another order. Their terms are about 1, so a result near 0 gets the room of one that is not."""
    dtypes = {DOUBLE}.union(*(statement.value.dtypes for statement in lifted.statements))
    bits = min(dtype.significant_bits for dtype in dtypes if dtype.is_float)
    part = _DOUBLE_TOLERANCE if bits == DOUBLE.significant_bits else tolerance(bits)
    sizes = np.abs(np.float64(expected))
    return Tolerance(part, atol=part * float(np.max(sizes, initial=1, where=sizes < math.inf)))
