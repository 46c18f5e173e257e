"""What a run measures, what follows from that, and its form as JSON."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean, median

from tc_onnx.accuracy import TOLERANCE
from tc_onnx.graph.timing import Spread

ORT, OPENVINO, OURS = "ORT", "OpenVINO", "Bundle"

_ROUNDINGS = 4  # in a model that magnifies rounding, two right results differ by a few


@dataclass(frozen=True)
class Cost:
    """Of optimising, from an empty cache."""

    budget: float
    seconds: float
    megabytes: float  # at the peak, with workers and compilers


@dataclass(frozen=True)
class Heat:
    """All sides on one number of threads."""

    threads: int
    times: dict[str, list[float]]  # each side's seconds in each round
    errors: dict[str, float]  # against unoptimised ONNX Runtime
    floor: float  # seconds
    notes: list[str]
    noise: float = 0.0  # the error that one rounding of each weight makes; measured only if a side is off

    def seconds(self, side: str) -> float:
        return median(self.times[side])

    @property
    def rival(self) -> str:
        """The faster one. A rival with wrong outputs still counts, so that no doubt falls in our favour."""
        return min(self.times.keys() - {OURS}, key=self.seconds)

    @property
    def speedup(self) -> Spread:
        return Spread.of([theirs / ours for theirs, ours in zip(self.times[self.rival], self.times[OURS], strict=True)])

    @property
    def wrong(self) -> list[str]:
        return [side for side, error in self.errors.items() if error > max(TOLERANCE, _ROUNDINGS * self.noise)]


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    target: float
    cost: Cost | None  # None for a bundle that was built by other means
    search_gain: float | None  # None where no kernel was timed
    heats: list[Heat]

    @property
    def speedup(self) -> float:
        return geometric_mean(heat.speedup.median for heat in self.heats)

    @property
    def is_right(self) -> bool:
        return not any(OURS in heat.wrong for heat in self.heats)


@dataclass(frozen=True)
class Results:
    setting: dict[str, str]  # the processor and the versions
    peaks: list[str]  # as measured in each run
    rows: list[Row]

    @property
    def speedup(self) -> float:
        return geometric_mean(row.speedup for row in self.rows)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def read(cls, path: Path) -> "Results":
        data = json.loads(path.read_text())
        for row in data["rows"]:
            row.update(cost=row["cost"] and Cost(**row["cost"]), heats=[Heat(**heat) for heat in row["heats"]])
        return cls(data["setting"], data["peaks"], [Row(**row) for row in data["rows"]])


def merged(runs: Sequence[Results], order: Sequence[str]) -> Results:
    """One table, with its keys in that order. Of two rows for one model the later counts, never the better."""
    if any(run.setting != runs[0].setting for run in runs):
        raise ValueError("the runs differ in their processor or versions")
    rows = {row.key: row for run in runs for row in run.rows}
    peaks = list(dict.fromkeys(peak for run in runs for peak in run.peaks))
    return Results(runs[0].setting, peaks, [rows[key] for key in dict.fromkeys([*order, *rows]) if key in rows])
