"""The whole way from a model to a bundle, and from a bundle to its figures."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tc_onnx.bundle.destination import publish, require_replaceable, staging
from tc_onnx.bundle.draft import Draft
from tc_onnx.bundle.manifest import Manifest, open_bundle
from tc_onnx.compilation import Compiler
from tc_onnx.graph.analysis import Graph, analyse
from tc_onnx.graph.feeds import generated_feeds, load_feed
from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.sessions import Feed, open_session, session_options
from tc_onnx.graph.timing import Race, race
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.options import Options
from tc_onnx.selection import choose
from tc_onnx.tune.bench import Setting
from tc_onnx.tune.records import Cache
from tc_onnx.tune.tuner import Progress, Tuner
from tc_onnx.tune.workers import Workers
from tc_onnx.verification import Reference

_MOST_WORKERS = 6  # a generation has no more candidates to build


def optimize(options: Options, progress: Progress) -> tuple[Manifest, Race | None]:
    require_replaceable(options.output)
    model = Model(options.model)
    input_types = pin(model, options.input_shapes, options.dims)
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tc-onnx-")))
        setting = Setting(Toolchain.find(), scratch, options.threads or available_cores())
        workers = cleanup.enter_context(closing(Workers(setting, min(available_cores(), _MOST_WORKERS))))

        progress("Reading the model", None)
        graph = analyse(model, input_types)
        reference = Reference(model.path, _feeds(graph, options.inputs))
        compiler = Compiler(graph, Tuner(setting, workers, Cache(options.cache_dir), options.budget, progress))
        stage, serials, errors = cleanup.enter_context(staging(options.output)), count(), {}

        def draft_without(refusals: Mapping[Node, str]) -> Draft:
            draft = Draft(compiler.compile(refusals), setting, stage / f"draft{next(serials)}")
            progress("Checking the bundle against the original", None)
            errors[draft] = reference.verify(draft)
            progress("Timing the bundle against the original", None)
            return draft

        choice = choose(draft_without, reference.feeds[0], keep_all=options.keep_all)
        manifest = choice.draft.finish(errors[choice.draft], choice.race)
        publish(choice.draft.folder, options.output)
    return manifest, choice.race


@dataclass(frozen=True)
class Benchmark:
    race: Race
    threads: int
    error: float


def bench(bundle: Path, threads: int | None, rounds: int, inputs: Path | None) -> Benchmark:
    manifest = Manifest.read(bundle)
    threads = threads or manifest.threads
    session = open_bundle(bundle, threads, quiet=True)
    model = Model(bundle / manifest.original)
    reference = Reference(model.path, _feeds(analyse(model, pin(model, manifest.input_shapes, {})), inputs))
    original = open_session(model.path, session_options(threads=threads))
    error = max(reference.errors(session))
    return Benchmark(race(original, session, reference.feeds[0], rounds=rounds), threads, error)


def _feeds(graph: Graph, inputs: Path | None) -> Sequence[Feed]:
    return [load_feed(graph, inputs)] if inputs else generated_feeds(graph)
