"""The results as Markdown, which is padded so that it also reads well in a terminal."""

from collections.abc import Sequence

from benchmarks.zoo.results import OPENVINO, ORT, OURS, Heat, Results, Row

_TIMES = "\N{MULTIPLICATION SIGN}"
_SIDES = (ORT, OPENVINO, OURS)
_SUMMARY = ("Model", "Speed-up", "Target", "Optimising", "Peak memory", "Search gain")
_DETAILS = ("Model", "Threads", *_SIDES, "Speed-up (quartiles)", "Floor", "Bundle ÷ floor", "Error")


def markdown(results: Results) -> str:
    rows = results.rows
    mean = ["Geometric mean", ratio(results.speedup), "", "", "", ""]
    setting = "; ".join(f"{name}: {value}" for name, value in results.setting.items())
    parts = [
        _table(_SUMMARY, [*map(_summary, rows), mean]),
        details(rows),
        f"{setting}.\nMeasured peaks: {'; '.join(results.peaks)}.",
    ]
    return "\n\n".join(parts) + "\n"


def details(rows: Sequence[Row]) -> str:
    table = _table(_DETAILS, [[row.title, *_heat(heat)] for row in rows for heat in row.heats])
    notes = dict.fromkeys(f"- {row.title}: {note}" for row in rows for heat in row.heats for note in _notes(heat))
    return "\n".join([table, "", *notes]).rstrip()


def ratio(value: float) -> str:
    return f"{value:.2f}{_TIMES}"


def _summary(row: Row) -> list[str]:
    verdict = "wrong outputs" if not row.is_right else "met" if row.speedup >= row.target else "missed"
    cost = [f"{row.cost.seconds:.0f} s", f"{row.cost.megabytes:.0f} MB"] if row.cost else ["", ""]
    gain = ratio(row.search_gain) if row.search_gain else ""
    return [row.title, ratio(row.speedup), f"{ratio(row.target)}, {verdict}", *cost, gain]


def _heat(heat: Heat) -> list[str]:
    return [
        str(heat.threads),
        *(_milliseconds(heat.seconds(side)) if side in heat.times else "fails" for side in _SIDES),
        f"{ratio(heat.speedup.median)} ({heat.speedup.low:.2f} to {heat.speedup.high:.2f})",
        _milliseconds(heat.floor),
        f"{heat.seconds(OURS) / heat.floor:.2f}",
        f"{heat.errors[OURS]:.0e}",
    ]


def _notes(heat: Heat) -> list[str]:
    return [*heat.notes, *(f"{side} is off by {heat.errors[side]:.0e} of the largest output" for side in heat.wrong)]


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 1}f} ms"


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    lines = [heading, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
