"""What the user says of a source, where the source itself does not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BY_NAME, DType


@dataclass(frozen=True)
class Hints:
    function: str | None = None  # which one, where a file has several
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by parameter
    types: Mapping[str, DType] = field(default_factory=dict)  # by parameter
    sizes: Mapping[str, int] = field(default_factory=dict)  # of integer parameters, and of macros


def checked_hints(
    function: str | None, shapes: Mapping[str, tuple[int, ...]], types: Iterable[str], sizes: Mapping[str, object]
) -> Hints:
    """From the command line's flags, where a type is written as in `A:float32`."""
    found = {}
    for name, _, dtype in (item.strip().rpartition(":") for text in types for item in text.split(",")):
        if not name or dtype not in BY_NAME:
            raise InputError(f"'{name}{':' * bool(name)}{dtype}' is not a name with a type; write A:float32 or n:int64")
        found[name] = BY_NAME[dtype]
    if ranged := next((name for name, size in sizes.items() if not isinstance(size, int)), None):
        raise InputError(f"'{ranged}' needs one size here, and not a range")
    numbers = {name: size for name, size in sizes.items() if isinstance(size, int)}
    return Hints(function, shapes, found, numbers)
