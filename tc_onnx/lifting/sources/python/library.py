"""Attributes and calls of what a file imports, and of Python's builtins."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from tc_onnx.lang.dtypes import BOOL, DOUBLE
from tc_onnx.lang.ir import Read, call, cast
from tc_onnx.lifting.sources.python import iteration
from tc_onnx.lifting.sources.python.arithmetic import FORMULAS, operate, rounded, truth, ufunc
from tc_onnx.lifting.sources.python.indices import least, most, times
from tc_onnx.lifting.sources.python.lists import collected
from tc_onnx.lifting.sources.python.numpy_functions import FUNCTIONS, asarray, dtype_named
from tc_onnx.lifting.sources.python.reductions import python_extreme, python_fold, retyped
from tc_onnx.lifting.sources.python.values import (
    Misfit,
    Named,
    Obstacle,
    Value,
    as_array,
    as_number,
    as_value,
    described,
    number,
    shape_of,
    whole,
)
from tc_onnx.lifting.sources.python.writer import Writer

_CONSTANTS: dict[str, float] = {
    **{f"{module}.{name}": getattr(math, name) for module in ("math", "numpy") for name in ("pi", "e", "inf", "nan")},
    **{f"sys.float_info.{name}": getattr(sys.float_info, name) for name in ("max", "min", "epsilon")},
    "math.tau": math.tau,
    "sys.maxsize": sys.maxsize,
}
_METHODS = {"sum", "prod", "max", "min", "any", "all", "mean", "var", "std", "dot", "clip", "round"}
_METHODS |= {"copy", "astype", "transpose", "reshape", "ravel"}

_ONLY_IN_MATH = {"erf": "erf", "erfc": "erfc", "lgamma": "lgamma", "gamma": "tgamma", "remainder": "remainder"}


def named(path: str) -> object:
    if path in _CONSTANTS:
        return number(_CONSTANTS[path])
    return None if path == "numpy.newaxis" else Named(path)


def attribute(writer: Writer, thing: object, name: str) -> object:
    match thing, name:
        case Named(path), _:
            return named(f"{path}.{name}")
        case np.finfo() | np.iinfo(), "max" | "min" | "eps" | "tiny" if hasattr(thing, name):
            return number(getattr(thing, name))
        case Value(lists=0), "shape":
            return shape_of(as_array(thing))
        case Value(lists=0), "size":
            return whole(reduce(times, as_array(thing).shape))
        case Value(lists=0) as value, "ndim":
            return whole((as_array(value) if value.ranked_by else value).rank)
        case Value(lists=0) as value, "dtype":
            return Named(f"numpy.{value.dtype.numpy.name}")
        case Value(lists=0), "T":
            return FUNCTIONS["transpose"](writer, thing)
    raise Obstacle(f"the attribute '{name}' of {described(thing)} is not understood")


def method(writer: Writer, value: Value, name: str, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    match name, args:
        case "copy", [] if value.lists == value.rank == 1:
            return replace(value, is_view=False)
        case "flatten", []:
            return replace(as_value(method(writer, value, "ravel", args, keywords)), is_view=False)
        case "tolist", []:
            return replace(_as_python(value), shape=value.shape, lists=value.rank)
        case "item", []:
            return _as_python(as_number(value))
        case "fill", [filler] if as_array(value).is_view:
            writer.fill(value, as_number(filler))
            return None
        case _ if name in _METHODS and not value.lists:
            return called(writer, Named(f"numpy.{name}"), [value, *args], keywords)
    raise Obstacle(f"the method '{name}' of {described(value)} is not understood")


def called(writer: Writer, function: Named, args: Sequence[object], keywords: Mapping[str, object]) -> object:
    meaning = check_known(function)
    try:
        inspect.signature(meaning).bind(writer, *args, **keywords)
    except TypeError:
        raise Obstacle(f"'{function}' is not understood with these arguments") from None
    return meaning(writer, *args, **keywords)


def check_known(function: Named) -> Callable[..., object]:
    if (meaning := _meaning(function.path)) is None:
        raise Obstacle(f"the function '{function}' is not understood")
    return meaning


def _meaning(path: str) -> Callable[..., object] | None:
    module, _, name = path.partition(".")
    if module == "numpy":
        found = getattr(np, name, None) if name in np.__all__ else None
        if isinstance(found, np.ufunc) and found.__name__ in FORMULAS:
            return partial(_ufunc, found)
        if isinstance(found, type) and issubclass(found, np.generic):
            return lambda writer, x, /: retyped(as_value(x), dtype_named(Named(path)))
        return FUNCTIONS.get(name) or _OTHERS.get(path)
    if module == "math" and path not in _OTHERS and callable(getattr(math, name, None)):
        found = getattr(np, name, None)
        if name in _ONLY_IN_MATH or (isinstance(found, np.ufunc) and found.__name__ in FORMULAS):
            return partial(_math, name)
    return _OTHERS.get(path)


def _ufunc(function: np.ufunc, writer: Writer, *operands: object, out: object = None) -> Value:
    if len(operands) != function.nin:
        raise Obstacle(f"'numpy.{function.__name__}' is not understood with these arguments")
    values = [x if isinstance(x, Value) and not x.rank else asarray(writer, x) for x in operands]
    if all(value.is_weak for value in values):
        values = [replace(value, is_weak=False) for value in values]
    result = ufunc(function.__name__, *values)
    if out is None:
        return result
    if not (target := as_array(out)).is_view:
        raise Obstacle("'out' is no variable")
    writer.fill(target, result)
    return target


def _math(name: str, writer: Writer, *operands: object) -> Value:
    values = [retyped(as_number(operand), DOUBLE) for operand in operands]
    if name == "log" and len(values) == 2:
        return operate("divide", *(_math(name, writer, value) for value in values))
    if name == "hypot" and len(values) > 2:
        return _math(name, writer, _math(name, writer, *values[:-1]), values[-1])
    if len(values) != (1 + (name == "remainder") if name in _ONLY_IN_MATH else getattr(np, name).nin):
        raise Obstacle(f"'math.{name}' is not understood with these arguments")
    if name in _ONLY_IN_MATH:
        return Value(call(_ONLY_IN_MATH[name], *(value.element for value in values)), is_weak=True)
    return Value(ufunc(getattr(np, name).__name__, *values).element, is_weak=True)


def _rounded(op: str, writer: Writer, x: object, /) -> Value:
    """What is done to a parameter itself, as in `n = int(n)`, does not hide that it is used as a size."""
    value = as_number(x)
    is_parameter = (
        isinstance(value.element, Read) and not value.element.subscripts and value.tensor.name in value.typed_by
    )
    return replace(whole(rounded(op, value.element)), typed_by=value.typed_by if is_parameter else frozenset())


def _float(writer: Writer, x: object, /) -> Value:
    if not isinstance(x, str):
        return Value(cast(as_number(x).element, DOUBLE), is_weak=True)
    try:
        return number(float(x))
    except ValueError:
        raise Obstacle("a string is no number") from None


def _as_python(value: Value) -> Value:
    if value.dtype.is_float:
        return Value(cast(value.element, DOUBLE), is_weak=True, typed_by=value.typed_by)
    return Value(value.element, is_weak=True) if value.dtype == BOOL else whole(value.element)


def _len(writer: Writer, items: object, /) -> Value:
    if isinstance(items, iteration.Run):
        return whole(writer.clamped(items.count))
    return whole(len(items) if isinstance(items, tuple) else as_array(items).shape[0])


def _extreme(comparison: str, writer: Writer, first: object, /, *others: object) -> Value:
    """Of Python's own integers it is the language's, which a bound may be."""
    values = [first, *others]
    if others and all(isinstance(x, Value) and x.is_weak and x.dtype.kind == "i" and not x.rank for x in values):
        indices = [as_value(x).element for x in values]
        origins = frozenset().union(*(as_value(x).typed_by for x in values))
        return replace(whole(reduce(most if comparison == "greater" else least, indices)), typed_by=origins)
    return python_extreme(writer, comparison, tuple(values) if others else first)


def _test(name: str, start: bool, writer: Writer, items: object, /) -> Value:
    truths = iteration.Stream(lambda body, _: iteration.each(writer, items, lambda item: body(_bool(writer, item))))
    return python_fold(writer, name, truths, number(start))


def _bool(writer: Writer, x: object, /) -> Value:
    return Value(truth(as_number(x).element), is_weak=True)


def _limits(kind: Callable[..., object], writer: Writer, dtype: object, /) -> object:
    try:
        return kind(dtype_named(dtype).numpy)
    except ValueError:
        raise Misfit(f"{dtype_named(dtype)} has no such limits") from None


_OTHERS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("builtins.range", "numba.prange", "cython.parallel.prange"), iteration.range_),
    **{f"math.{op}": partial(_rounded, op) for op in ("floor", "ceil", "trunc")},
    "builtins.reversed": iteration.reversed_,
    "builtins.enumerate": iteration.enumerate_,
    "builtins.zip": iteration.zip_,
    "itertools.product": iteration.product,
    "builtins.len": _len,
    "builtins.list": collected,
    "builtins.float": _float,
    "builtins.bool": _bool,
    "builtins.int": partial(_rounded, "trunc"),
    "builtins.round": partial(_rounded, "rint"),
    "builtins.abs": lambda writer, x, /: operate("absolute", x),
    "builtins.pow": lambda writer, base, exp: operate("power", base, exp),
    "builtins.divmod": lambda writer, a, b, /: (operate("floor_divide", a, b), operate("remainder", a, b)),
    "builtins.max": partial(_extreme, "greater"),
    "builtins.min": partial(_extreme, "less"),
    "builtins.any": partial(_test, "bitwise_or", False),
    "builtins.all": partial(_test, "bitwise_and", True),
    "builtins.sum": lambda writer, items, /, start=None: python_fold(
        writer, "add", items, as_number(start or whole(0))
    ),
    "math.prod": lambda writer, items, /: python_fold(writer, "multiply", items, whole(1)),
    "copy.deepcopy": lambda writer, x, /: replace(as_array(x), is_view=False),
    "numpy.finfo": partial(_limits, np.finfo),
    "numpy.iinfo": partial(_limits, np.iinfo),
}
