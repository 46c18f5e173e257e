"""Sums, extremes and products of arrays, written out as loops."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tc_onnx.lang.dtypes import BOOL, DOUBLE, DType
from tc_onnx.lang.ir import Expr, Reduction, call, cast, identity
from tc_onnx.lifting.program import Branch
from tc_onnx.lifting.sources.python.arithmetic import FALSE, TRUE, broadcast, converted, either, operate, ufunc
from tc_onnx.lifting.sources.python.indices import ONE, ZERO, times
from tc_onnx.lifting.sources.python.iteration import Run, Stream, as_run, each
from tc_onnx.lifting.sources.python.subscripts import transposed
from tc_onnx.lifting.sources.python.values import (
    Misfit,
    Value,
    as_array,
    as_literal,
    as_number,
    axes,
    dtype_like,
    whole,
)
from tc_onnx.lifting.sources.python.writer import Writer

_STEMS = {"add": "total", "mul": "product", "min": "smallest", "max": "largest"}


def places_of(array: Value, given: object) -> list[int]:
    """The dimensions that an `axis` argument means."""
    if given is None:
        return list(range(array.rank))
    places = [*map(as_literal, given if isinstance(given, tuple) else (given,))]
    as_array(array, max((max(place + 1, -place) for place in places), default=0))
    return sorted({place % array.rank for place in places})


def folded(writer: Writer, op: Reduction, array: Value, places: Sequence[int], *, keeps: bool = False) -> Value:
    """In the array's own type. If it `keeps` the folded dimensions, their extents are 1."""
    others = [place for place in range(array.rank) if place not in places]
    total = writer.scalar(_STEMS[op], array.dtype.widened)
    result = Value(cast(total, array.dtype), tuple(array.shape[place] for place in others), typed_by=array.typed_by)
    result = writer.allocate(f"{_STEMS[op]}s", result) if others else result
    with writer.nest(result.shape) as outer:
        writer.store(total, identity(op, total.dtype))
        with writer.nest([array.shape[place] for place in places]) as inner:
            subscripts = dict(zip([*others, *places], [*outer, *inner], strict=True))
            writer.store(total, call(op, total, array.at([subscripts[place] for place in range(array.rank)])))
        if others:
            writer.store(result.at(outer), total)
    result = writer.result(result) if others else result
    if not keeps:
        return result
    shape = tuple(ONE if place in places else extent for place, extent in enumerate(array.shape))
    return replace(result, element=result.at([axes(array.rank)[place] for place in others]), shape=shape)


def retyped(array: Value, dtype: DType) -> Value:
    return Value(converted(array.element, dtype), array.shape, ranked_by=array.ranked_by)


def summable(array: Value) -> Value:
    """NumPy sums and multiplies small integers in 64 bits."""
    return replace(retyped(array, dtype_like(np.zeros(0, array.dtype.numpy).sum().dtype)), typed_by=array.typed_by)


def mean(writer: Writer, array: Value, places: Sequence[int], *, keeps: bool, spared: Expr = ZERO) -> Value:
    dtype = array.dtype if array.dtype.is_float else DOUBLE
    total = folded(writer, "add", retyped(array, dtype.widened), places, keeps=keeps)
    count = reduce(times, (array.shape[place] for place in places), ONE)
    return retyped(ufunc("divide", total, whole(count if spared is ZERO else count - spared)), dtype)


def matmul(writer: Writer, left: object, right: object) -> Value:
    a, b = (replace(as_array(side), lists=0, is_weak=False) for side in (left, right))
    if max(a.rank, b.rank) > 2 and min(a.rank, b.rank) == 1:
        raise Misfit("a stack of matrices is multiplied by a vector")
    rows = a if b.rank == 1 else _with_unit(a, a.rank - 1)
    columns = b if b.rank == 1 else _swapped(b)
    if a.rank > 1 and b.rank > 1:
        columns = _with_unit(columns, b.rank - 2)
    dtype = ufunc("multiply", rows, columns).dtype
    terms = broadcast([rows, columns], lambda x, y: converted(cast(x, dtype) * cast(y, dtype), dtype.widened))
    terms = replace(terms, shape=(*terms.shape[:-1], a.shape[-1]))  # which never broadcasts
    return retyped(folded(writer, "add", terms, [terms.rank - 1]), dtype)


def python_fold(writer: Writer, name: str, items: object, start: Value) -> Value:
    """`sum` and its like, which apply NumPy's `name` to one item after another."""
    key, stem = (writer.node, name), "total" if name == "add" else "result"
    writer.assign(key, stem, start)

    def fold(item: object) -> None:
        writer.assign(key, stem, operate(name, writer.variable(key, stem), as_number(item)))

    each(writer, items, fold)
    return writer.variable(key, stem)


def python_extreme(writer: Writer, comparison: str, items: object) -> Value:
    """`max` or `min`, which keep the first item until another beats it."""
    if isinstance(items, tuple) and items:
        return reduce(lambda a, b: either(operate(comparison, b, a), b, a), map(as_number, items))
    key, stem = (writer.node, comparison), "largest" if comparison == "greater" else "smallest"

    def challenge(item: object) -> None:
        value, best = writer.kept(as_number(item), "item"), writer.variable(key, stem)
        writer.assign(key, stem, either(operate(comparison, value, best), value, best))

    if not isinstance(items, Stream):
        run = as_run(writer, items)
        writer.assign(key, stem, as_number(run.at(ZERO)))
        each(writer, Run(ONE, run.count, ONE, run.at), challenge)
        return writer.variable(key, stem)

    def take(item: object) -> None:
        with writer.aside() as first:
            writer.assign(key, stem, as_number(item))
        with writer.aside() as later:
            challenge(item)
        writer.steps.append(Branch(writer.line, is_first, tuple(first), tuple(later)))
        writer.store(is_first, FALSE)

    writer.store(is_first := writer.scalar("is_first", BOOL), TRUE)
    each(writer, items, take)
    return writer.variable(key, stem)


def _with_unit(array: Value, place: int) -> Value:
    subscripts = [each for number, each in enumerate(axes(array.rank + 1)) if number != place]
    return replace(array, element=array.at(subscripts), shape=(*array.shape[:place], ONE, *array.shape[place:]))


def _swapped(array: Value) -> Value:
    return transposed(array, [*range(array.rank - 2), array.rank - 1, array.rank - 2])
