"""The settings of one run, checked once."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self, SupportsIndex

from tc_onnx.errors import InputError

DEFAULT_BUDGET = 100.0  # seconds

StrPath = str | PathLike[str]

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>[0-9]{1,5})")
_MOST_THREADS = 1024
_LARGEST_EXTENT = (1 << 31) - 1


@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    """Those that decide which kernels a model can get."""

    model: Path
    init_net: Path | None = None
    target: str = "auto"
    cuda_arch: str | None = None
    cpu_arch: str | None = None
    tf32: bool = True
    winograd: bool = True
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    skip: Sequence[str] = ()
    inputs: Path | None = None

    @classmethod
    def of(
        cls,
        model: StrPath,
        *,
        init_net: StrPath | None,
        input_shapes: Mapping[str, Sequence[int]] | None,
        dims: Mapping[str, int | tuple[int, int]] | None,
        skip: str | Iterable[str] | None,
        load_inputs: StrPath | None,
        **others: Any,
    ) -> Self:
        """From the keywords of `tc_onnx.optimize`. The `others` are fields as they stand."""
        pinned, ranges = checked_dims(dims or {})
        return cls(
            model=Path(model),
            init_net=Path(init_net) if init_net is not None else None,
            input_shapes=checked_shapes(input_shapes or {}),
            dims=pinned,
            ranges=ranges,
            skip=(skip,) if isinstance(skip, str) else tuple(skip or ()),
            inputs=Path(load_inputs) if load_inputs is not None else None,
            **others,
        )

    def __post_init__(self) -> None:
        if self.target not in ("auto", "cpu", "cuda"):
            raise InputError(f"the target '{self.target}' is not available; use 'auto', 'cpu' or 'cuda'")
        if self.target == "cpu" and self.cuda_arch is not None:
            raise InputError("a CUDA architecture makes no sense with the target 'cpu'")
        if self.cpu_arch is not None and (self.target == "cuda" or self.cuda_arch is not None or not self.tf32):
            raise InputError(
                "a CPU architecture makes no sense with CUDA's options; choose either --cpu-arch avx2, avx512 or neon, "
                "or --target cuda, --cuda-arch and --no-tf32"
            )
        if not all(isinstance(name, str) for name in self.skip):
            raise InputError("skip takes the names of nodes or of operator types")


@dataclass(frozen=True, kw_only=True)
class Options(PlanOptions):
    output: Path
    threads: int | None
    budget: float
    keep_all: bool
    cache_dir: Path
    records: Sequence[Path]
    tune: bool
    scheduler: str | None
    atol: float | None
    rtol: float | None
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.budget < math.inf:
            raise InputError(f"the budget must be 0 or more seconds, not {self.budget}")
        if self.scheduler is not None:
            match = _ADDRESS.fullmatch(self.scheduler) if isinstance(self.scheduler, str) else None
            if not (match and 0 < int(match["port"]) < 1 << 16):
                raise InputError(f"'{self.scheduler}' is not a scheduler's address; write tcp://HOST:PORT")
        check_comparison(self.atol, self.rtol, self.seed)
        check_threads(self.threads)


def cache_folder(chosen: StrPath | None) -> Path:
    from platformdirs import user_cache_path  # so that help does not wait for it

    return Path(chosen) if chosen is not None else user_cache_path("tc-onnx")


def checked_shapes(shapes: Mapping[str, Iterable[SupportsIndex]]) -> dict[str, tuple[int, ...]]:
    return {name: checked_sizes(name, shape) for name, shape in shapes.items()}


def checked_dims(dims: Mapping[str, int | tuple[int, int]]) -> tuple[dict[str, int], dict[str, tuple[int, int]]]:
    """The pinned dimensions, and those with a range."""
    pinned = {name: checked_sizes(name, [n])[0] for name, n in dims.items() if not isinstance(n, tuple | list)}
    return pinned, {name: checked_range(name, ends) for name, ends in dims.items() if isinstance(ends, tuple | list)}


def checked_sizes(name: str, sizes: Iterable[SupportsIndex]) -> tuple[int, ...]:
    """Sizes from any sequence or array of whole numbers."""
    with suppress(TypeError):
        found = tuple(map(operator.index, sizes))
        if all(0 <= size <= _LARGEST_EXTENT for size in found):
            return found
    raise InputError(f"the sizes of '{name}' must be whole numbers from 0 to {_LARGEST_EXTENT}")


def checked_range(name: str, ends: Iterable[SupportsIndex]) -> tuple[int, int]:
    match checked_sizes(name, ends):
        case (low, high) if low <= high and high:
            return low, high
    raise InputError(f"the range of '{name}' must be two sizes, the smaller one first and the larger one above 0")


def check_comparison(atol: float | None, rtol: float | None, seed: int) -> None:
    for name, tolerance in (("atol", atol), ("rtol", rtol)):
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise InputError(f"{name} must be 0 or more, not {tolerance}")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"the seed must be a whole number from 0, not {seed}")


def check_threads(threads: int | None) -> None:
    if threads is not None and not (isinstance(threads, Integral) and 1 <= threads <= _MOST_THREADS):
        raise InputError(f"the number of threads must be from 1 to {_MOST_THREADS}, not {threads}")
