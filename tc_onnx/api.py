"""The public functions. The compiler is imported only once one of them is called."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from tc_onnx.errors import RunError, system_failures
from tc_onnx.options import DEFAULT_BUDGET, Options, StrPath, cache_folder, check_threads


@dataclass(frozen=True)
class Result:
    """What `optimize` wrote. `manifest.json` in the bundle has the details."""

    path: Path
    library: Path | None  # None where no kernel was kept
    speedup: float  # over fully optimised ONNX Runtime on the original file; NaN if the bundle could not run here
    error: float  # the largest difference from the original, as a fraction of its largest output


def optimize(
    model: StrPath,
    output: StrPath | None = None,
    *,
    init_net: StrPath | None = None,
    target: str = "auto",
    cuda_arch: str | None = None,
    cpu_arch: str | None = None,
    tf32: bool = True,
    winograd: bool = True,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    skip: str | Iterable[str] | None = None,
    load_inputs: StrPath | None = None,
    threads: int | None = None,
    budget: float = DEFAULT_BUDGET,
    keep_all: bool = False,
    scheduler: str | None = None,
    cache_dir: StrPath | None = None,
    records: StrPath | Iterable[StrPath] | None = None,
    tune: bool = True,
    atol: float | None = None,
    rtol: float | None = None,
    seed: int = 0,
    verbose: bool = False,
    progress: Callable[[str, float | None], None] | None = None,
) -> Result:
    """Writes a bundle for an ONNX model or a Caffe2 net, as `tc-onnx optimize` does.

    `verbose` shows that command's output. `progress` is told each step, and during the search the fraction done.
    """
    options = Options.of(
        model,
        init_net=init_net,
        output=Path(output if output is not None else f"{Path(model).stem}.tc"),
        target=target,
        cuda_arch=cuda_arch,
        cpu_arch=cpu_arch,
        tf32=tf32,
        winograd=winograd,
        input_shapes=input_shapes,
        dims=dims,
        skip=skip,
        load_inputs=load_inputs,
        threads=threads,
        budget=budget,
        keep_all=keep_all,
        scheduler=scheduler,
        cache_dir=cache_folder(cache_dir),
        records=[Path(records)] if isinstance(records, str | PathLike) else list(map(Path, records or ())),
        tune=tune,
        atol=atol,
        rtol=rtol,
        seed=seed,
    )
    from tc_onnx import pipeline
    from tc_onnx.report import terminal
    from tc_onnx.report.progress import progress as shown_progress

    with system_failures(), nullcontext(progress) if progress else shown_progress(quiet=not verbose) as tell:
        manifest, race = pipeline.optimize(options, tell)
    if verbose:
        terminal.show_bundle(options.output, manifest)
    library = options.output / manifest.library if manifest.library else None
    untimed = math.nan if library else 1.0
    return Result(options.output, library, race.speedup.median if race else untimed, manifest.error)


def load(bundle: StrPath, *, threads: int | None = None) -> Any:
    """An `onnxruntime.InferenceSession` for a bundle. Its library is native code, so load only bundles you trust."""
    check_threads(threads)
    from tc_onnx.bundle.loading import open_bundle

    return open_bundle(Path(bundle), threads)


def lift(function: Callable[..., Any]) -> Any:
    """Makes a function's loops over NumPy arrays run as compiled kernels. The result has `autotune` and `source`."""
    try:
        from tc_onnx.layers.lifted import LiftedFunction
    except ModuleNotFoundError as error:
        raise RunError(f"lifting needs {error.name}; install tc-onnx with its extra 'lift'") from None
    return LiftedFunction(function)


def make_node(
    source: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    name: str | None = None,
    scalars: Mapping[str, int] | None = None,
) -> Any:
    """An `onnx.NodeProto` that carries a layer's source, which `optimize` fuses with its neighbours."""
    from tc_onnx.nodes import making

    return making.make_node(source, inputs, outputs, name=name, scalars=scalars)
