"""How a bundle's outputs agree with the original's. It takes no compiler, so it also serves a finished bundle."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tc_onnx.accuracy import Tolerance, relative_error
from tc_onnx.graph.sessions import Provider, session_options
from tc_onnx.graph.tables import Graph
from tc_onnx.verification.reference import Reference
from tc_onnx.verification.sensitivity import Sensitivity

CHAOS = 100  # times the tolerance, beyond which an output's error says nothing about the bundle


@dataclass(frozen=True)
class Agreement:
    """That of one output, in one run."""

    output: str
    error: float
    kind: str  # "close" if within the tolerance; "sensitive" or "chaotic" if rounding explains it; else "wrong"


def agreements(
    graph: Graph, reference: Reference, number: int, outputs: list[Any], allowed: Tolerance, provider: Provider | None
) -> Iterator[Agreement]:
    """For the reference's run of that number. `provider` is the one whose optimisations the bundle met, if any."""
    run, names = reference.runs[number], graph.model.outputs
    sensitivity = Sensitivity(graph, run.given, dict(zip(names, run.outputs, strict=True)), allowed)

    def is_explained(name: str, actual: Any) -> bool:
        if sensitivity.explains(name, actual):
            return True
        if provider is None:
            return False
        # What stays with ONNX Runtime meets its optimisations, which change quantised models and have faults.
        optimised = reference.results(graph.model, session_options(), provider)[number][names.index(name)]
        if is_theirs := sensitivity.explains(name, actual, optimised):
            warnings.warn(f"ONNX Runtime's own optimisations change '{name}', in the original too", stacklevel=1)
        return is_theirs

    for name, actual, expected in zip(names, outputs, run.outputs, strict=True):
        error = relative_error(actual, expected)
        if allowed.admits(actual, expected):
            yield Agreement(name, error, "close")
        elif (provider and allowed.is_given) or not is_explained(name, actual):
            yield Agreement(name, error, "wrong")
        else:
            yield Agreement(name, error, "chaotic" if error > CHAOS * allowed.of_largest else "sensitive")


def amount(error: float) -> str:
    if math.isinf(error):
        return "in shapes, integers, NaNs or infinities"
    return f"by {error:.1e} of the largest value"
