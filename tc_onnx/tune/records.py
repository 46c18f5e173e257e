"""Tuning records, and the cache that keeps them between runs."""

import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tc_onnx.kernels.workload import Schedule, Variants, Workload
from tc_onnx.tune.backend import Backend

FORMAT = 1
# Raised whenever a schedule comes to mean other code, so that an old winner is only where a new search starts.
GENERATOR_VERSION = 4

_ESTIMATE = "estimated_seconds"


@dataclass(frozen=True)
class Key:
    """Everything that decides which schedule wins."""

    comprehension: str  # with its shapes
    constants: str
    typical_sizes: str
    target: str
    threads: int
    compiler: str

    @classmethod
    def of(cls, workload: Workload, backend: Backend) -> "Key":
        hardware, threads, compiler = backend.identity
        return cls(
            workload.source,
            " ".join(sorted(tensor.name for tensor in workload.constants)),
            "; ".join(" ".join(map(str, sizes)) for sizes in (workload.typical_sizes, *workload.other_sizes)),
            hardware,
            threads,
            _tools(GENERATOR_VERSION, compiler),
        )

    @classmethod
    def of_race(cls, rivals: Sequence[Sequence[Workload]], backend: Backend) -> "Key":
        """For the choice among several sequences of kernels."""
        digests = " or ".join("+".join(cls.of(workload, backend).digest for workload in rival) for rival in rivals)
        return replace(cls.of(rivals[0][0], backend), comprehension=digests)

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Record:
    key: Key
    schedule: Schedule
    seconds: float
    first_choice_seconds: float | None  # of the cost model's schedule, in the same race
    candidates: int
    budget: float  # of the whole run that found it
    is_estimate: bool = False  # whether the seconds are the cost model's, and no candidate was run
    variants: Variants = field(default_factory=dict)  # where other sizes have a faster schedule
    curve: tuple[tuple[int, float], ...] = ()  # candidates tried so far, and the best seconds so far

    @property
    def timing(self) -> dict[str, float | None]:
        """As files have it. An estimate goes by another name, so that no reader takes it for a measurement."""
        return {"seconds": None, _ESTIMATE: self.seconds} if self.is_estimate else {"seconds": self.seconds}

    def to_json(self) -> str:
        data = {"format": FORMAT, **asdict(self), **self.timing}
        del data["is_estimate"], data["variants"], data["curve"]
        if self.curve:
            data["curve"] = self.curve
        if self.variants:
            data["variants"] = [{"sizes": sizes, "schedule": schedule} for sizes, schedule in self.variants.items()]
        return json.dumps(data, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Record":
        data = json.loads(text)
        if data["format"] != FORMAT:
            raise ValueError(f"its format is {data['format']}, and this version reads {FORMAT}")
        first_choice = data["first_choice_seconds"]
        return cls(
            Key(**data["key"]),
            _schedule(data["schedule"]),
            float(data.get(_ESTIMATE, data["seconds"])),
            None if first_choice is None else float(first_choice),
            int(data["candidates"]),
            float(data["budget"]),
            _ESTIMATE in data,
            {tuple(map(int, each["sizes"])): _schedule(each["schedule"]) for each in data.get("variants", [])},
            tuple((int(tried), float(seconds)) for tried, seconds in data.get("curve", [])),
        )


def _tools(generator: int, compiler: str) -> str:
    return f"tc-onnx {generator}; {compiler}"


def _schedule(data: dict[str, int]) -> Schedule:
    return {str(knob): int(value) for knob, value in data.items()}


class Cache:
    """One file for each record. A cache that cannot be read or written costs time, and nothing else."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "records"

    def get(self, key: Key) -> Record | None:
        """With none for this generator, it is the latest of an earlier one, and has that one's key."""
        compiler = key.compiler.partition("; ")[2]
        keys = (replace(key, compiler=_tools(version, compiler)) for version in range(GENERATOR_VERSION, 0, -1))
        return next(filter(None, map(self._read, keys)), None)

    def _read(self, key: Key) -> Record | None:
        try:
            record = Record.from_json(self._path(key).read_text())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            warnings.warn(f"skipped the damaged tuning record {self._path(key)}: {error}", stacklevel=1)
            return None
        return record if record.key == key else None

    def put(self, record: Record) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=self.folder, suffix=".tmp")
            with os.fdopen(descriptor, "w") as file:
                file.write(record.to_json())
            Path(draft).replace(self._path(record.key))
        except OSError as error:
            warnings.warn(f"tuning records cannot be kept in {self.folder}: {error.strerror}", stacklevel=1)

    def _path(self, key: Key) -> Path:
        return self.folder / f"{key.digest}.json"
