"""One `def`, compiled for each kind of call that it meets."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

from tc_onnx.layers.arguments import typed
from tc_onnx.layers.arrays import NUMPY, Device, library_of
from tc_onnx.layers.binding import Binding
from tc_onnx.layers.signature import Signature


class Kernels:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.device = Device()  # of the last new kind of call
        self._bindings: dict[Hashable, Binding] = {}

    def run(
        self, inputs: Sequence[Any], scalars: tuple[int, ...], outputs: Sequence[Any], options: str
    ) -> Sequence[Any]:
        binding, inputs, addresses = self.bind(inputs, scalars, outputs, options)
        return binding.run(inputs, outputs, addresses)

    def bind(
        self, inputs: Sequence[Any], scalars: tuple[int, ...], outputs: Sequence[Any], options: str
    ) -> tuple[Binding, Sequence[Any], list[int]]:
        """The inputs come back with an array for each number, and then the addresses of all arrays."""
        if self.signature.has_scalars:
            inputs = self._as_arrays(inputs, outputs)
        arrays = [*inputs, *outputs]
        library = (library_of(arrays[0]) if arrays else None) or NUMPY
        try:
            outline, addresses = library.survey(arrays)
            return self._bindings[library, scalars, options, *outline], inputs, addresses
        except (KeyError, AttributeError, RuntimeError):
            pass  # a new kind of call, or something that is no such array, which binding will name
        binding = Binding(self.signature, library, scalars, inputs, outputs, options)
        outline, addresses = library.survey(arrays)
        self._bindings[library, scalars, options, *outline], self.device = binding, binding.device
        return binding, inputs, addresses

    def _as_arrays(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Each number goes where the first array is."""
        first = next(filter(library_of, (*inputs, *outputs)), None)
        library = library_of(first) or NUMPY
        device = library.describe(first).device if library is not NUMPY else Device()
        pairs = zip(self.signature.tensors, inputs, strict=True)
        return [x if library_of(x) else library.scalar(typed(p, x), device) for p, x in pairs]


@lru_cache(256)
def kernels_of(source: str, name: str | None) -> Kernels:
    return Kernels(Signature.of(source, name))
