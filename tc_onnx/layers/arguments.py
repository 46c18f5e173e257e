"""Sorting a call's arguments into arrays and the scalars that are compiled in."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from tc_onnx.errors import InputError
from tc_onnx.layers.arrays import library_of, numpy_dtype
from tc_onnx.layers.signature import Parameter, Signature


def split(signature: Signature, arguments: Sequence[Any]) -> tuple[Sequence[Any], tuple[int, ...]]:
    """The arguments that kernels read, and the values of the others."""
    parameters = signature.parameters
    if len(arguments) != len(parameters):
        names = ", ".join(parameter.name for parameter in parameters)
        raise InputError(f"'{signature.name}' takes {len(parameters)} inputs ({names}), not {len(arguments)}")
    if not signature.has_scalars:
        return arguments, ()
    pairs = list(zip(parameters, arguments, strict=True))
    # The original had to pass a scalar as a vector of one element.
    tensors = [
        x.reshape(()) if p.rank == 0 and getattr(x, "shape", ()) == (1,) else x for p, x in pairs if not p.is_static
    ]
    return tensors, tuple(_whole_number(p, x) for p, x in pairs if p.is_static)


def typed(parameter: Parameter, number: Any) -> np.generic:
    """A number that was given for a scalar, in the scalar's type."""
    dtype = numpy_dtype(parameter.dtype)
    if parameter.rank or not isinstance(number, Real | np.generic):
        kinds = "a NumPy, PyTorch, CuPy or PyCUDA array" if parameter.rank else "a number"
        raise InputError(f"'{parameter.name}' must be {kinds}, not a {type(number).__name__}")
    if dtype.kind in "iub":
        lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not isinstance(number, Integral | np.bool) or not lowest <= int(number) <= highest:
            raise InputError(f"'{parameter.name}' must be a whole number that fits in {dtype}, not {number}")
    scalar: np.generic = dtype.type(number)
    return scalar


def _whole_number(parameter: Parameter, argument: Any) -> int:
    if type(argument) is int and 0 <= argument < 1 << 7:  # which fits any type, and torch.compile can follow
        return argument
    is_array = library_of(argument) and tuple(argument.shape) in ((), (1,))
    return int(typed(parameter, argument.item() if is_array else argument))
