"""What a `for` can run over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from tc_onnx.lang.ir import Const, Expr, index
from tc_onnx.lifting.sources.python.indices import ONE, ZERO, least, minus, plus, steps_between, times
from tc_onnx.lifting.sources.python.subscripts import checked_step, stacked, subscripted, transposed
from tc_onnx.lifting.sources.python.values import (
    Obstacle,
    Shape,
    Value,
    as_array,
    as_index,
    as_literal,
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


def each(writer: Writer, items: object, body: Body, stems: Sequence[str] = ()) -> None:
    """`stems` are names for the counters."""
    if isinstance(items, Stream):
        items.feed(body, stems)
        return
    run = as_run(writer, items)
    with writer.loop(stems[0] if stems and run.item is whole else "i", run.start, run.stop, run.step) as counter:
        body(run.item(counter))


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


def columns(writer: Writer, thing: object) -> Run:
    """`zip(*thing)`."""
    if isinstance(thing, tuple) and thing:
        return zip_(writer, *thing)
    rows = writer.kept(as_array(thing, 2))
    swapped = replace(transposed(rows, [1, 0, *range(2, rows.rank)]), is_view=False, lists=2)
    return Run(ZERO, swapped.shape[0], ONE, lambda place: subscripted(writer, swapped, whole(place)))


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
