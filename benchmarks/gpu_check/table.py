"""The report in brief, for a terminal."""

from collections.abc import Iterator
from typing import Any

_SIDES = ("ours", "eager", "compile", "onnxruntime")
_LONGEST_NOTE = 200


def table(report: Any) -> str:
    """Shows only what the report holds, which after a rehearsal is no time."""
    rows = [_row(case) for case in report["cases"]]
    columns = [column for column in rows[0] if any(row[column] for row in rows)] if rows else []
    widths = {column: max(len(column), *(len(row[column]) for row in rows)) for column in columns}
    lines = [
        "  ".join(row[c].ljust(widths[c]) if c == "case" else row[c].rjust(widths[c]) for c in columns)
        for row in ({column: column for column in columns}, *rows)
    ]
    notes = [" ".join(note.split())[:_LONGEST_NOTE] for note in _notes(report)]
    return "\n".join([_heading(report), *lines, *notes])


def _heading(report: Any) -> str:
    if report["rehearsal"]:
        return f"A rehearsal on a {report['gpu']['name']}: nothing was measured."
    return f"{report['gpu']['name']}: a copy moves {report['copy_bandwidth'] / 1e9:.0f} GB/s. Times are in µs."


def _row(case: Any) -> dict[str, str]:
    sides, kernels = case.get("sides", {}), case.get("kernels", [])
    ours = sides.get("ours", {})

    def total(choice: str, figure: str) -> float | None:
        figures = [(kernel["launches"], (kernel[choice] or {}).get(figure)) for kernel in kernels]
        return sum(count * each for count, each in figures) if figures and all(each for _, each in figures) else None

    return {
        "case": case["name"],
        "precision": case["precision"],
        "status": case["status"],
        "error": f"{ours['error']:.0e}" if "error" in ours else "",
        **{name: _microseconds(sides.get(name, {}).get("seconds")) for name in _SIDES},
        "of copy": f"{ours['bandwidth_share']:.0%}" if "bandwidth_share" in ours else "",
        "launches": str(sum(kernel["launches"] for kernel in kernels) or ""),
        "kernels": _microseconds(total("chosen", "seconds")),
        "predicted": _microseconds(total("chosen", "predicted_seconds")),
        "untuned": _microseconds(total("first_choice", "seconds")),
    }


def _microseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{1e6 * seconds:.1f}"


def _notes(report: Any) -> Iterator[str]:
    for case in report["cases"]:
        label = f"{case['name']}, {case['precision']}"
        if "reason" in case:
            yield f"{label} failed while {case.get('stage', 'starting')}: {case['reason']}"
        yield from (f"{label}: {warning}" for warning in case.get("warnings", ()))
        for name, side in case.get("sides", {}).items():
            if "reason" in side:
                yield f"{label}: {name} did not run: {side['reason']}"
            elif name != "ours" and side["error"] > case["tolerance"]:
                yield f"{label}: {name} is off by {side['error']:.1e}, beyond the tolerance"
            if side.get("includes_host"):
                yield f"{label}: the time of {name} may include the host's, which could not keep ahead of the GPU"
    if tests := report.get("tests"):
        counts = f"{tests['passed']} passed, {len(tests['failures'])} failed, {tests['skipped']} skipped"
        yield f"The tests {tests['status']}: {counts}."
    else:
        yield "No test was run."
