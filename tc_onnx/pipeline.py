"""The whole way from a model to a bundle, and from a bundle to its figures."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from tc_onnx.bundle.destination import publish, require_replaceable, staging
from tc_onnx.bundle.loading import open_bundle, provider_of, why_not_its_kernels
from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.bundle.scratch import scratch_folder
from tc_onnx.compilation import Compiler
from tc_onnx.deployment import find_deployment
from tc_onnx.errors import InputError, RunError
from tc_onnx.examination import Original, examine
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.sessions import CPU, explained, open_session, session_options
from tc_onnx.graph.skipping import names_to_skip, with_skipped
from tc_onnx.graph.timing import Race, race
from tc_onnx.intake import read_model
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.options import Options
from tc_onnx.selection import Selection
from tc_onnx.tune.records import Cache
from tc_onnx.tune.tuner import Progress, Tuner
from tc_onnx.tune.workers import Workers
from tc_onnx.verification.verdict import Verifier

_MOST_WORKERS = 6  # a generation has no more candidates to build


def optimize(options: Options, progress: Progress) -> tuple[Manifest, Race | None]:
    require_replaceable(options.output, options.model)
    model = read_model(options)
    input_types = pin(model, options.input_shapes, options.dims, options.ranges)
    skip = names_to_skip(model, options.skip)
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(scratch_folder(Path(tempfile.gettempdir())))
        deployment = find_deployment(options, scratch)
        workers = cleanup.enter_context(closing(Workers(deployment.backend, min(available_cores(), _MOST_WORKERS))))

        progress("Reading the model", None)
        examined = examine(model, input_types, options.ranges, options.inputs, options.seed)
        graph, reference = with_skipped(examined.graph, skip), examined.reference
        tuner = Tuner(deployment.backend, workers, Cache(options.cache_dir), options.budget, progress)
        compiler = Compiler(graph, tuner, deployment.appetite, examined.points)
        drafts = cleanup.enter_context(staging(options.output))
        verifier = Verifier(graph, reference, options.atol, options.rtol)
        selection = Selection(compiler, verifier, deployment.provider, drafts)
        chosen = selection.choose(keep_all=options.keep_all)
        verdict, seed = chosen.verdict, int(options.seed)
        manifest = chosen.draft.finish(verdict.error, verdict.unsteady_outputs, chosen.race, verdict.tolerance, seed)
        publish(chosen.draft.folder, options.output, options.model)
    return manifest, chosen.race


@dataclass(frozen=True)
class Benchmark:
    race: Race
    threads: int | None  # None on a GPU
    error: float


def bench(bundle: Path, threads: int | None, rounds: int, inputs: Path | None) -> Benchmark:
    manifest = Manifest.read(bundle)
    threads = threads or manifest.threads
    with explained(InputError, f"the bundle '{bundle}' cannot be loaded"):
        if why := why_not_its_kernels(bundle, manifest):
            raise RunError(f"the bundle's kernels cannot run here, since {why}")
    session, provider = open_bundle(bundle, threads), provider_of(manifest)
    model = Model(bundle / manifest.original)
    shapes = manifest.input_shapes if inputs else manifest.input_shapes | manifest.typical_shapes
    original = Original(model, pin(model, shapes, {}))
    reference = original.on_file(inputs) if inputs else original.on_generated({})[0]
    with explained(InputError, f"the bundle '{bundle}' does not run"):
        options = session_options(threads=threads, library=bundle / manifest.library if manifest.library else None)
        error = reference.largest_error(reference.results_of(session, bundle / MODEL, options, provider))
        baseline = open_session(model.path, session_options(threads=threads), provider, as_deployed=True)
        timing = race(baseline, session, reference.feeds[0], rounds=rounds)
    return Benchmark(timing, threads if provider == CPU else None, error)
