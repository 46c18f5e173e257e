"""`tc-onnx optimize`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.options import DEFAULT_BUDGET


@command
def optimize(
    out: Output,
    model: Annotated[Path, Argument(metavar="MODEL", help="An ONNX file, or a Caffe2 predict net.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Default: MODEL's stem + .tc")] = None,
    *,
    plan: flags.PlanFlags,
    threads: Annotated[int | None, Option(metavar="N", help="Threads to tune for. Default: all cores.")] = None,
    budget: Annotated[float, Option(metavar="SECONDS", help="Time for the search; 0 skips it.")] = DEFAULT_BUDGET,
    keep_all: Annotated[bool, Option("--keep-all", help="Keep every kernel, faster or not.")] = False,
    scheduler: Annotated[str | None, Option(metavar="tcp://HOST:PORT", help="Tune on this Dask cluster.")] = None,
    cache_dir: flags.CacheDir = None,
    records: Annotated[
        list[Path] | None, Option(metavar="BUNDLE|FILE", help="Reuse these tuning records. May repeat.")
    ] = None,
    tune: Annotated[bool, Option(help="--no-tune goes by records alone, and fails if one is missing.")] = True,
    atol: flags.Atol = None,
    rtol: flags.Rtol = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the generated inputs and random nodes of the check.")] = 0,
) -> None:
    """Fuse and tune a model into a bundle for ONNX Runtime."""
    from tc_onnx import api
    from tc_onnx.bundle.manifest import Manifest
    from tc_onnx.report import terminal

    with out.progress(is_long=True) as progress:
        result = api.optimize(
            model,
            output,
            **plan.keywords(),
            threads=threads,
            budget=budget,
            keep_all=keep_all,
            scheduler=scheduler,
            cache_dir=cache_dir,
            records=records,
            tune=tune,
            atol=atol,
            rtol=rtol,
            seed=seed,
            progress=progress,
        )
    manifest = Manifest.read(result.path)
    document = {"bundle": result.path, "speedup": result.speedup, **asdict(manifest)}
    document["largest_error"] = document.pop("error")
    out.answer(document, lambda: terminal.show_bundle(result.path, manifest))
