"""The sizes at which a model with open dimensions is tuned and checked."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from tc_onnx.graph.pinning import shape_of
from tc_onnx.graph.sessions import Feed
from tc_onnx.graph.sizes import Origin
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.transform import value_of

Point = dict[str, int]  # a value for each size variable, by name
Ranges = Mapping[str, tuple[int, int]]  # by the model's names for dimensions

_LENGTH, _SIDE, _SMALL = 128, 224, (32, 8, 1)
_ODD_BATCH, _ODD_LENGTH = 2, 37
_MOST_ELEMENTS = 1 << 22  # in an input, unless the user asks for more
_IMAGE_RANK = 4


class OpenDimensions:
    """Those of the inputs that must be fed."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        self._shapes = [graph.shape(value.name) or () for value in graph.model.required_inputs]
        self.labels: dict[str, str] = {}  # for each variable, what the user knows it by
        self.names: dict[str, str] = {}  # those of the labels that `--dim` takes
        self._origins: dict[str, Origin] = {}
        self._usual: Point = {}
        for variable in dict.fromkeys(v for shape in self._shapes for extent in shape for v in extent.variables):
            value, axis = self._origins[variable.name] = graph.variables.origins[variable]
            declared = shape_of(graph.types[value]) or ()
            self.labels[variable.name] = str(declared[axis]) or f"{value}[{axis}]"
            if declared[axis]:
                self.names[variable.name] = str(declared[axis])
            is_image = len(declared) >= _IMAGE_RANK and sum(isinstance(d, str) for d in declared[1:]) > 1
            self._usual[variable.name] = 1 if not axis and len(declared) > 1 else _SIDE if is_image else _LENGTH
        self._ranges = {name: ranges[label] for name, label in self.labels.items() if label in ranges}

    def choose(self, runs: Callable[[Point], bool]) -> tuple[list[Point], list[Point]]:
        """Where to tune, the most typical point first, and where else to check."""
        typical = self.typical(runs)
        ends = [{name: span[end] for name, span in self._ranges.items()} for end in (0, 1) if self._ranges]
        tuned = [point for end in ends if (point := self._plausible(end, typical, runs))]
        odd = {name: _ODD_BATCH if size == 1 else _ODD_LENGTH for name, size in self._usual.items()}
        checked = [point for point in [self._plausible({}, odd, runs)] if point] if odd else []
        return _without_repeats(typical, tuned), checked

    def typical(self, runs: Callable[[Point], bool]) -> Point:
        """If the model runs at no plausible sizes, the first that were tried, for the error to name."""
        middle = {name: round(math.sqrt(max(low, 1) * high)) for name, (low, high) in self._ranges.items()}
        return self._plausible(middle, self._usual, runs) or next(self._guesses(middle, self._usual))

    def ends(self, typical: Point) -> list[Point]:
        """Where else to tune, if real inputs have shown what is typical."""
        ends = [typical | {name: span[end] for name, span in self._ranges.items()} for end in (0, 1)]
        return _without_repeats(typical, ends)[1:]

    def sizes_in(self, feed: Feed) -> Point:
        return self.sizes_of({value: feed[value].shape for value, _ in self._origins.values()})

    def sizes_of(self, shapes: Mapping[str, Sequence[int]]) -> Point:
        """As far as the shapes of some inputs tell."""
        return {name: shapes[value][axis] for name, (value, axis) in self._origins.items() if value in shapes}

    def _plausible(self, fixed: Point, usual: Point, runs: Callable[[Point], bool]) -> Point | None:
        guesses = dict.fromkeys(tuple(guess.items()) for guess in self._guesses(fixed, usual))
        return next((dict(guess) for guess in guesses if not guess or runs(dict(guess))), None)

    def _guesses(self, fixed: Point, usual: Point) -> Iterator[Point]:
        point = usual | fixed
        free = [name for name in point if name not in fixed and self._usual[name] > 1]
        while any(point[name] > 1 for name in free) and self._largest_input(point) > _MOST_ELEMENTS:
            point = point | {name: max(1, point[name] // 2) for name in free}
        for guess in (point, *(point | dict.fromkeys(free, size) for size in _SMALL)):
            yield guess
            # A decoder's mask is as long as its cache and its new tokens together.
            lengths = sum(size for name, size in guess.items() if self._usual[name] > 1)
            yield from (guess | {name: lengths - guess[name]} for name in free if lengths > guess[name])
        yield from (dict.fromkeys(point, size) | fixed for size in _SMALL)

    def _largest_input(self, point: Point) -> int:
        return max(math.prod(value_of(extent, point) for extent in shape) for shape in self._shapes)


def _without_repeats(first: Point, others: Sequence[Point]) -> list[Point]:
    points = [first, *others]
    return [point for number, point in enumerate(points) if point not in points[:number]]
