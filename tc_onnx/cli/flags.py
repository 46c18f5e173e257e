"""Flags that several commands take, and how their values are read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from tc_onnx.errors import InputError

if TYPE_CHECKING:
    from tc_onnx.trial import Conditions

T = TypeVar("T")

Bundle = Annotated[Path, Argument(metavar="BUNDLE", help="A folder that 'optimize' wrote.")]
Inputs = Annotated[Path | None, Option(metavar="FILE.npz", help="Real inputs for checking and timing.")]
Shapes = Annotated[list[str] | None, Option(metavar="NAME:1x128 ...", help="Pin inputs' shapes.")]
CacheDir = Annotated[Path | None, Option(metavar="DIR", help="Where tuning records are kept.")]
Atol = Annotated[float | None, Option(metavar="X", help="How far an output's element may be off.")]
Rtol = Annotated[float | None, Option(metavar="X", help="And by this fraction of its value besides.")]

_DIM = "NAME=N|NAME=LO:HI"
_SHARED_FLAG = re.compile("--json|--quiet|--verbose|-[qv]+")
_SHAPES_FLAG = "--input-shapes"
_SHAPE = re.compile(r"(?P<name>.+):\s*(?P<open>\[)?(?P<sizes>\s*[0-9]+(\s*[xX,]\s*[0-9]+)*|(?<=\[))\s*(?(open)\])")


@dataclass(frozen=True)
class PlanFlags:
    """Those that decide which kernels a model can get."""

    init_net: Annotated[Path | None, Option(metavar="FILE", help="The weights of a Caffe2 net.")] = None
    target: Annotated[str, Option(metavar="auto|cpu|cuda", help="auto: cuda where a GPU works.")] = "auto"
    cuda_arch: Annotated[str | None, Option(metavar="sm_90", help="Build for a GPU that need not be here.")] = None
    cpu_arch: Annotated[str | None, Option(metavar="avx2|avx512|neon", help="Likewise, for a CPU.")] = None
    tf32: Annotated[bool, Option(help="Let float products on a GPU use TF32, as ONNX Runtime does.")] = True
    winograd: Annotated[bool, Option(help="Let convolutions on a CPU use Winograd's identity.")] = True
    input_shapes: Shapes = None
    dim: Annotated[list[str] | None, Option(metavar=_DIM, help="Pin a dimension, or tune for a range.")] = None
    skip: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Leave these nodes or operator types to ONNX Runtime.")
    ] = None
    load_inputs: Inputs = None

    def keywords(self) -> dict[str, Any]:
        """As `tc_onnx.optimize` takes them."""
        found = vars(self) | {"input_shapes": shapes_of(self.input_shapes), "dims": dims_of(self.dim)}
        del found["dim"]
        return found


@dataclass(frozen=True)
class TrialFlags:
    """Those that say how a finished bundle is run and checked."""

    threads: Annotated[int | None, Option(metavar="N", help="Default: as tuned for, up to all cores.")] = None
    input_shapes: Shapes = None
    dim: Annotated[list[str] | None, Option(metavar=_DIM, help="Sizes for an open dimension.")] = None
    load_inputs: Inputs = None
    atol: Atol = None
    rtol: Rtol = None
    seed: Annotated[int | None, Option(metavar="N", help="Default: the seed that it was built with.")] = None

    def conditions(self) -> "Conditions":
        from tc_onnx.trial import Conditions

        return Conditions(
            threads=self.threads,
            input_shapes=shapes_of(self.input_shapes),
            dims=dims_of(self.dim),
            inputs=self.load_inputs,
            atol=self.atol,
            rtol=self.rtol,
            seed=self.seed,
        )


def shapes_of(texts: Iterable[str] | None) -> dict[str, tuple[int, ...]]:
    return _without_conflicts(map(parse_shape, texts or []))


def dims_of(texts: Iterable[str] | None) -> dict[str, int | tuple[int, int]]:
    return _without_conflicts(map(parse_dim, texts or []))


def parse_shape(text: str) -> tuple[str, tuple[int, ...]]:
    if (match := _SHAPE.fullmatch(text)) is None:
        raise InputError(f"'{text}' is not a shape; write NAME:1x128, NAME:1,128 or NAME:[1,128]")
    return match["name"], tuple(map(int, re.findall("[0-9]+", match["sizes"])))


def parse_dim(text: str) -> tuple[str, int | tuple[int, int]]:
    if (match := re.fullmatch("(.+)=([0-9]+)(?::([0-9]+))?", text)) is None:
        raise InputError(f"'{text}' is not a dimension with its size or range; write NAME=N or NAME=LO:HI")
    return match[1], (int(match[2]), int(match[3])) if match[3] else int(match[2])


def one_shape_per_flag(arguments: Sequence[str]) -> Iterator[str]:
    """Repeats `--input-shapes` before each shape that follows it, since the parser takes one value for a flag."""
    is_listing, previous = False, ""
    for argument in arguments:
        is_value = previous == _SHAPES_FLAG
        is_another = is_listing and ":" in argument and not argument.startswith("-") and not argument.endswith(".onnx")
        yield from (_SHAPES_FLAG, argument) if is_another else (argument,)
        is_listing, previous = is_value or is_another or argument.startswith(f"{_SHAPES_FLAG}="), argument


def with_shared_flags_after_command(arguments: Sequence[str]) -> list[str]:
    """Only commands take them, but users also write `tc-onnx -q verify model.tc`."""
    early = list(takewhile(_SHARED_FLAG.fullmatch, arguments))
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[len(early) : end], *early, *arguments[end:]]


def _without_conflicts(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, value in pairs:
        if found.setdefault(name, value) != value:
            raise InputError(f"'{name}' is given twice, with different sizes")
    return found
