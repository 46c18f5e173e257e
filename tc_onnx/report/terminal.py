"""Progress and closing tables. Names from a model are shown as text, never read as markup."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Display
from rich.table import Table

from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.graph.sessions import cuda_provider
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.tune.tuner import Progress

_MOST_REASONS = 5
_MOST_OPERATORS = 4
_MOST_OUTPUTS = 4
_UNSTEADY = {
    "random": "compared on the numbers that the original drew",
    "sensitive": "off by more than the tolerance, but no more than rounding explains",
    "chaotic": "rounding alone can change it outright, so the largest error leaves that out",
}


@contextmanager
def progress(*, quiet: bool = False, verbose: bool = False) -> Iterator[Progress]:
    """A live line on a terminal. Elsewhere, a plain line for each step and each fifth of the search."""
    if quiet:
        yield lambda *_: None
        return
    if sys.stderr.isatty() and not verbose:
        # It is drawn only when told to be, so that no thread of ours disturbs a timing.
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Display(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as display:
            task = display.add_task("", total=1)
            yield lambda text, done: display.update(task, description=text, completed=done, refresh=True)
        return
    shown: set[str | int] = set()

    def log(text: str, done: float | None) -> None:
        if (step := text if done is None else int(done * 5)) not in shown:
            shown.add(step)
            print(text, file=sys.stderr, flush=True)

    yield log


def show_bundle(folder: Path, manifest: Manifest) -> None:
    calls = sum(len(kernel["calls"]) for kernel in manifest.kernels)
    rows = [("Nodes", f"{manifest.nodes['before']} before, {manifest.nodes['after']} after")]
    if manifest.library:
        rows.append(("Kernels", f"{len(manifest.kernels)} distinct, in {calls} calls"))
    else:
        rows.append(("Kernels", "none kept, so the bundle is the original model"))
    if manifest.is_for_cuda:
        hardware = "{architecture} ({gpu})".format_map(manifest.target)
        rows.append(("Target", f"{hardware}, TF32 {'allowed' if manifest.allows_tf32 else 'off'}"))
    elif manifest.caveat:
        rows.append(("Target", "a {processor} CPU with {instructions}".format_map(manifest.target)))
    if manifest.open_dimensions:
        tuned = (f"{name} = {', '.join(map(str, sizes))}" for name, sizes in manifest.open_dimensions.items())
        rows.append(("Open sizes", f"any size runs; tuned for {'; '.join(tuned)}. --dim chooses others"))
    if timing := manifest.timing:
        race = Race(**timing | {side: Spread(**timing[side]) for side in ("before", "after", "speedup")})
        rows += _timing_rows(race, None if manifest.is_for_cuda else manifest.threads)
    if manifest.caveat:
        rows.append(("Not measured", manifest.caveat))
    rows.append(("Largest error", _error(manifest.error)))
    rows += _unsteady_rows(manifest)
    rows += [("" if n else "Left to ORT", reason) for n, reason in enumerate(_refusals(manifest))]
    console = _show(rows)
    console.print(f"\nLoad it with tc_onnx.load({str(folder)!r}), or with ONNX Runtime alone:\n", soft_wrap=True)
    console.print("\n".join(f"    {line}" for line in _loading_code(folder, manifest)), soft_wrap=True)


def show_bench(race: Race, threads: int | None, error: float) -> None:
    _show([*_timing_rows(race, threads), ("Largest error", _error(error))])


def _loading_code(folder: Path, manifest: Manifest) -> Iterator[str]:
    if manifest.is_for_cuda:
        yield "onnxruntime.preload_dlls()"
        yield f"providers = [{cuda_provider(tf32=manifest.allows_tf32)!r}]"
    yield "options = onnxruntime.SessionOptions()"
    if manifest.library:
        yield f"options.register_custom_ops_library({str(folder / manifest.library)!r})"
    providers = ", providers=providers" * manifest.is_for_cuda
    yield f"session = onnxruntime.InferenceSession({str(folder / MODEL)!r}, options{providers})"


def _show(rows: list[tuple[str, str]]) -> Console:
    table = Table.grid(padding=(0, 3))
    table.add_column(style="bold", no_wrap=True)
    for label, text in rows:
        table.add_row(label, "".join(c if c.isprintable() else "?" for c in text))
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    return console


def _timing_rows(race: Race, threads: int | None) -> list[tuple[str, str]]:
    place = "the GPU" if threads is None else f"{threads} thread{'s' * (threads > 1)}"
    scale, unit = (1e3, " ms") if race.before.median >= 1e-3 else (1e6, " us")
    return [
        ("Time before", _spread(race.before, scale, unit)),
        ("Time after", _spread(race.after, scale, unit)),
        ("Speed-up", _spread(race.speedup, 1, "x")),
        ("", f"median (quartiles) of {race.rounds} alternating rounds on {place}"),
    ]


def _spread(spread: Spread, scale: float, unit: str) -> str:
    return f"{spread.median * scale:.2f}{unit} ({spread.low * scale:.2f} to {spread.high * scale:.2f})"


def _error(error: float) -> str:
    return f"{error:.1e} of the largest output"


def _unsteady_rows(manifest: Manifest) -> Iterator[tuple[str, str]]:
    for kind, meaning in _UNSTEADY.items():
        if names := [f"'{name}'" for name, its_kind in manifest.unsteady_outputs.items() if its_kind == kind]:
            listed = ", ".join(names[:_MOST_OUTPUTS]) + " and others" * (len(names) > _MOST_OUTPUTS)
            checked = f": {meaning}. Each kernel was also checked alone." if manifest.library else ""
            yield f"{kind.capitalize()} output", listed + checked


def _refusals(manifest: Manifest) -> list[str]:
    operators: dict[str, Counter[str]] = defaultdict(Counter)
    for refusal in manifest.refusals:
        operators[refusal["reason"]][refusal["operator"]] += 1
    lines = []
    for reason, counts in list(operators.items())[:_MOST_REASONS]:
        listed = ", ".join(f"{count} {operator}" for operator, count in counts.most_common(_MOST_OPERATORS))
        lines.append(f"{listed}{' and others' * (len(counts) > _MOST_OPERATORS)}: {reason}")
    return lines + ["manifest.json has the other reasons"] * (len(operators) > _MOST_REASONS)
