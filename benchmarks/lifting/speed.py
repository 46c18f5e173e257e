"""The PolyBench kernels as gcc compiles them, against their lifts as NumPy and as tuned kernels."""

import ctypes
import math
import subprocess
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, cast

import numpy as np

from benchmarks.lifting.kernels import FOLDER
from benchmarks.lifting.polybench import LARGE, arguments_for
from tc_onnx.accuracy import relative_error
from tc_onnx.graph.sessions import Session
from tc_onnx.graph.timing import burst
from tc_onnx.layers.lifted_kernels import LiftedKernels
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.sources.c import read
from tc_onnx.lifting.targets import numpy as numpy_target

_SOURCE = FOLDER / "polybench.c"
_MOST_ERROR = 1e-12  # of an array's largest value
_BURST_SECONDS = 0.03
_GCC_EVERY = 5  # rounds, since some of its runs take seconds

Arguments = dict[str, Any]


@dataclass(frozen=True)
class _Side:
    """A function, in the shape of the sessions that `burst` times."""

    function: Callable[..., object]

    def run(self, _: None, arguments: Arguments) -> None:
        self.function(*arguments.values())


def report(names: Collection[str] | None, rounds: int, generations: int) -> None:
    print("| Kernel | gcc | NumPy | Tuned | Against gcc | Against NumPy |\n" + "| --- " * 6 + "|")
    all_gains = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "polybench.so")
        subprocess.run(["gcc", "-O3", "-march=native", "-shared", "-fPIC", _SOURCE, "-lm", "-o", path], check=True)
        for name in (name for name in LARGE if not names or name in names):
            times, gains = _measure(name, ctypes.CDLL(str(path)), rounds, generations)
            cells = [*(f"{seconds * 1e3:.{4 if seconds >= 1 else 3}g} ms" for seconds in times), *map(_gain, gains)]
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
            all_gains.append(gains)
    means = [_gain(geometric_mean(column)) for column in zip(*all_gains, strict=True)]
    print(f"| Geometric mean | | | | {' | '.join(means)} |")


def _measure(name: str, library: ctypes.CDLL, rounds: int, generations: int) -> tuple[list[float], list[float]]:
    """Each side's median seconds, and the medians of the rounds' ratios of the first two to the last."""
    program = read(_SOURCE.read_text(), Hints(function=name))
    lifted, given = lift(program), arguments_for(program, LARGE[name])
    kernels = LiftedKernels(lifted)
    kernels.autotune(*given.values(), generations=generations)
    sides = {"gcc": _compiled(library[name]), "NumPy": _as_numpy(lifted), "tuned": _Side(kernels)}
    _compare(name, sides, given)

    arguments = _copied(given)

    def seconds(side: str, runs: int) -> float:
        for array, original in zip(_arrays(arguments), _arrays(given), strict=True):
            array[...] = original
        return burst(cast(Session, sides[side]), arguments, runs)

    runs = {side: 1 if side == "gcc" else math.ceil(_BURST_SECONDS / seconds(side, 1)) for side in sides}
    results = []
    for number in range(rounds):
        order = [side for side in sides if side != "gcc" or number % _GCC_EVERY == 0][:: -1 if number % 2 else 1]
        results.append({side: seconds(side, runs[side]) for side in order})
    times = [median(each[side] for each in results if side in each) for side in sides]
    gains = [median(each[side] / each["tuned"] for each in results if side in each) for side in ("gcc", "NumPy")]
    return times, gains


def _compare(name: str, sides: dict[str, _Side], given: Arguments) -> None:
    results = {side: _copied(given) for side in sides}
    for side, arguments in results.items():
        sides[side].run(None, arguments)
        if not (error := relative_error(_arrays(arguments), _arrays(results["gcc"]))) <= _MOST_ERROR:
            raise SystemExit(f"{name}: the {side} result differs from gcc's by {error:.1e}")


def _compiled(function: Callable[..., object]) -> _Side:
    def in_c(value: Any) -> Any:
        return (
            value.ctypes if isinstance(value, np.ndarray) else ctypes.c_double(value) if type(value) is float else value
        )

    return _Side(lambda *values: function(*map(in_c, values)))


def _as_numpy(lifted: Lifted) -> _Side:
    scope: dict[str, Any] = {}
    exec(numpy_target.render(lifted), scope)
    return _Side(scope[lifted.name])


def _copied(arguments: Arguments) -> Arguments:
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


def _arrays(arguments: Arguments) -> list[Any]:
    return [value for value in arguments.values() if isinstance(value, np.ndarray)]


def _gain(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 10 else 2}f}\N{MULTIPLICATION SIGN}"
