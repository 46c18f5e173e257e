"""How far rounding alone can move a value: Monte Carlo arithmetic on the original nodes.

Each float that is not a constant is shaken by a small random factor. How far an element of a result moves bounds what
another order of rounding may do to it. So a sum that cancels, or a number beside a step of Floor, gets room, and the
elements around it get none.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from tc_onnx.accuracy import Tolerance, differences
from tc_onnx.errors import RunError
from tc_onnx.graph.model import Array
from tc_onnx.graph.probes import excerpt, open_variant
from tc_onnx.graph.sessions import Feed, explained, session_options
from tc_onnx.graph.tables import DTYPES, Graph

_LEAST_RUNS = 4
_MOST_RUNS = 32  # an element beside a step crosses it in every second run, so it cannot be missed
_SHAKE = 1 / 8  # of the tolerance: one rounding of a 16-bit float, and far more than a right kernel's error in fp32
_MARGIN = 2  # times the most that an element has moved


class Sensitivity:
    """That of some values, as they follow from the given ones. It is measured only as far as it is asked about."""

    def __init__(self, graph: Graph, given: Feed, expected: Mapping[str, Any], tolerance: Tolerance) -> None:
        self.graph, self.given, self.expected, self.tolerance = graph, given, expected, tolerance
        self.spreads: dict[str, Array] = {}  # the most that each element has moved
        self._runs = self._shaken_runs()

    def explains(self, name: str, actual: Any, centre: Any = None) -> bool:
        """Whether each element is within the tolerance of the expected one or of `centre`, or else within reach."""
        distances = differences(actual, self.expected[name])
        if centre is not None and np.isfinite(differences(centre, self.expected[name])[0]):
            distances = np.minimum(distances, differences(actual, centre))
        excess = distances - self.tolerance.bounds(self.expected[name])
        if (excess <= 0).all():
            return True
        while name not in self.spreads or (excess > _MARGIN * self.spreads[name]).any():
            if next(self._runs, None) is None:
                return False
        return True

    def _shaken_runs(self) -> Iterator[int]:
        names = list(self.expected)
        part = excerpt(self.graph.model, self.given, names)
        renamed = _shake(part.graph, self.graph, self.tolerance.of_largest * _SHAKE)
        feed = {renamed.get(name, name): value for name, value in self.given.items()}
        session = open_variant(self.graph.model, part, session_options(optimised=False))
        for number in range(1, _MOST_RUNS + 1):
            with suppress(RunError), explained(RunError, "a shaken value may be an index or a size"):
                for name, result in zip(names, session.run(names, feed), strict=True):
                    moved = differences(result, self.expected[name])
                    self.spreads[name] = np.maximum(self.spreads.get(name, 0), moved)
            if number >= _LEAST_RUNS:
                yield number


def _shake(part: onnx.GraphProto, graph: Graph, amplitude: float) -> dict[str, str]:
    """Gives each float's name to a shaken copy of it. Returns the new names of the floats themselves."""
    computed = {name for node in graph.nodes for name in node.outputs}.union(value.name for value in part.input)
    nodes: list[onnx.NodeProto] = []
    renamed: dict[str, str] = {}

    def shake(name: str) -> str:
        element = graph.element(name) if name in computed and name in graph.types else 0
        if element not in DTYPES or not DTYPES[element].is_float:
            return name
        renamed[name] = f"{graph.model.unused_prefix}still/{len(renamed)}"
        nodes.extend(_shaking(renamed[name], name, element, amplitude, seed=len(renamed)))
        return renamed[name]

    for value in part.input:
        value.name = shake(value.name)
    for node in part.node:
        nodes.append(node)
        node.output[:] = [shake(name) for name in node.output]
    shaken = onnx.GraphProto(node=nodes)
    del part.node[:]
    part.MergeFrom(shaken)
    return renamed


def _shaking(value: str, copy: str, element: int, amplitude: float, seed: int) -> list[onnx.NodeProto]:
    """`copy = value * exp(noise)`. A tensor of whole numbers stays: it holds a mask or sizes, which nothing rounds."""
    wide = element if element == TensorProto.DOUBLE else TensorProto.FLOAT
    steps = ("x", "floor", "is_inexact", "flags", "weight", "noise", "exponent", "factor", "product")
    x, floor, is_inexact, flags, weight, noise, exponent, factor, product = (f"{value}/{step}" for step in steps)
    return [
        helper.make_node("Cast", [value], [x], to=wide),
        helper.make_node("Floor", [x], [floor]),
        helper.make_node("Less", [floor, x], [is_inexact]),
        helper.make_node("Cast", [is_inexact], [flags], to=wide),
        helper.make_node("ReduceMax", [flags], [weight]),
        helper.make_node("RandomUniformLike", [x], [noise], low=-amplitude, high=amplitude, seed=float(seed)),
        helper.make_node("Mul", [noise, weight], [exponent]),
        helper.make_node("Exp", [exponent], [factor]),
        helper.make_node("Mul", [x, factor], [product]),
        helper.make_node("Cast", [product], [copy], to=element),
    ]
