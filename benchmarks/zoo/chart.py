"""The speed-ups as a bar chart in SVG."""

import math
from html import escape

from benchmarks.zoo.results import Results
from benchmarks.zoo.tables import ratio

_WIDTH, _LEFT, _RIGHT, _TOP = 760, 210, 70, 56
_PITCH, _BAR = 26, 16
_TITLE = "Speed-up over the faster of ONNX Runtime and OpenVINO"


def svg(results: Results) -> str:
    bars = [(row.title, row.speedup, "#3b7dd8" if row.is_right else "#c62828") for row in results.rows]
    bars.append(("Geometric mean", results.speedup, "#1b3f73"))
    halves = math.ceil(2 * max(1, *(speedup for _, speedup, _ in bars)))
    scale, bottom = (_WIDTH - _LEFT - _RIGHT) / (halves / 2), _TOP + _PITCH * len(bars)
    threads = " and ".join(map(str, sorted({heat.threads for row in results.rows for heat in row.heats})))
    height = bottom + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
        ' font-family="sans-serif" font-size="13">',
        f"<title>{_TITLE}</title>",
        '<rect width="100%" height="100%" fill="white"/>',  # or a dark page would hide the text
        f'<text x="{_LEFT}" y="22" font-weight="bold">{_TITLE}</text>',
        _text(_LEFT, 40, f"Geometric mean over {threads} threads. The dashed line is a tie.", "start"),
    ]
    for half in range(halves + 1):
        x = _LEFT + scale * half / 2
        parts += [_line(x, bottom, 'stroke="#ddd"'), _text(x, bottom + 18, f"{half / 2:g}", "middle")]
    for number, (title, speedup, colour) in enumerate(bars):
        y = _TOP + _PITCH * number + (_PITCH - _BAR) // 2
        parts += [
            _text(_LEFT - 8, y + _BAR - 3, title, "end"),
            f'<rect x="{_LEFT}" y="{y}" width="{scale * speedup:.1f}" height="{_BAR}" fill="{colour}"/>',
            _text(_LEFT + scale * max(1, speedup) + 6, y + _BAR - 3, ratio(speedup), "start"),
        ]
    return "\n".join([*parts, _line(_LEFT + scale, bottom, 'stroke="black" stroke-dasharray="4 3"'), "</svg>\n"])


def _text(x: float, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x: float, bottom: int, style: str) -> str:
    return f'<line x1="{x:.1f}" y1="{_TOP}" x2="{x:.1f}" y2="{bottom}" {style}/>'
