"""`manifest.json`."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tc_onnx.errors import InputError

FORMAT = 1
FILE_NAME = "manifest.json"
MODEL = "model.onnx"


@dataclass(frozen=True)
class Manifest:
    """`docs/bundle.md` describes each field."""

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
    tolerance: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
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
            if data["format"] != FORMAT:
                raise InputError(f"'{folder}' has bundle format {data['format']}; this tc-onnx reads format {FORMAT}")
            manifest = cls(**{name: data[name] for name in cls.__dataclass_fields__ if name in data})
            kinds = (
                (manifest.threads, int),
                (manifest.input_shapes, dict),
                (manifest.target, dict),
                (manifest.typical_shapes, dict),
                (manifest.tolerance, dict),
                (manifest.seed, int),
                (manifest.sha256, dict),
            )
            if not all(isinstance(value, kind) for value, kind in kinds):
                raise TypeError
            for name in (manifest.library or MODEL, manifest.original):
                if Path(name).name != name:
                    raise InputError(f"'{path}' names '{name}', which is not a file in the bundle")
        except OSError as error:
            raise InputError(f"'{folder}' is not a bundle: cannot read {FILE_NAME}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"'{folder}' is not a bundle: its {FILE_NAME} is damaged or not ours") from None
        return manifest
