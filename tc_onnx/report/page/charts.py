"""Where things go in a plot. Places are fractions of its width and height, so it stretches and its text does not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tc_onnx.kernels.demand import Peaks
from tc_onnx.report.description import Kernel
from tc_onnx.report.page.spelling import quantity
from tc_onnx.tune.records import Record

_SHORTEST, _LONGEST = 1e-15, 1e9  # seconds
_MOST_TICKS = 8
_MARGIN = 0.1  # of an axis's values, added at each end
_SLOPE, _FLAT = 10, 20  # as ratios, how much of the roofs shows at least
_LEAST_RADIUS, _MOST_RADIUS = 3.5, 12  # pixels
_MOST_LABELS, _LABEL_WIDTH, _LABEL_HEIGHT = 8, 0.15, 0.05


@dataclass(frozen=True)
class Line:
    x1: float
    y1: float
    x2: float
    y2: float


@dataclass(frozen=True)
class LogAxis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "LogAxis":
        margin = (max(values) / min(values)) ** _MARGIN
        return cls(min(values) / margin, max(values) * margin)

    def __call__(self, value: float) -> float:
        return math.log(value / self.low) / math.log(self.high / self.low)

    @property
    def ticks(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
        fine, coarse = (
            [tick for power in powers for digit in digits if self.low <= (tick := digit * 10.0**power) <= self.high]
            for digits in ((1, 2, 5), (1,))
        )
        return fine if len(fine) <= _MOST_TICKS else coarse[:: math.ceil(len(coarse) / _MOST_TICKS)]


@dataclass(frozen=True)
class Plot:
    """y runs upwards."""

    x_ticks: dict[str, float]
    y_ticks: dict[str, float]


@dataclass(frozen=True)
class Dot:
    number: int  # the kernel's, from 1
    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class Roofline(Plot):
    flat_roofs: dict[str, Line]
    sloping_roofs: dict[str, Line]
    dots: list[Dot]
    clusters: list[list[Dot]]  # of the dearest dots; those in one lie too close to have a label each


@dataclass(frozen=True)
class Curve(Plot):
    steps: list[Line]
    gains: list[tuple[float, float]]


def roofline(kernels: Sequence[Kernel], peaks: Peaks) -> Roofline | None:
    """Of the kernels that do arithmetic, given with the dearest first."""
    shown = {n: k for n, k in enumerate(kernels, 1) if k.flops and k.bytes and _can_be_drawn(k.record.seconds)}
    if not shown:
        return None
    points = {n: (k.flops / k.bytes, k.flops / k.record.seconds) for n, k in shown.items()}
    intensities, rates = zip(*points.values(), strict=True)
    top, bottom, widest = max(peaks.flops.values()), min(peaks.flops.values()), max(peaks.bytes.values())
    x = LogAxis.around([*intensities, bottom / widest / _SLOPE, _FLAT * top / widest])
    y = LogAxis.around([*rates, bottom / _SLOPE, top])

    def sloping(bandwidth: float) -> Line:
        start = max(x.low, y.low / bandwidth)
        return Line(x(start), y(start * bandwidth), x(top / bandwidth), y(top))

    def radius(kernel: Kernel) -> float:
        return round(max(_LEAST_RADIUS, _MOST_RADIUS * math.sqrt(kernel.seconds / kernels[0].seconds)), 1)

    dots = [Dot(n, x(intensity), y(rate), radius(shown[n])) for n, (intensity, rate) in points.items()]
    return Roofline(
        {f"{tick:g}": x(tick) for tick in x.ticks},
        {quantity(tick, "", "{:.0f}".format): y(tick) for tick in y.ticks},
        {name: Line(x(rate / widest), y(rate), 1, y(rate)) for name, rate in peaks.flops.items()},
        {name: sloping(bandwidth) for name, bandwidth in peaks.bytes.items()},
        dots,
        _clusters(dots[:_MOST_LABELS]),
    )


def curve(record: Record) -> Curve | None:
    """The best time so far, over the candidates that were tried."""
    points = [(tried, seconds) for tried, seconds in record.curve if _can_be_drawn(seconds)]
    if len({tried for tried, _ in points}) < 2:
        return None
    first, last = min(points)[0], max(points)[0]
    fastest, slowest = min(seconds for _, seconds in points), max(seconds for _, seconds in points)
    # A gain of a percent or two is mostly noise, and should not fill the plot.
    span = max(slowest - fastest, slowest / 10)
    low, high = slowest - 1.2 * span, slowest + 0.15 * span

    def place(tried: int, seconds: float) -> tuple[float, float]:
        return (tried - first) / (last - first), (seconds - low) / (high - low)

    gains = [place(*points[0]), *(place(*new) for old, new in pairwise(points) if new[1] != old[1])]
    steps = []
    for (x1, y1), (x2, y2) in pairwise([*gains, (1, gains[-1][1])]):
        steps += [Line(x1, y1, x2, y1), Line(x2, y1, x2, y2)]
    return Curve(
        {str(tried): place(tried, slowest)[0] for tried in (first, (first + last) // 2, last)},
        {quantity(seconds, "s"): place(first, seconds)[1] for seconds in (slowest, slowest - span)},
        steps,
        gains,
    )


def _can_be_drawn(seconds: float) -> bool:
    """A record from elsewhere may hold any number."""
    return _SHORTEST < seconds < _LONGEST


def _clusters(dots: Iterable[Dot]) -> list[list[Dot]]:
    around: dict[Dot, list[Dot]] = {}
    for dot in dots:
        near = (own for own in around if abs(own.x - dot.x) < _LABEL_WIDTH and abs(own.y - dot.y) < _LABEL_HEIGHT)
        around.setdefault(next(near, dot), []).append(dot)
    return list(around.values())
