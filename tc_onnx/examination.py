"""A first look at a model: its shapes, the sizes to tune for, and what it gives."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import onnx

from tc_onnx.errors import InputError
from tc_onnx.graph.analysis import Graph, analyse
from tc_onnx.graph.feeds import generated_feeds, load_feed
from tc_onnx.graph.model import Model
from tc_onnx.graph.observation import held_against_runs
from tc_onnx.graph.open_dimensions import OpenDimensions, Point, Ranges
from tc_onnx.graph.sessions import explained, open_session, session_options
from tc_onnx.verification.reference import Reference


@dataclass(frozen=True)
class Examination:
    graph: Graph
    reference: Reference
    points: list[Point]  # where to tune, the most typical first


def examine(
    model: Model, input_types: Mapping[str, onnx.TypeProto], ranges: Ranges, inputs: Path | None, seed: int
) -> Examination:
    """ONNX Runtime loads the model first, so that all else can take it to be valid."""
    with explained(InputError, f"ONNX Runtime cannot load '{model.path}'"):
        session = open_session(model.path, session_options(optimised=False))
    graph = analyse(model, input_types)
    dimensions = OpenDimensions(graph, ranges)

    def runs(point: Point) -> bool:
        for feed in generated_feeds(graph, point, seed=seed):
            with suppress(InputError), explained(InputError, "the model does not run"):
                session.run(None, feed)
                return True
        return False

    if inputs:
        reference = Reference(model, session, [load_feed(graph, inputs)])
        graph, observed = held_against_runs(graph, reference.feeds)
        return Examination(graph, reference, OpenDimensions(graph, ranges).around(observed))
    (typical, *others), checked = dimensions.choose(runs)
    feeds = generated_feeds(graph, typical, seed=seed)
    feeds += [generated_feeds(graph, point, seed=seed)[1 + n % 2] for n, point in enumerate([*checked, *others])]
    try:
        reference = Reference(model, session, feeds)
    except InputError as error:
        guessed = ", ".join(f"--dim {label}={typical[name]}" for name, label in dimensions.labels.items())
        raise InputError(
            f"{error}. Its open dimensions were guessed, as if by {guessed}" if guessed else error
        ) from None
    graph, observed = held_against_runs(graph, reference.feeds)
    return Examination(graph, reference, [observed, *(observed | point for point in others)])
