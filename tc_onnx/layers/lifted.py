"""What `lift` gives."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import update_wrapper
from types import FunctionType
from typing import Any

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BY_NAME
from tc_onnx.lang.ir import Expr, Var
from tc_onnx.layers.lifted_kernels import LiftedKernels, Unfit
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.program import Program
from tc_onnx.lifting.sources.python.live import Surroundings
from tc_onnx.lifting.sources.python.reading import Given, Reading, Unsettled, read_function
from tc_onnx.lifting.sources.python.values import Obstacle, Value
from tc_onnx.lifting.targets.tc import render

_FIXED = (bool, str, type(None), tuple, type, np.dtype)  # each value of these has a lift of its own


@dataclass(frozen=True)
class _Variant:
    """The function, for arguments of some ranks and types."""

    kernels: LiftedKernels
    places: Sequence[int]  # of the arguments that are not fixed
    results: Sequence[Value]


class LiftedFunction:
    """Does what the function does. Where the lift does not hold for some arguments, it calls the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise InputError(f"lift takes a function that is written in Python, not a {type(function).__name__}")
        update_wrapper(self, function)
        self.py_func = function  # under Numba's name
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._positional = -1 if function.__code__.co_kwonlyargcount else function.__code__.co_argcount
        self._surroundings = Surroundings()
        self._variants: dict[Hashable, _Variant | None] = {}
        self._kernels: dict[Hashable, LiftedKernels] = {}
        self._latest: Lifted | None = None
        defaults = {
            name: each.default for name, each in self._signature.parameters.items() if each.default is not each.empty
        }
        with suppress(Unsettled):
            self._variant({}, {name: x for name, x in defaults.items() if _is_fixed(x) and x is not None})

    @property
    def source(self) -> str:
        """The latest lift in TC: that of the last new kind of call, or else that for the guessed ranks and types."""
        if self._latest is None:
            raise InputError(f"only a call can show the ranks and types that '{self.py_func.__name__}' takes")
        return render(self._latest)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        bound = arguments if len(arguments) == self._positional and not keywords else self._bound(arguments, keywords)
        if variant := self._variant_for(bound):
            try:
                arrays = variant.kernels(*[bound[place] for place in variant.places])
            except Unfit:
                pass
            else:
                results = tuple(map(_as_returned, arrays, variant.results))
                return results if len(results) > 1 else results[0] if results else None
        return self.py_func(*arguments, **keywords)

    def autotune(self, *arguments: Any, **settings: Any) -> Any:
        """Searches for the best kernels at these sizes, which later calls use. It changes no argument."""
        keywords = {name: settings.pop(name) for name in settings.keys() & self._signature.parameters.keys()}
        bound = self._bound(arguments, keywords)
        if (variant := self._variant_for(bound)) is None:
            raise InputError("only loops over NumPy arrays and numbers can be tuned")
        return variant.kernels.autotune(*[bound[place] for place in variant.places], **settings)

    def __repr__(self) -> str:
        return f"<lifted {self.py_func.__name__}{self._signature}>"

    def _bound(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
        bound = self._signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _variant_for(self, arguments: Sequence[Any]) -> _Variant | None:
        if self._surroundings.have_changed():
            self._surroundings, self._variants = Surroundings(), {}
        key = tuple([(x.dtype, x.ndim) if type(x) is np.ndarray else _outline(x) for x in arguments])
        if key not in self._variants:
            named = dict(zip(self._signature.parameters, arguments, strict=True))
            fixed = {name: x for name, x in named.items() if _is_fixed(x)}
            given = {name: found for name, x in named.items() if name not in fixed and (found := _given(x))}
            self._variants[key] = self._variant(given, fixed) if len(given) + len(fixed) == len(named) else None
        return self._variants[key]

    def _variant(self, given: Mapping[str, Given], fixed: Mapping[str, Any]) -> _Variant:
        try:
            meanings = {name: self._surroundings.meaning(name, x) for name, x in fixed.items()}
        except Obstacle as obstacle:
            raise InputError(str(obstacle)) from None
        reading = read_function(self._surroundings.function(self.py_func), given, meanings)
        key = (_without_defaults(reading.program), reading.checks)
        if key not in self._kernels:
            self._kernels[key] = LiftedKernels(_checked(lift(reading.program), reading))
        self._latest = self._kernels[key].lifted
        places = [place for place, name in enumerate(self._signature.parameters) if name not in fixed]
        return _Variant(self._kernels[key], places, reading.results)


def _checked(lifted: Lifted, reading: Reading) -> Lifted:
    """Sizes that fail one of the function's own assertions go to the function, which raises."""
    known: set[Expr] = {extent for argument in lifted.arguments for extent in argument.parameter.tensor.shape}
    known |= {argument.value for argument in lifted.arguments if isinstance(argument.value, Var)}
    return replace(lifted, conditions=(*lifted.conditions, *(c for c in reading.checks if c.variables <= known)))


def _without_defaults(program: Program) -> Program:
    return replace(program, parameters=tuple(replace(each, default=None) for each in program.parameters))


def _is_fixed(argument: Any) -> bool:
    if isinstance(argument, tuple):
        return type(argument) is tuple and all(_is_fixed(item) or type(item) in (int, float) for item in argument)
    return isinstance(argument, _FIXED)


def _outline(argument: Any) -> object:
    """Equal for arguments that share a lift."""
    if type(argument) is float:
        return float
    if type(argument) is int:
        return int, -(1 << 63) <= argument < 1 << 63
    return type(argument), _is_fixed(argument) and repr(argument)


def _given(argument: Any) -> Given | None:
    if type(argument) is np.ndarray and argument.ndim:
        name, rank = argument.dtype.name, argument.ndim
    elif type(argument) in (int, float) or isinstance(argument, np.number | np.bool):
        name, rank = np.asarray(argument).dtype.name, 0
    else:
        return None
    is_beyond_int64 = type(argument) is int and name != "int64"
    return (
        None if name not in BY_NAME or is_beyond_int64 else Given(rank, BY_NAME[name], type(argument) in (int, float))
    )


def _as_returned(array: Any, like: Value) -> Any:
    if not like.rank:
        return array.item() if like.is_weak else array[()]
    return _as_lists(array, like.lists, like.is_weak) if like.lists else array


def _as_lists(array: Any, depth: int, is_weak: bool) -> Any:
    if depth == array.ndim and is_weak:
        return array.tolist()
    return [_as_lists(row, depth - 1, is_weak) for row in array] if depth else array
