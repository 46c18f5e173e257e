"""What the user says of a source, where the source itself does not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tc_onnx.lang.dtypes import DType


@dataclass(frozen=True)
class Hints:
    function: str | None = None  # which one, where a file has several
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by parameter
    types: Mapping[str, DType] = field(default_factory=dict)  # by parameter
    sizes: Mapping[str, int] = field(default_factory=dict)  # of integer parameters, and of macros
