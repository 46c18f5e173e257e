"""What `inspect`, `verify` and `bench` print for people."""

import json
from collections.abc import Iterator, Sequence
from textwrap import indent

from tc_onnx.accuracy import Tolerance
from tc_onnx.bundle.manifest import Manifest
from tc_onnx.graph.pinning import format_shape
from tc_onnx.graph.timing import Race
from tc_onnx.inspection import Group, Outline
from tc_onnx.report.rows import Row, counted, printable, show_rows
from tc_onnx.report.terminal import UNSTEADY, error_row, hardware, open_sizes, timing_rows
from tc_onnx.trial import Check, Shapes, Trial


def show_outline(outline: Outline, *, is_bundle: bool, verbose: bool) -> None:
    for group in outline.groups:
        print(*map(printable, _group_lines(group, verbose=verbose)), sep="\n", end="\n\n")
    nodes: dict[str, list[str]] = {}
    for refusal in outline.refusals:
        nodes.setdefault(refusal["reason"], []).append("{node} ({operator})".format_map(refusal))
    for reason, labels in nodes.items():
        print(printable(f"Left to ONNX Runtime: {reason}"), printable(f"    {', '.join(labels)}"), sep="\n", end="\n\n")

    calls = sum(len(group.calls) for group in outline.groups)
    rows = [
        ("Nodes", "{before} before, {after} after".format_map(outline.nodes)),
        ("Groups", f"{counted(len(outline.groups), 'distinct kernel')}, in {counted(calls, 'call')}"),
        ("Refusals", counted(len(outline.refusals), "node")),
        ("Target", hardware(outline.target)),
    ]
    rows += [("Pinned", _shapes(outline.input_shapes))] * bool(outline.input_shapes)
    rows += [("Open sizes", open_sizes(outline.open_dimensions))] * bool(outline.open_dimensions)
    rows += [("Not measured", "optimize keeps only those of these kernels that pay")] * (not is_bundle)
    show_rows(rows)


def show_check(trial: Trial, check: Check, *, verbose: bool) -> None:
    manifest = trial.manifest
    files = "match their checksums" if manifest.sha256 else "are there, but the bundle has no checksums"
    sizes = dict.fromkeys(map(_shapes, check.shapes))
    show_rows(
        [
            ("Files", files),
            _kernels_row(manifest),
            *_machine_rows(trial),
            *_under("Inputs", [*sizes, f"{counted(len(check.shapes), 'run')}, against unoptimised ONNX Runtime"]),
            ("Tolerance", _tolerance(check.tolerance)),
            *_accuracy_rows(check, verbose=verbose),
            ("Result", "FAILED" if check.failure else "passed"),
        ]
    )


def show_races(trial: Trial, check: Check, races: Sequence[tuple[Shapes, Race]], *, verbose: bool) -> None:
    rows = [_kernels_row(trial.manifest)]
    for shapes, race in races:
        rows += [("Inputs", _shapes(shapes)), *timing_rows(race, trial.threads if trial.is_on_cpu else None)]
    show_rows([*rows, *_accuracy_rows(check, verbose=verbose), *_machine_rows(trial)])


def _group_lines(group: Group, *, verbose: bool) -> Iterator[str]:
    heading = f"Group {group.name}: {counted(len(group.calls), 'call')}"
    if seconds := group.seconds or group.estimated_seconds:
        heading += f" of {'' if group.seconds else 'an estimated '}{seconds * 1e6:.2f} us"
    yield heading
    shown = group.calls if verbose else group.calls[:1]
    yield from (f"    nodes: {', '.join(labels)}" for labels in shown)
    if hidden := len(group.calls) - len(shown):
        yield f"    and {hidden} more like that, which -v lists"
    if verbose and group.schedule is not None:
        yield f"    schedule: {json.dumps(group.schedule)}"
    yield from indent(group.comprehension or "its comprehension is not in this copy of the bundle", "    ").splitlines()


def _kernels_row(manifest: Manifest) -> Row:
    ran = f"{len(manifest.kernels)} ran"
    return "Kernels", ran if manifest.library else "none were kept, so this is the original model"


def _machine_rows(trial: Trial) -> Iterator[Row]:
    verdict = "differs from the one tuned for, so speeds may too" if trial.differences else "is like the one tuned for"
    return _under("This machine", [verdict, *map(str, trial.differences)])


def _accuracy_rows(check: Check, *, verbose: bool) -> Iterator[Row]:
    yield error_row(check.error)
    meanings = UNSTEADY | {"close": "within the tolerance", "wrong": "beyond the tolerance"}
    shown = (each for each in check.outputs if verbose or each.kind != "close")
    yield from _under(
        "Outputs", [f"'{each.output}' is off by {each.error:.1e}: {meanings[each.kind]}" for each in shown]
    )


def _tolerance(allowed: Tolerance) -> str:
    atol = f"{allowed.of_largest:.1e} of the largest output" if allowed.atol is None else f"{allowed.atol:g}"
    return atol + (f", and {allowed.rtol:g} of each value besides" if allowed.rtol else "")


def _shapes(shapes: Shapes) -> str:
    return " ".join(f"{name}:{format_shape(shape)}" for name, shape in shapes.items()) or "no tensors"


def _under(label: str, texts: Sequence[str]) -> Iterator[Row]:
    return (("" if number else label, text) for number, text in enumerate(texts))
