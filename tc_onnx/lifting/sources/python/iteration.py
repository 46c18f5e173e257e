"""What a `for` can run over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tc_onnx.lang.ir import Const, Expr, index
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.program import Allocate, Step, Store, steps_in
from tc_onnx.lifting.sources.python.indices import ONE, ZERO, least, minus, plus, steps_between, times
from tc_onnx.lifting.sources.python.subscripts import checked_step, stacked, subscripted
from tc_onnx.lifting.sources.python.values import (
    Obstacle,
    Shape,
    Value,
    as_array,
    as_index,
    as_literal,
    as_value,
    described,
    shape_of,
    whole,
)
from tc_onnx.lifting.sources.python.writer import Writer

Body = Callable[[object], None]


@dataclass(frozen=True)
class Run:
    """An item for each number of a range. Its bounds are steady."""

    start: Expr
    stop: Expr
    step: Expr = ONE
    item: Callable[[Expr], object] = whole  # which may write steps
    noun = "range or an iterator"

    @property
    def count(self) -> Expr:
        """It may be negative."""
        return steps_between(self.start, self.stop, self.step)

    def at(self, place: Expr) -> object:
        return self.item(plus(self.start, times(self.step, place)))


@dataclass(frozen=True)
class Stream:
    """Items that come from several loops, or under a condition."""

    feed: Callable[[Body, Sequence[str]], None]
    noun = "generator with several loops or a condition"


class Collector:
    """A list that starts empty, and gets one item in each iteration of one loop."""

    noun = "list that grows"

    def __init__(self, writer: Writer, stem: str = "items") -> None:
        self.writer, self.stem, self.block = writer, stem, writer.steps
        self._array: Value | None = None
        self._allocation: list[Step] = []

    def add(self, place: Expr, count: Expr, item: object) -> None:
        """Writes into the loop's body."""
        writer, value = self.writer, as_value(item)
        changing = {step.target.tensor for step in steps_in(writer.steps) if isinstance(step, Store)}
        changing |= {read.tensor for read in reads(place)}
        if any(read.tensor in changing or not writer.is_steady(read) for n in value.shape for read in reads(n)):
            raise Obstacle("the rows of a list may differ in length")
        allocated = {step.array for step in writer.steps if isinstance(step, Allocate)}
        if value.rank and value.is_view and value.tensor not in allocated:
            raise Obstacle("a list holds rows that are part of something else")
        with writer.aside() as self._allocation:
            like = replace(value, shape=(writer.clamped(count), *value.shape), lists=value.lists + 1, ranked_by=None)
            self._array = writer.allocate(self.stem, like)
        writer.fill(as_value(subscripted(writer, self._array, whole(place))), replace(value, lists=0))

    def finished(self, position: int) -> Value:
        """The loop has been written, from that position of the block on."""
        if self._array is None:
            raise Obstacle("a list grows in a way that is not understood")
        self.block[position:position] = self._allocation
        return self._array


def each(writer: Writer, items: object, body: Body, stems: Sequence[str] = ()) -> None:
    """`stems` are names for the counters."""
    if isinstance(items, Stream):
        items.feed(body, stems)
        return
    run = as_run(writer, items)
    with writer.loop(stems[0] if stems and run.item is whole else "i", run.start, run.stop, run.step) as counter:
        body(run.item(counter))


def collected(writer: Writer, items: object) -> Value:
    run, collector = as_run(writer, items), Collector(writer)
    position = len(writer.steps)
    with writer.loop("i", ZERO, run.count) as place:
        collector.add(place, run.count, run.at(place))
    return writer.result(collector.finished(position))


def as_run(writer: Writer, items: object) -> Run:
    if isinstance(items, Run):
        return items
    if not isinstance(items, tuple | Value):
        raise Obstacle(f"{described(items)} is used as a sequence")
    array = writer.kept(stacked(items) if isinstance(items, tuple) else as_array(items), "items")
    return Run(ZERO, array.shape[0], ONE, lambda place: subscripted(writer, array, whole(place)))


def range_(writer: Writer, first: object, second: object = None, step: object = None, /) -> Run:
    start, stop = (ZERO, as_index(first)) if second is None else (as_index(first), as_index(second))
    stride = ONE if step is None else checked_step(writer, as_index(step))
    return Run(writer.frozen(start, "start"), writer.frozen(stop, "stop"), writer.frozen(stride, "step"))


def reversed_(writer: Writer, items: object, /) -> object:
    if isinstance(items, tuple):
        return items[::-1]
    run = as_run(writer, items)
    if isinstance(run.step, Const) and abs(run.step.value) == 1:
        return Run(minus(run.stop, run.step), minus(run.start, run.step), index(-run.step.value), run.item)
    return Run(minus(run.count, ONE), index(-1), index(-1), run.at)


def enumerate_(writer: Writer, iterable: object, start: object = None) -> Run:
    run, first = as_run(writer, iterable), ZERO if start is None else writer.frozen(as_index(start))
    return Run(ZERO, run.count, ONE, lambda place: (whole(plus(first, place)), run.at(place)))


def zip_(writer: Writer, first: object, /, *others: object, strict: object = None) -> Run:
    runs = [as_run(writer, items) for items in (first, *others)]
    count = reduce(least, (run.count for run in runs))
    return Run(ZERO, count, ONE, lambda place: tuple(run.at(place) for run in runs))


def product(writer: Writer, *ranges: object, repeat: object = None) -> Stream:
    if not all(isinstance(run, Run) and run.item is whole for run in ranges):
        raise Obstacle("a product is taken of something other than ranges")
    runs = ranges * (1 if repeat is None else min(as_literal(repeat), 1000))

    def feed(body: Body, stems: Sequence[str], outer: tuple[object, ...] = ()) -> None:
        if len(outer) == len(runs):
            body(outer)
        else:
            each(writer, runs[len(outer)], lambda item: feed(body, stems, (*outer, item)), stems[len(outer) :])

    return Stream(feed)


def ndindex(writer: Writer, *shape: object) -> Stream:
    """Whoever unpacks too few subscripts learns which array lacks dimensions."""
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    places = product(writer, *(range_(writer, extent) for extent in given))
    if not isinstance(given, Shape):
        return places
    return Stream(lambda body, stems: places.feed(lambda item: body(Shape(item, given.owner)), stems))


def ndenumerate(writer: Writer, arr: object) -> Stream:
    array = writer.kept(replace(as_array(arr), lists=0))
    places = ndindex(writer, shape_of(array))
    return Stream(lambda body, _: places.feed(lambda place: body((place, subscripted(writer, array, place))), ()))
