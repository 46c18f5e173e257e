"""Subscripts, slices and the other ways to see an array's elements in a new order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import Const, Expr, Read, call, cast, index, select
from tc_onnx.lifting.sources.python.arithmetic import common_kind
from tc_onnx.lifting.sources.python.indices import ONE, ZERO, least, minus, most, plus, steps_between, times
from tc_onnx.lifting.sources.python.values import (
    Misfit,
    Obstacle,
    Shape,
    Value,
    as_array,
    as_index,
    as_integers,
    as_literal,
    as_value,
    axes,
    axis,
)
from tc_onnx.lifting.sources.python.writer import Writer

_LONGEST_LITERAL = 64


def subscripted(writer: Writer, thing: object, key: object) -> object:
    if isinstance(thing, tuple):
        return _of_tuple(writer, thing, key)
    keys = list(key) if isinstance(key, tuple) else [key]
    used = sum(each is not None and each is not ... for each in keys)
    array = as_array(thing, max(used, 1))
    if array.lists and isinstance(key, tuple):
        raise Obstacle("a list has several subscripts")
    place = keys.index(...) if ... in keys else len(keys)
    keys[place : place + 1] = [slice(None)] * (array.rank - used)
    is_gather = _is_gather(keys)
    shape: list[Expr] = []
    subscripts: list[Expr] = []
    for each in keys:
        if each is None:
            shape.append(ONE)
        elif isinstance(each, slice):
            start, step, count = _sliced(writer, each, array.shape[len(subscripts)])
            subscripts.append(plus(start, times(step, axis(len(shape)))))
            shape.append(count)
        else:
            places = as_integers(each)
            subscript = index(places.at(axes(len(shape) + places.rank)[len(shape) :]))
            subscripts.append(_from_the_start(writer, array, len(subscripts), subscript))
            shape += places.shape
    is_list_slice = bool(array.lists) and isinstance(key, slice)
    if is_list_slice and array.rank > 1:
        raise Obstacle("a slice of a list of rows shares those rows")
    is_view = array.is_view and not is_gather and not is_list_slice
    lists = array.lists if is_list_slice else max(array.lists - 1, 0)
    return replace(array, element=array.at(subscripts), shape=tuple(shape), is_view=is_view, lists=lists)


def transposed(array: Value, order: Sequence[int] | None = None) -> Value:
    order = range(array.rank)[::-1] if order is None else order
    subscripts = [axis(order.index(place)) for place in range(array.rank)]
    return replace(array, element=array.at(subscripts), shape=tuple(array.shape[place] for place in order))


def reshaped(array: Value, shape: Sequence[Expr]) -> Value:
    """Only a vector can be, since NumPy copies some other arrays and not all."""
    if array.rank != 1:
        raise Misfit("an array that is not a vector is given another shape")
    if index(-1) in shape:
        known = reduce(times, (extent for extent in shape if extent is not index(-1)), ONE)
        rest = array.shape[0] if known is ONE else array.shape[0] // known
        shape = [rest if extent is index(-1) else extent for extent in shape]
    flat: Expr = ZERO
    for place, extent in enumerate(shape):
        flat = plus(times(flat, extent) if place else flat, axis(place))
    return replace(array, element=array.at([flat]), shape=tuple(shape), ranked_by=None)


def stacked(items: Sequence[object]) -> Value:
    """A list of numbers or of equal rows, as in `[1, 2, 1]`."""
    rows = [stacked(item) if isinstance(item, tuple) else as_value(item) for item in items]
    if not 0 < len(rows) <= _LONGEST_LITERAL:
        raise Obstacle(f"a list that is written out must have from 1 to {_LONGEST_LITERAL} items")
    if any(row.shape != rows[0].shape or (row.rank and row.is_view) for row in rows):
        raise Obstacle("a list holds rows that may differ in length, or that are part of something else")
    kind = common_kind(rows)
    *others, element = (cast(row.at(axes(row.rank + 1)[1:]), kind.dtype) for row in rows)
    for place, other in reversed(list(enumerate(others))):
        element = other if other is element else select(call("eq", axis(0), place), other, element)
    return Value(element, (index(len(rows)), *rows[0].shape), lists=rows[0].lists + 1).of_kind(kind)


def _of_tuple(writer: Writer, items: tuple[object, ...], key: object) -> object:
    if isinstance(key, slice):
        start, stop, step = (None if end is None else as_literal(end) for end in (key.start, key.stop, key.step))
        if isinstance(items, Shape) and stop is not None and items.owner.ranked_by:
            as_array(items.owner, stop)
        return items[start : stop : step or None]
    if not isinstance(place := as_index(key), Const):
        return subscripted(writer, stacked(items), key)
    if isinstance(items, Shape):
        as_array(items.owner, max(place.value + 1, -place.value))
    if not -len(items) <= place.value < len(items):
        raise Misfit(f"a tuple of {len(items)} has no item {place.value}")
    return items[place.value]


def _is_gather(keys: Sequence[object]) -> bool:
    places = [place for place, key in enumerate(keys) if isinstance(key, Value)]
    arrays = [key for key in keys if isinstance(key, Value) and key.rank]
    if any(isinstance(key, Value) and key.dtype == BOOL for key in keys):
        raise Obstacle("a mask picks elements, so the data decide how many there are")
    if len(arrays) > 1 or (arrays and places[-1] - places[0] >= len(places)):
        raise Obstacle("an array of subscripts is mixed with another, or lies apart from the plain subscripts")
    return bool(arrays)


def _from_the_start(writer: Writer, array: Value, place: int, subscript: Expr) -> Expr:
    """The program counts from the end by itself, but only from that of a variable's whole dimension."""
    extent = array.shape[place]
    if isinstance(subscript, Const):
        return subscript if subscript.value >= 0 else minus(extent, index(-subscript.value))
    if writer.is_natural(subscript):
        return subscript
    if isinstance(array.element, Read) and axis(place) in array.element.subscripts:
        dimension = array.element.subscripts.index(axis(place))
        if extent is writer.shapes.get(array.tensor, array.tensor.shape)[dimension]:
            return subscript
    return select(subscript < 0, subscript + extent, subscript)


def _sliced(writer: Writer, given: slice, extent: Expr) -> tuple[Expr, Expr, Expr]:
    """The first subscript, the step and the count."""
    step = ONE if given.step is None else checked_step(writer, as_index(given.step))
    goes_down = isinstance(step, Const) and step.value < 0
    lowest, highest = (index(-1), minus(extent, ONE)) if goes_down else (ZERO, extent)

    def end(bound: object, otherwise: Expr, *, is_upper: bool) -> Expr:
        """Where the lower end is too high or the upper one too low, the count alone says so."""
        if bound is None:
            return otherwise
        value = as_index(bound)
        from_start = least(value, highest) if is_upper else value
        from_end = plus(extent, value) if is_upper else most(plus(extent, value), lowest)
        if isinstance(value, Const):
            return from_end if value.value < 0 else from_start
        return from_start if writer.is_natural(value) else select(value < 0, from_end, from_start)

    start = end(given.start, highest if goes_down else lowest, is_upper=goes_down)
    stop = end(given.stop, lowest if goes_down else highest, is_upper=not goes_down)
    if given.start is None and given.stop is None and step is index(-1):
        return start, step, extent
    if (count := writer.clamped(steps_between(start, stop, step))) is not extent:
        writer.limits[count] = extent
    return start, step, count


def checked_step(writer: Writer, step: Expr) -> Expr:
    if step is ZERO or not (isinstance(step, Const) or writer.is_natural(step)):
        raise Obstacle("a step is 0, or its sign is not known")
    return step
