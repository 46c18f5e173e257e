"""The table that closes `optimize`, and the rows that other commands share with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tc_onnx.bundle.manifest import MODEL, REPORT, Manifest
from tc_onnx.graph.sessions import cuda_provider
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.report.rows import Row, counted, show_rows

_MOST_REASONS = 5
_MOST_OPERATORS = 4
_MOST_OUTPUTS = 4
UNSTEADY = {
    "random": "compared on the numbers that the original drew",
    "sensitive": "off by more than the tolerance, but no more than rounding explains",
    "chaotic": "rounding alone can change it outright, so the largest error leaves that out",
}


def show_bundle(folder: Path, manifest: Manifest) -> None:
    calls = sum(len(kernel["calls"]) for kernel in manifest.kernels)
    rows = [("Nodes", f"{manifest.nodes['before']} before, {manifest.nodes['after']} after")]
    if manifest.library:
        rows.append(("Kernels", f"{len(manifest.kernels)} distinct, in {counted(calls, 'call')}"))
    else:
        rows.append(("Kernels", "none kept, so the bundle is the original model"))
    if any(manifest.tuning.values()):
        counts = (f"{n} {origin}" for origin, n in manifest.tuning.items() if n or origin in ("searched", "reused"))
        rows.append(("Schedules", ", ".join(counts)))
    if manifest.is_for_cuda or manifest.caveat:
        rows.append(("Target", hardware(manifest.target)))
    if manifest.open_dimensions:
        rows.append(("Open sizes", f"{open_sizes(manifest.open_dimensions)}. --dim chooses others"))
    if timing := manifest.timing:
        before, after, speedup = (Spread(**timing[side]) for side in ("before", "after", "speedup"))
        race = Race(before, after, speedup, timing["rounds"], timing["is_faster"])
        rows += timing_rows(race, None if manifest.is_for_cuda else manifest.threads)
    if manifest.caveat:
        rows.append(("Not measured", manifest.caveat))
    rows.append(error_row(manifest.error))
    rows += _unsteady_rows(manifest)
    rows += [("" if n else "Left to ORT", reason) for n, reason in enumerate(_refusals(manifest))]
    rows.append(("Report", str(folder / REPORT)))
    show_rows(rows)
    print(f"\nLoad it with tc_onnx.load({str(folder)!r}), or with ONNX Runtime alone:\n")
    print("\n".join(f"    {line}" for line in _loading_code(folder, manifest)))


def hardware(target: Mapping[str, Any]) -> str:
    if target.get("device") != "cuda":
        processor = "a typical CPU" if target.get("processor") == "typical" else f"{target.get('processor')},"
        return f"{processor} with {target.get('instructions')}"
    if "gpu" not in target:
        return str(target.get("architecture", "a GPU"))
    return f"{target['architecture']} ({target['gpu']}), TF32 {'allowed' if target.get('tf32') else 'off'}"


def open_sizes(dimensions: Mapping[str, Sequence[int]]) -> str:
    tuned = (f"{name} = {', '.join(map(str, sizes))}" for name, sizes in dimensions.items())
    return f"any size runs; tuned for {'; '.join(tuned)}"


def _loading_code(folder: Path, manifest: Manifest) -> Iterator[str]:
    if manifest.is_for_cuda:
        yield "onnxruntime.preload_dlls()"
        yield f"providers = [{cuda_provider(tf32=manifest.allows_tf32)!r}]"
    yield "options = onnxruntime.SessionOptions()"
    if manifest.library:
        yield f"options.register_custom_ops_library({str(folder / manifest.library)!r})"
    providers = ", providers=providers" * manifest.is_for_cuda
    yield f"session = onnxruntime.InferenceSession({str(folder / MODEL)!r}, options{providers})"


def timing_rows(race: Race, threads: int | None) -> list[Row]:
    place = "the GPU" if threads is None else counted(threads, "thread")
    scale, unit = (1e3, " ms") if race.before.median >= 1e-3 else (1e6, " us")
    return [
        ("Time before", _spread(race.before, scale, unit)),
        ("Time after", _spread(race.after, scale, unit)),
        ("Speed-up", _spread(race.speedup, 1, "x")),
        ("", f"median (quartiles) of {race.rounds} alternating rounds on {place}"),
    ]


def _spread(spread: Spread, scale: float, unit: str) -> str:
    return f"{spread.median * scale:.2f}{unit} ({spread.low * scale:.2f} to {spread.high * scale:.2f})"


def error_row(error: float) -> Row:
    return "Largest error", f"{error:.1e} of the largest output"


def _unsteady_rows(manifest: Manifest) -> Iterator[Row]:
    for kind, meaning in UNSTEADY.items():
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
