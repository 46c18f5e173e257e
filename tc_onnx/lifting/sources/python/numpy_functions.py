"""The functions of NumPy that are no ufuncs. Each takes the writer, and then the arguments that we understand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tc_onnx.lang.dtypes import BOOL, DOUBLE, INDEX, DType
from tc_onnx.lang.ir import Expr, Reduction, call, const, select
from tc_onnx.lifting.sources.python import iteration
from tc_onnx.lifting.sources.python.arithmetic import common_kind, converted, either, stretched, ufunc
from tc_onnx.lifting.sources.python.indices import ZERO, minus, plus
from tc_onnx.lifting.sources.python.lists import collected
from tc_onnx.lifting.sources.python.reductions import folded, matmul, mean, places_of, retyped, summable
from tc_onnx.lifting.sources.python.subscripts import reshaped, stacked, subscripted, transposed
from tc_onnx.lifting.sources.python.values import (
    Misfit,
    Named,
    Obstacle,
    Shape,
    Value,
    as_array,
    as_index,
    as_literal,
    as_number,
    as_value,
    axis,
    described,
    dtype_like,
    number,
    shape_of,
    whole,
)
from tc_onnx.lifting.sources.python.writer import Writer

_ZERO, _ONE = number(0.0), number(1.0)


def dtype_named(thing: object) -> DType:
    module, _, name = thing.path.partition(".") if isinstance(thing, Named) else ("", "", "")
    found = thing if isinstance(thing, str) else name if module == "builtins" else getattr(np, name, None)
    if module in ("", "builtins", "numpy") and isinstance(found, str | type):
        try:
            return dtype_like(np.dtype(found))
        except (TypeError, ValueError, SyntaxError):
            pass
    raise Obstacle(f"{described(thing)} is used as a type")


def asarray(writer: Writer, a: object, dtype: object = None) -> Value:
    if isinstance(a, iteration.Run) and a.item is whole:
        a = collected(writer, a)
    value = stacked(a) if isinstance(a, tuple) else as_value(a)
    if value.lists or not value.rank:
        value = replace(value, lists=0, is_weak=False, is_view=False)
    if dtype is None:
        return value
    wanted = dtype_named(dtype)
    if value.typed_by and wanted.kind in "iu" and value.is_view:
        raise Misfit("a float is used where only a whole number can be", whole=value.typed_by)
    return replace(value, typed_by=frozenset()) if wanted == value.dtype else retyped(value, wanted)


def _array(writer: Writer, a: object, dtype: object = None) -> Value:
    value = replace(asarray(writer, a), is_view=False)
    return value if dtype is None else retyped(value, dtype_named(dtype))


def _copy(writer: Writer, a: object, order: object = None) -> Value:
    return _array(writer, as_array(a))


def _full(writer: Writer, shape: object, fill_value: object, dtype: object = None, order: object = None) -> Value:
    extents = tuple(map(as_index, shape if isinstance(shape, tuple) else (shape,)))
    filler = _array(writer, fill_value, dtype)
    if not extents or filler.rank > len(extents):
        raise Misfit("an array is made with too few dimensions")
    origin = shape.owner.ranked_by if isinstance(shape, Shape) else None
    return Value(stretched(filler, len(extents)), extents, ranked_by=origin)


def _filled(filler: Value, writer: Writer, shape: object, dtype: object = None, order: object = None) -> Value:
    return _full(writer, shape, filler, dtype)


def _full_like(writer: Writer, a: object, fill_value: object, dtype: object = None) -> Value:
    model = _array(writer, as_array(a), dtype)
    return replace(model, element=converted(as_number(fill_value).element, model.dtype))


def _filled_like(filler: Value, writer: Writer, a: object, dtype: object = None) -> Value:
    return _full_like(writer, a, filler, dtype)


def _eye(writer: Writer, N: object, M: object = None, *, dtype: object = None) -> Value:
    shape = (as_index(N), as_index(N if M is None else M))
    return retyped(Value(call("eq", axis(0), axis(1)), shape), DOUBLE if dtype is None else dtype_named(dtype))


def _arange(writer: Writer, *bounds: object, dtype: object = None) -> Value:
    if not 0 < len(bounds) < 4:
        raise Obstacle("'numpy.arange' takes from one to three numbers")
    run = iteration.range_(writer, *bounds)
    array = Value(as_value(run.at(axis(0))).element, (writer.clamped(run.count),))
    return retyped(array, INDEX if dtype is None else dtype_named(dtype))


def _reduce(
    op: Reduction,
    prepare: Callable[[Value], Value],
    writer: Writer,
    a: object,
    axis: object = None,
    *,
    keepdims: object = None,
) -> Value:
    array = as_array(asarray(writer, a))
    return folded(writer, op, prepare(array), places_of(array, axis), keeps=_flag(keepdims))


def _mean(writer: Writer, a: object, axis: object = None, *, keepdims: object = None) -> Value:
    array = as_array(asarray(writer, a))
    return mean(writer, array, places_of(array, axis), keeps=_flag(keepdims))


def _var(writer: Writer, a: object, axis: object = None, *, ddof: object = None, keepdims: object = None) -> Value:
    array = as_array(asarray(writer, a))
    places, spared = places_of(array, axis), ZERO if ddof is None else as_index(ddof)
    squares = ufunc("square", ufunc("subtract", array, mean(writer, array, places, keeps=True)))
    return mean(writer, squares, places, keeps=_flag(keepdims), spared=spared)


def _std(writer: Writer, a: object, axis: object = None, *, ddof: object = None, keepdims: object = None) -> Value:
    return ufunc("sqrt", _var(writer, a, axis, ddof=ddof, keepdims=keepdims))


def _norm(writer: Writer, x: object, *, axis: object = None, keepdims: object = None) -> Value:
    array = as_array(asarray(writer, x))
    squares = ufunc("square", array if array.dtype.is_float else retyped(array, DOUBLE))
    return ufunc("sqrt", folded(writer, "add", squares, places_of(array, axis), keeps=_flag(keepdims)))


def _dot(writer: Writer, a: object, b: object) -> Value:
    left, right = asarray(writer, a), asarray(writer, b)
    if any(not side.rank and not side.ranked_by for side in (left, right)):
        return ufunc("multiply", left, right)
    if right.rank > 2:
        raise Misfit("the right side of 'numpy.dot' has more than two dimensions")
    return matmul(writer, left, right)


def _outer(writer: Writer, a: object, b: object) -> Value:
    column, row = (
        reshaped(as_array(side), [as_array(side).shape[0]]) for side in (asarray(writer, a), asarray(writer, b))
    )
    return ufunc("multiply", subscripted(writer, column, (slice(None), None)), row)


def _transpose(writer: Writer, a: object, *axes: object) -> Value:
    given = axes[0] if len(axes) == 1 and isinstance(axes[0], tuple) else axes
    array = as_array(a, max(len(given), 2 if as_value(a).ranked_by else 1))
    order = [as_literal(place) % array.rank for place in given]
    if given and sorted(order) != list(range(array.rank)):
        raise Misfit("the axes of a transpose do not fit the array")
    return transposed(asarray(writer, array), order or None)


def _reshape(writer: Writer, a: object, *shape: object) -> Value:
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return reshaped(as_array(asarray(writer, a)), [*map(as_index, given)])


def _clip(writer: Writer, a: object, a_min: object, a_max: object) -> Value:
    value = asarray(writer, a)
    value = value if a_min is None else ufunc("maximum", value, a_min)
    return value if a_max is None else ufunc("minimum", value, a_max)


def _where(writer: Writer, condition: object, x: object, y: object, /) -> Value:
    return replace(either(as_value(condition), as_value(x), as_value(y)), is_weak=False)


def _round(writer: Writer, a: object) -> Value:
    value = _array(writer, a)
    return ufunc("rint", value) if value.dtype.is_float else value


def _pad(
    writer: Writer, array: object, pad_width: object, mode: object = "constant", *, constant_values: object = _ZERO
) -> Value:
    widths = pad_width if isinstance(pad_width, tuple) else (pad_width, pad_width)
    is_for_each = all(isinstance(width, tuple) for width in widths)
    inner = as_array(asarray(writer, array), len(widths) if is_for_each else 1)
    pairs = widths if is_for_each else [widths] * inner.rank
    if mode != "constant" or len(pairs) != inner.rank or any(len(pair) != 2 for pair in pairs):
        raise Misfit("only padding with a constant is understood, with one width, one pair or a pair for each axis")
    margins = [(as_index(before), as_index(after)) for before, after in pairs]
    subscripts = [minus(axis(place), before) for place, (before, _) in enumerate(margins)]
    element: Expr = inner.at(subscripts)
    filler = converted(as_number(constant_values).element, inner.dtype)
    for subscript, extent, margin in zip(subscripts, inner.shape, margins, strict=True):
        if margin != (ZERO, ZERO):
            element = select(call("and", subscript >= 0, subscript < extent), element, filler)
    shape = tuple(plus(plus(n, before), after) for n, (before, after) in zip(inner.shape, margins, strict=True))
    return replace(inner, element=element, shape=shape, is_view=False)


def _result_type(writer: Writer, first: object, *others: object) -> Named:
    values = [x if isinstance(x, Value) else Value(const(0, dtype_named(x))) for x in (first, *others)]
    return Named(f"numpy.{common_kind(values).dtype.numpy.name}")


def _flag(given: object) -> bool:
    return given is not None and bool(as_literal(given))


def _same(array: Value) -> Value:
    return array


FUNCTIONS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("zeros", "empty"), partial(_filled, _ZERO)),
    **dict.fromkeys(("zeros_like", "empty_like"), partial(_filled_like, _ZERO)),
    **dict.fromkeys(("asarray", "asanyarray"), asarray),
    **dict.fromkeys(("max", "amax"), partial(_reduce, "max", _same)),
    **dict.fromkeys(("min", "amin"), partial(_reduce, "min", _same)),
    **dict.fromkeys(("round", "around"), _round),
    "ones": partial(_filled, _ONE),
    "ones_like": partial(_filled_like, _ONE),
    "full": _full,
    "full_like": _full_like,
    "eye": _eye,
    "identity": lambda writer, n, dtype=None: _eye(writer, n, dtype=dtype),
    "arange": _arange,
    "array": _array,
    "astype": _array,
    "copy": _copy,
    "sum": partial(_reduce, "add", summable),
    "prod": partial(_reduce, "mul", summable),
    "any": partial(_reduce, "max", lambda array: retyped(array, BOOL)),
    "all": partial(_reduce, "min", lambda array: retyped(array, BOOL)),
    "mean": _mean,
    "var": _var,
    "std": _std,
    "linalg.norm": _norm,
    "dot": _dot,
    "matmul": matmul,
    "outer": _outer,
    "transpose": _transpose,
    "reshape": _reshape,
    "ravel": lambda writer, a: _reshape(writer, a, number(-1)),
    "clip": _clip,
    "where": _where,
    "pad": _pad,
    "shape": lambda writer, a: shape_of(as_array(a)),
    "ndindex": iteration.ndindex,
    "ndenumerate": iteration.ndenumerate,
    "result_type": _result_type,
}
