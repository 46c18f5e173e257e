"""What the original model gives."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tc_onnx.accuracy import holds_floats
from tc_onnx.errors import InputError
from tc_onnx.graph.flow import computed_from
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import format_shape
from tc_onnx.graph.probes import excerpt, open_model, open_variant
from tc_onnx.graph.randomness import draws, seed_nodes
from tc_onnx.graph.sessions import CPU, Feed, Provider, Session, explained, open_session, session_options


@dataclass(frozen=True)
class Run:
    feed: Feed
    drawn: Feed  # what the random nodes gave
    outputs: list[Any]

    @property
    def given(self) -> Feed:
        """All that decides the outputs."""
        return {**self.feed, **self.drawn}


class Reference:
    """Runs of the original model, on those of some feeds that it accepts.

    A random model is compared as any other is, by giving a bundle the numbers that the original drew.
    """

    def __init__(self, model: Model, original: Session, feeds: Sequence[Feed], seed: int) -> None:
        self.model, self.runs = model, list[Run]()
        sources = draws(model)
        self.random_outputs = sorted({*sources, *computed_from(model.nodes, sources)}.intersection(model.outputs))
        random = sources if self.random_outputs else []
        failures = []
        for number, feed in enumerate(feeds):
            shapes = " ".join(f"{name}:{_shape(value)}" for name, value in feed.items())
            advice = "Try other --input-shapes or --dim, or real values with --load-inputs"
            try:
                with explained(InputError, f"the model does not run on {shapes}. {advice}. ONNX Runtime says"):
                    run = self._draw(random, feed, seed + number) if random else Run(feed, {}, original.run(None, feed))
                self.runs.append(run)
            except InputError as failure:
                failures.append(failure)
        if not self.runs:
            raise failures[0]
        for number, name in enumerate(model.outputs):
            if all(_is_all_nan(run.outputs[number]) for run in self.runs):
                advice = "so it cannot be checked; give real values with --load-inputs"
                warnings.warn(f"the output '{name}' is all NaN on these inputs, {advice}", stacklevel=1)

    @property
    def feeds(self) -> list[Feed]:
        return [run.feed for run in self.runs]

    def results(self, source: Path | Model, options: Any, provider: Provider = CPU) -> list[list[Any]]:
        """A model's outputs for each run, with its random nodes cut out."""
        if self.runs[0].drawn:
            model = source if isinstance(source, Model) else Model(source)
            session = open_variant(model, excerpt(model, self.runs[0].given, model.outputs), options, provider)
        elif isinstance(source, Model):
            session = open_model(source, options, provider)
        else:
            session = open_session(source, options, provider)
        return [session.run(None, run.given) for run in self.runs]

    def results_of(self, session: Session, path: Path, options: Any, provider: Provider) -> list[list[Any]]:
        """The same for a model that is open already. It must run as it is, even if random nodes must then be cut."""
        results = [session.run(None, feed) for feed in self.feeds]
        return self.results(path, options, provider) if self.random_outputs else results

    def _draw(self, random: Sequence[str], feed: Feed, seed: int) -> Run:
        names = list(dict.fromkeys([*random, *self.model.outputs]))
        seed_nodes(part := excerpt(self.model, feed, names), seed)
        session = open_variant(self.model, part, session_options(optimised=False))
        values = dict(zip(names, session.run(names, feed), strict=True))
        return Run(feed, {name: values[name] for name in random}, [values[name] for name in self.model.outputs])


def _shape(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return format_shape(value.shape)
    return "map" if isinstance(value, dict) else "sequence"


def _is_all_nan(output: Any) -> bool:
    is_floats = isinstance(output, np.ndarray) and holds_floats(output.dtype) and output.size > 0
    return is_floats and bool(np.isnan(output).all())
