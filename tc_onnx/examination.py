"""A first look at a model: its shapes, the sizes to tune for, and what it gives."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx

from tc_onnx.errors import InputError
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.feed_files import load_feed
from tc_onnx.graph.feeds import generated_feeds
from tc_onnx.graph.model import Model
from tc_onnx.graph.observation import held_against_runs
from tc_onnx.graph.open_dimensions import OpenDimensions, Point, Ranges
from tc_onnx.graph.pinning import with_rank
from tc_onnx.graph.probes import open_model
from tc_onnx.graph.sessions import Feed, explained, session_options
from tc_onnx.graph.tables import Graph
from tc_onnx.verification.reference import Reference

_LIKELY_RANKS = (2, 4, 3, 1, 0, 5)


@dataclass(frozen=True)
class Examination:
    graph: Graph
    reference: Reference
    points: list[Point]  # where to tune, the most typical first


def examine(
    model: Model, input_types: Mapping[str, onnx.TypeProto], ranges: Ranges, inputs: Path | None, seed: int
) -> Examination:
    original = Original(model, input_types, seed)
    reference, ends = (original.on_file(inputs), []) if inputs else original.on_generated(ranges)
    graph, observed = held_against_runs(original.graph, reference.feeds)
    dimensions = OpenDimensions(graph, ranges)
    others = dimensions.ends(observed) if inputs else [observed | dimensions.sizes_in(feed) for feed in ends]
    return Examination(graph, reference, [observed, *others])


class Original:
    """The user's model. ONNX Runtime loads it first, so that all else can take it to be valid."""

    def __init__(self, model: Model, input_types: Mapping[str, onnx.TypeProto], seed: int = 0) -> None:
        self.model, self.input_types, self.seed = model, input_types, seed
        with explained(InputError, f"ONNX Runtime cannot load '{model.path}'"):
            self.session = open_model(model, session_options(optimised=False))
        self.graph = analyse(model, input_types)

    def on_file(self, inputs: Path) -> Reference:
        return Reference(self.model, self.session, [load_feed(self.graph, inputs)], self.seed)

    def on_generated(self, ranges: Ranges, usual: Mapping[str, Sequence[int]] = {}) -> tuple[Reference, list[Feed]]:
        """Its runs at typical sizes, at odd ones and at the ends of the ranges; and the feeds of those ends.

        The `usual` shapes of inputs give the typical sizes, if the model runs at them.
        """
        graph = self._with_ranks(ranges)
        dimensions = OpenDimensions(graph, ranges)
        (typical, *ends), odd = dimensions.choose(partial(self._runs, graph))
        if (given := typical | dimensions.sizes_of(usual)) != typical and self._runs(graph, given):
            typical = given
        feeds = generated_feeds(graph, typical, seed=self.seed)
        others = [generated_feeds(graph, point, seed=self.seed)[1 + n % 2] for n, point in enumerate([*odd, *ends])]
        try:
            return Reference(self.model, self.session, feeds + others, self.seed), others[len(odd) :]
        except InputError as error:
            if guessed := ", ".join(f"--dim {label}={typical[name]}" for name, label in dimensions.names.items()):
                raise InputError(f"{error}. Its open dimensions were guessed, as if by {guessed}") from None
            raise

    def _with_ranks(self, ranges: Ranges) -> Graph:
        """A graph to generate feeds from. Only there does an input that declares no rank get one at which it runs."""
        if with_rank(self.input_types, 0) == self.input_types:
            return self.graph
        for rank in _LIKELY_RANKS:
            with suppress(InputError):  # a layer may refuse this rank
                graph = analyse(self.model, with_rank(self.input_types, rank))
                runs = partial(self._runs, graph)
                if runs(OpenDimensions(graph, ranges).typical(runs)):
                    return graph
        return analyse(self.model, with_rank(self.input_types, _LIKELY_RANKS[0]))  # for the error to name

    def _runs(self, graph: Graph, point: Point) -> bool:
        for feed in generated_feeds(graph, point, seed=self.seed):
            with suppress(InputError), explained(InputError, "the model does not run"):
                self.session.run(None, feed)
                return True
        return False
