"""The call that some example arguments stand for, when nothing is to run on them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.layers.arguments import split, typed
from tc_onnx.layers.arrays import NUMPY, Device, library_of
from tc_onnx.layers.binding import described
from tc_onnx.layers.kernels import Kernels
from tc_onnx.layers.signature import Form, Specialisation


def call_like(kernels: Kernels, arguments: Sequence[Any]) -> tuple[Specialisation, Device]:
    """For arrays, or for shapes in their place. Those go to the device of the last call."""
    inputs, scalars = split(kernels.signature, arguments)
    parameters = kernels.signature.tensors
    arrays = {p.name: x for p, x in zip(parameters, inputs, strict=True) if library_of(x)}
    library = library_of(next(iter(arrays.values()), None)) or NUMPY
    descriptions, device = described(library, arrays)
    forms = {name: each.form for name, each in zip(arrays, descriptions, strict=True)}
    for parameter, argument in zip(parameters, inputs, strict=True):
        if parameter.name not in forms:
            shape = _shape(argument) if isinstance(argument, tuple | list) else typed(parameter, argument).shape
            forms[parameter.name] = Form(parameter.dtype, shape)
    ordered = tuple(forms[parameter.name] for parameter in parameters)
    call = Specialisation(kernels.signature.source, kernels.signature.name, scalars, ordered)
    return call, device if arrays else kernels.device


def _shape(sizes: Sequence[Any]) -> tuple[int, ...]:
    with suppress(AttributeError):
        if all(size.__index__() >= 0 for size in sizes):
            return tuple(map(int, sizes))
    raise InputError(f"a shape is whole numbers from 0, not {sizes}")
