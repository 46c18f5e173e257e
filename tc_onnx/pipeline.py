"""The whole way from a model to a bundle."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from tc_onnx.bundle.destination import publish, require_replaceable, staging
from tc_onnx.bundle.integrity import with_file
from tc_onnx.bundle.manifest import REPORT, Manifest
from tc_onnx.bundle.records import records_in, write_records
from tc_onnx.bundle.scratch import scratch_folder
from tc_onnx.compilation import Compiler
from tc_onnx.deployment import staffed
from tc_onnx.examination import examine
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.skipping import names_to_skip, with_skipped
from tc_onnx.graph.timing import Race
from tc_onnx.intake import read_model
from tc_onnx.options import Options
from tc_onnx.report.description import describe
from tc_onnx.report.page import render
from tc_onnx.selection import Selection
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.tuner import Progress, Tuner
from tc_onnx.verification.verdict import Verifier


def optimize(options: Options, progress: Progress) -> tuple[Manifest, Race | None]:
    require_replaceable(options.output, options.model)
    named = [entry for source in options.records for entry in records_in(source)]
    archive = Archive(Cache(options.cache_dir), options.budget, named, may_tune=options.tune)
    model = read_model(options)
    input_types = pin(model, options.input_shapes, options.dims, options.ranges)
    skip = names_to_skip(model, options.skip)
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(scratch_folder(Path(tempfile.gettempdir())))
        deployment, workers = cleanup.enter_context(staffed(options, scratch))

        progress("Reading the model", None)
        examined = examine(model, input_types, options.ranges, options.inputs, options.seed)
        graph, reference = with_skipped(examined.graph, skip), examined.reference
        tuner = Tuner(deployment.backend, workers, archive, progress)
        compiler = Compiler(graph, tuner, deployment.appetite, examined.points)
        drafts = cleanup.enter_context(staging(options.output))
        verifier = Verifier(graph, reference, options.atol, options.rtol)
        selection = Selection(compiler, verifier, deployment.provider, drafts)
        chosen = selection.choose(keep_all=options.keep_all)
        verdict, seed = chosen.verdict, int(options.seed)
        write_records(archive.used.values(), chosen.draft.folder)
        manifest = chosen.draft.finish(
            verdict.error, verdict.unsteady_outputs, chosen.race, verdict.tolerance, seed, tuner.tally
        )
        description = describe(options.model.name, chosen.draft.contents, manifest, chosen.race, selection.profile)
        manifest = with_file(chosen.draft.folder, manifest, REPORT, render(description).encode())
        publish(chosen.draft.folder, options.output, options.model)
    return manifest, chosen.race
