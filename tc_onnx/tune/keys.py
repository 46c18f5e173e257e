"""What a tuning record is for. No key holds a weight's value, a name from the model or a path."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from tc_onnx.kernels.workload import Workload
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.likeness import distance, numbers, outline

# Raised whenever a schedule comes to mean other code, so that an old winner is only where a new search starts.
GENERATOR_VERSION = 4

KERNEL, RACE, CHOICE = "kernel", "race", "choice"

_FLOAT = re.compile(r"-?\b[0-9]{1,19}(?:\.[0-9]+(?:e[+-][0-9]+)?|e[+-][0-9]+)\b")
_SETTING = {"target": "hardware", "threads": "thread count", "compiler": "compiler"}


@dataclass(frozen=True)
class Key:
    """Everything that decides a winner."""

    comprehension: str  # with its shapes; for a race or a choice, digests of what it is about
    constants: str
    typical_sizes: str
    target: str
    threads: int
    compiler: str

    @classmethod
    def of(cls, workload: Workload, backend: Backend) -> "Key":
        constants = " ".join(sorted(tensor.name for tensor in workload.constants))
        points = [workload.typical_sizes, *workload.other_sizes]
        return cls._on(backend, without_floats(workload.source), constants, points)

    @classmethod
    def of_race(cls, rivals: Sequence[Sequence[Workload]], backend: Backend) -> "Key":
        """For the winner among several sequences of kernels."""
        digests = " or ".join("+".join(cls.of(workload, backend).digest for workload in rival) for rival in rivals)
        return replace(cls.of(rivals[0][0], backend), comprehension=digests)

    @classmethod
    def of_choice(cls, model: str, points: Sequence[Sequence[int]], backend: Backend) -> "Key":
        """For which of a model's kernels are kept. `model` names its architecture and the options that bear on that."""
        return cls._on(backend, f"model {model}", "", points)

    @classmethod
    def _on(cls, backend: Backend, subject: str, constants: str, points: Sequence[Sequence[int]]) -> "Key":
        hardware, threads, compiler = backend.identity
        sizes = "; ".join(" ".join(map(str, point)) for point in points)
        return cls(subject, constants, sizes, hardware, threads, f"tc-onnx {GENERATOR_VERSION}; {compiler}")

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:32]

    @property
    def kind(self) -> str:
        return {"def": KERNEL, "model": CHOICE}.get(self.comprehension.partition(" ")[0], RACE)

    @property
    def heading(self) -> str:
        """In a line, for people."""
        first = self.comprehension.partition("\n")[0]
        return "among ways to compute the same" if self.kind == RACE else first.removeprefix("def ").split(" -> ")[0]

    @property
    def is_stale(self) -> bool:
        """Whether an earlier generator wrote it."""
        found = re.match("tc-onnx ([0-9]{1,9});", self.compiler)
        return found is None or int(found[1]) < GENERATOR_VERSION

    @property
    def subject(self) -> tuple[str, str, str]:
        """What was tuned, apart from where."""
        return self.comprehension, self.constants, self.typical_sizes

    @property
    def family(self) -> tuple[str, str, str]:
        """Equal for kernels that differ only in their numbers, on hardware with the same instructions."""
        return outline(self.comprehension), self.constants, self.target.partition(";")[0]

    def distance(self, relative: "Key") -> float:
        ours, theirs = (numbers(f"{key.comprehension} {key.typical_sizes}") for key in (self, relative))
        return distance(ours, theirs) + len(self.differences(relative))

    def differences(self, other: "Key") -> list[str]:
        """In where the other was tuned, in words."""
        pairs = ((label, getattr(other, name), getattr(self, name)) for name, label in _SETTING.items())
        return [f"its {label} is {theirs!r}, not {ours!r}" for label, theirs, ours in pairs if theirs != ours]


def without_floats(source: str) -> str:
    """A weight with one element becomes a literal, whose value has no bearing on the schedule."""
    return _FLOAT.sub("_", source)
