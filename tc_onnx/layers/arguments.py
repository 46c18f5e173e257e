"""Sorting a call's arguments into arrays and the scalars that are compiled in."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.layers.arrays import library_of, numpy_dtype
from tc_onnx.layers.signature import Parameter, Signature

_INTEGERS = (np.iinfo(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
_LIMITS = {"bool": (0, 1)} | {each.dtype.name: (each.min, each.max) for each in _INTEGERS}


def split(signature: Signature, arguments: Sequence[Any]) -> tuple[Sequence[Any], tuple[int, ...]]:
    """The arguments that kernels read, and the values of the others."""
    parameters = signature.parameters
    if len(arguments) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise InputError(f"'{signature.name}' takes {len(parameters)} inputs ({names}), not {len(arguments)}")
    if not signature.has_scalars:
        return arguments, ()
    pairs = list(zip(parameters, arguments, strict=True))
    tensors = [_unwrapped(x) if p.rank == 0 else x for p, x in pairs if not p.is_static]
    return tensors, tuple(int(checked_number(p, x if _is_plain(x) else _item(x))) for p, x in pairs if p.is_static)


def checked_number(parameter: Parameter, number: Any) -> Any:
    """A number that was given for a scalar, as a Python number. `torch.compile` can follow all of this."""
    number = number if _is_plain(number) or not isinstance(number, np.generic) else number.item()
    name, dtype = parameter.name, parameter.dtype
    if parameter.rank or not _is_plain(number):
        kinds = "a NumPy, PyTorch, CuPy or PyCUDA array" if parameter.rank else "a number"
        raise InputError(f"'{name}' must be {kinds}, not a {type(number).__name__}")
    if dtype in _LIMITS and not (isinstance(number, int) and _LIMITS[dtype][0] <= number <= _LIMITS[dtype][1]):
        raise InputError(f"'{name}' must be a whole number that fits in {dtype}, not {number}")
    if isinstance(number, int) and abs(number) > sys.float_info.max:
        raise InputError(f"'{name}' is too large for {dtype}")
    return number


def typed(parameter: Parameter, number: Any) -> np.generic:
    scalar: np.generic = numpy_dtype(parameter.dtype).type(checked_number(parameter, number))
    return scalar


def _is_plain(argument: Any) -> bool:
    return isinstance(argument, int | float)


def _unwrapped(scalar: Any) -> Any:
    """The original had to pass a scalar as a vector of one element."""
    return scalar.reshape(()) if not _is_plain(scalar) and getattr(scalar, "shape", ()) == (1,) else scalar


def _item(argument: Any) -> Any:
    return argument.item() if library_of(argument) and tuple(argument.shape) in ((), (1,)) else argument
