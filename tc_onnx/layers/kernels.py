"""One `def`, compiled for each kind of call that it meets."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.layers.arguments import split, typed
from tc_onnx.layers.arrays import NUMPY, Device, library_of
from tc_onnx.layers.binding import Binding, described
from tc_onnx.layers.signature import Form, Signature, Specialisation


class Kernels:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.device = Device()  # of the last new kind of call
        self._bindings: dict[Hashable, Binding] = {}

    def run(
        self, inputs: Sequence[Any], scalars: tuple[int, ...], outputs: Sequence[Any], options: str
    ) -> Sequence[Any]:
        binding, inputs = self.bind(inputs, scalars, outputs, options)
        return binding(inputs, outputs)

    def bind(
        self, inputs: Sequence[Any], scalars: tuple[int, ...], outputs: Sequence[Any], options: str
    ) -> tuple[Binding, Sequence[Any]]:
        """The inputs come back with an array for each number."""
        if self.signature.has_scalars:
            inputs = self._as_arrays(inputs, outputs)
        arrays = (*inputs, *outputs)
        library = (library_of(arrays[0]) if arrays else None) or NUMPY
        try:
            key = (library, scalars, options, *library.outlines(arrays))
            return self._bindings[key], inputs
        except KeyError:
            pass
        except (AttributeError, RuntimeError):
            key = ()  # of something that is no such array, which binding will name
        binding = Binding(self.signature, library, scalars, inputs, outputs, options)
        self._bindings[key], self.device = binding, binding.device
        return binding, inputs

    def _as_arrays(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Each number goes where the first array is."""
        first = next(filter(library_of, (*inputs, *outputs)), None)
        library = library_of(first) or NUMPY
        device = library.describe(first).device if library is not NUMPY else Device()
        pairs = zip(self.signature.tensors, inputs, strict=True)
        return [x if library_of(x) else library.scalar(typed(p, x), device) for p, x in pairs]

    def specialise(self, arguments: Sequence[Any]) -> tuple[Specialisation, Device]:
        """For arrays, or for shapes in their place. Those go to the device of the last call."""
        inputs, scalars = split(self.signature, arguments)
        parameters = self.signature.tensors
        arrays = {p.name: x for p, x in zip(parameters, inputs, strict=True) if library_of(x)}
        library = library_of(next(iter(arrays.values()), None)) or NUMPY
        descriptions, device = described(library, arrays)
        forms = {name: each.form for name, each in zip(arrays, descriptions, strict=True)}
        for parameter, argument in zip(parameters, inputs, strict=True):
            if parameter.name not in forms:
                shape = _shape(argument) if isinstance(argument, tuple | list) else typed(parameter, argument).shape
                forms[parameter.name] = Form(parameter.dtype, shape)
        ordered = tuple(forms[parameter.name] for parameter in parameters)
        call = Specialisation(self.signature.source, self.signature.name, scalars, ordered)
        return call, device if arrays else self.device


@lru_cache(256)
def kernels_of(source: str, name: str | None) -> Kernels:
    return Kernels(Signature.of(source, name))


def _shape(sizes: Sequence[Any]) -> tuple[int, ...]:
    with suppress(AttributeError):
        if all(size.__index__() >= 0 for size in sizes):
            return tuple(map(int, sizes))
    raise InputError(f"a shape is whole numbers from 0, not {sizes}")
