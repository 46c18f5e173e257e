"""Tuning records, which hold everything that a timing decided, and their JSON.

What is read is checked to be plain numbers and strings. No string of it ever reaches generated code.
"""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, TypeVar

from tc_onnx.kernels.workload import Schedule, Variants
from tc_onnx.tune.keys import CHOICE, Key, without_floats

T = TypeVar("T")

FORMAT = 1
# What reading a damaged record may raise.
DAMAGE = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)

_ESTIMATE = "estimated_seconds"
_LARGEST = 1 << 53


class NewerFormat(ValueError):
    """It may be whole, and serve a later version that shares the cache."""


@dataclass(frozen=True)
class Record:
    """The schedule that won for a kernel. For a race between identities, its one knob is the winner."""

    key: Key
    schedule: Schedule
    seconds: float
    first_choice_seconds: float | None  # of the cost model's schedule, in the same race
    candidates: int
    budget: float  # of the whole run that finished with it, however little of that came to this kernel
    is_estimate: bool = False  # whether the seconds are the cost model's, and no candidate was run
    variants: Variants = field(default_factory=dict)  # where other sizes have a faster schedule
    curve: tuple[tuple[int, float], ...] = ()  # candidates tried so far, and the best seconds so far
    spent: float = 0.0  # on this kernel since, by runs that did not finish
    neighbour: str = ""  # the digest of the nearest tuned kernel, whose schedule was tried

    @property
    def timing(self) -> dict[str, float | None]:
        """As files have it. An estimate goes by another name, so that no reader takes it for a measurement."""
        return {"seconds": None, _ESTIMATE: self.seconds} if self.is_estimate else {"seconds": self.seconds}

    @property
    def effort(self) -> float:
        return max(self.budget, self.spent)

    @property
    def fingerprint(self) -> str:
        """Equal for records of one key that give the same code."""
        decided = json.dumps([self.schedule, sorted(self.variants.items())], sort_keys=True)
        return hashlib.sha256(decided.encode()).hexdigest()[:16]

    def to_data(self) -> dict[str, Any]:
        data = {"format": FORMAT, **asdict(self), **self.timing}
        del data["is_estimate"]
        data["variants"] = [{"sizes": sizes, "schedule": schedule} for sizes, schedule in self.variants.items()]
        optional = ("variants", "curve", "spent", "neighbour")
        return {name: value for name, value in data.items() if value or name not in optional}

    def to_json(self) -> str:
        return as_json(self.to_data())

    @classmethod
    def from_json(cls, text: str) -> "Record":
        return _checked(entry_of(json.loads(text)), cls)


@dataclass(frozen=True)
class Choice:
    """Which of a model's nodes get kernels."""

    key: Key
    dropped: dict[int, str]  # why each node that has a translation stays with ONNX Runtime, by its place in the graph
    allows_winograd: bool
    basis: dict[str, str]  # the fingerprint of each record that it rests on, by digest
    runtime: str  # the version of ONNX Runtime that the kernels were timed against
    is_forced: bool  # whether a failure had a say, which need not recur

    def to_data(self) -> dict[str, Any]:
        nodes: dict[str, list[int]] = {}
        for place, reason in self.dropped.items():
            nodes.setdefault(reason, []).append(place)
        dropped = [{"reason": reason, "nodes": places} for reason, places in nodes.items()]
        return {"format": FORMAT, **asdict(self), "dropped": dropped}


Entry = Record | Choice


def as_json(data: dict[str, Any]) -> str:
    return json.dumps(data, indent=1) + "\n"


def require_format(data: Any) -> None:
    if _count(data["format"]) != FORMAT:
        kind = NewerFormat if data["format"] > FORMAT else ValueError
        raise kind(f"its format is {data['format']}, and this version reads {FORMAT}")


def entry_of(data: Any) -> Entry:
    require_format(data)
    texts = {name: _checked(value, str) for name, value in data["key"].items() if name != "threads"}
    key = Key(**texts, threads=_count(data["key"]["threads"]))
    if key.kind == CHOICE:
        return Choice(
            key,
            {_count(place): printable(each["reason"]) for each in data["dropped"] for place in each["nodes"]},
            _checked(data["allows_winograd"], bool),
            {digest: _checked(fingerprint, str) for digest, fingerprint in data["basis"].items()},
            _checked(data["runtime"], str),
            _checked(data["is_forced"], bool),
        )
    first_choice = data["first_choice_seconds"]
    return Record(
        replace(key, comprehension=without_floats(key.comprehension)),
        _schedule(data["schedule"]),
        _seconds(data.get(_ESTIMATE, data["seconds"])),
        None if first_choice is None else _seconds(first_choice),
        _count(data["candidates"]),
        _seconds(data["budget"]),
        _ESTIMATE in data,
        {tuple(map(_count, each["sizes"])): _schedule(each["schedule"]) for each in data.get("variants", [])},
        tuple((_count(tried), _seconds(seconds)) for tried, seconds in data.get("curve", [])),
        _seconds(data.get("spent", 0)),
        _checked(data.get("neighbour", ""), str),
    )


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in _checked(text, str))


def _schedule(data: dict[str, Any]) -> Schedule:
    return {knob: _count(value) for knob, value in data.items()}


def _count(value: Any) -> int:
    if not 0 <= (count := _checked(value, int)) < _LARGEST:
        raise ValueError("a number is out of range")
    return count


def _seconds(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise ValueError("a time is not a number from 0")
    return float(value)


def _checked(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"it has a value of type {type(value).__name__} in place of {kind.__name__}")
    return value
