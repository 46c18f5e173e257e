"""`manifest.json`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from tc_onnx.errors import InputError

FORMAT = 1
FILE_NAME = "manifest.json"
MODEL = "model.onnx"
REPORT = "report.html"
_DAMAGE = (ValueError, KeyError, TypeError, RecursionError)  # what reading a text that is no manifest raises


@dataclass(frozen=True)
class Manifest:
    """`docs/bundle-format.md` describes each field."""

    library: str | None
    original: str
    files: list[str]
    target: dict[str, Any]
    threads: int
    input_shapes: dict[str, list[int]]
    nodes: dict[str, int]
    kernels: list[dict[str, Any]]
    refusals: list[dict[str, str]]
    error: float
    timing: dict[str, Any] | None
    caveat: str | None = None
    unsteady_outputs: dict[str, str] = field(default_factory=dict)
    open_dimensions: dict[str, list[int]] = field(default_factory=dict)
    typical_shapes: dict[str, list[int]] = field(default_factory=dict)
    tolerance: dict[str, float | None] = field(default_factory=dict)
    seed: int = 0
    tuning: dict[str, int] = field(default_factory=dict)
    onnxruntime: str | None = None
    sha256: dict[str, str] = field(default_factory=dict)

    @property
    def is_for_cuda(self) -> bool:
        return bool(self.target.get("device") == "cuda")

    @property
    def allows_tf32(self) -> bool:
        return bool(self.target.get("tf32"))

    def write(self, folder: Path) -> None:
        (folder / FILE_NAME).write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / FILE_NAME
        try:
            data: Mapping[str, Any] = json.loads(path.read_bytes())
            _require_format(folder, data["format"])
            manifest = cls(**{name: data[name] for name in cls.__dataclass_fields__ if name in data})
            if not manifest._is_well_formed():
                raise TypeError
            for name in (manifest.library or MODEL, manifest.original):
                if Path(name).name != name:
                    raise InputError(f"'{path}' names '{name}', which is not a file in the bundle")
        except OSError as error:
            raise InputError(f"'{folder}' is not a bundle: cannot read {FILE_NAME}: {error.strerror}") from None
        except _DAMAGE:
            raise InputError(f"'{folder}' is not a bundle: its {FILE_NAME} is damaged or not ours") from None
        return manifest

    def _is_well_formed(self) -> bool:
        return (
            all(_fits(getattr(self, each.name), each.type) for each in fields(self))
            and self.threads > 0
            and self.seed >= 0
            and self.nodes.keys() >= {"before", "after"}
            and all(refusal.keys() >= {"node", "operator", "reason"} for refusal in self.refusals)
            and all(_fits(kernel["name"], str) and _fits(kernel["calls"], list[list[str]]) for kernel in self.kernels)
        )


def refuse_newer(folder: Path) -> None:
    """For those who can do without a manifest that is missing or damaged."""
    with suppress(OSError, *_DAMAGE):
        _require_format(folder, json.loads((folder / FILE_NAME).read_bytes())["format"])


def _require_format(folder: Path, number: Any) -> None:
    if number > FORMAT:
        raise InputError(f"'{folder}' has bundle format {number}; this tc-onnx reads format {FORMAT}, and is too old")
    if number != FORMAT:
        raise ValueError


def _fits(value: Any, kind: Any) -> bool:
    """Whether a value from JSON has a type."""
    container, parts = get_origin(kind), get_args(kind)
    if container is UnionType:
        return any(_fits(value, part) for part in parts)
    if container is None:
        return kind is Any or isinstance(value, int | float if kind is float else kind)
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, container) and all(_fits(item, parts[-1]) for item in items)
