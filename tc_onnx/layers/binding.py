"""A compiled layer with the arrays of one kind of call. All that can be checked once is checked here."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Protocol

from tc_onnx.errors import InputError
from tc_onnx.layers.arrays import Description, Device, Library, library_of, numpy_dtype
from tc_onnx.layers.cpu_program import CpuProgram
from tc_onnx.layers.signature import Form, Signature, Specialisation

_SHARED = "two outputs must not share memory"


class Program(Protocol):
    outputs: Sequence[Form]

    def __call__(self, addresses: Sequence[int], stream: int | None) -> None:
        """Takes the inputs followed by the outputs. They are dense, and no output overlaps another argument."""


class Binding:
    def __init__(
        self,
        signature: Signature,
        library: Library,
        scalars: tuple[int, ...],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        options: str,
    ) -> None:
        if outputs and len(outputs) != len(signature.outputs):
            raise InputError(f"'{signature.name}' has {len(signature.outputs)} outputs, not {len(outputs)}")
        self.library, self.accumulators = library, signature.accumulators if outputs else ()
        names = [*(parameter.name for parameter in signature.tensors), *signature.outputs]
        given, self.device = described(library, dict(zip(names, [*inputs, *outputs], strict=False)))
        read, written = given[: len(inputs)], given[len(inputs) :]
        forms = tuple(each.form for each in read)
        call = Specialisation(signature.source, signature.name, scalars, forms, bool(self.accumulators))
        self.program = _program(call, self.device, options, library)
        for name, wanted, output in zip(signature.outputs, self.program.outputs, written, strict=False):
            if output.form != wanted:
                raise InputError("'{}' must be {} of shape {}, not {} of shape {}".format(name, *wanted, *output.form))
            if not output.is_writable:
                raise InputError(f"'{name}' is an output, and must be writable")

        read += [written[number] for number in self.accumulators]
        self.forms, self.first_output = [each.form for each in (*read, *written)], len(read)
        self.copied = [position for position, each in enumerate((*read, *written)) if not each.is_dense]
        nbytes = [math.prod(form.shape) * numpy_dtype(form.dtype).itemsize for form in self.forms]
        self.neighbours = [
            (other, nbytes[other], output, nbytes[output])
            for other, output in combinations(range(len(nbytes)), 2)
            if output >= len(read) and nbytes[other] and nbytes[output]
        ]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Sequence[Any]:
        """An array that a kernel cannot take as it lies has a dense stand-in."""
        library, device = self.library, self.device
        results = outputs or [library.empty(form, device) for form in self.program.outputs]
        given = [*inputs, *map(outputs.__getitem__, self.accumulators), *results]
        arrays = given.copy()
        for position in self.copied:
            arrays[position] = library.empty(self.forms[position], device)
            if position < self.first_output:
                library.assign(arrays[position], given[position])
        if self.copied and len({*map(library.address, results)}) < sum(0 not in y.shape for y in self.program.outputs):
            raise InputError(_SHARED)
        addresses = list(map(library.address, arrays))
        is_in_place = not self.copied
        for other, its_bytes, output, own_bytes in self.neighbours:
            if -own_bytes < addresses[output] - addresses[other] < its_bytes:
                if other >= self.first_output:
                    raise InputError(_SHARED)
                arrays[output], is_in_place = library.empty(self.forms[output], device), False
                addresses[output] = library.address(arrays[output])
        self.program(addresses, library.stream(device))
        if not is_in_place:
            for result, stand_in in zip(results, arrays[self.first_output :], strict=True):
                if stand_in is not result:
                    library.assign(result, stand_in)
        if outputs:
            library.wrote(outputs)
        return results


def described(library: Library, arrays: dict[str, Any]) -> tuple[list[Description], Device]:
    """Arrays by name, which must all be of one library and on one device."""
    for name, array in arrays.items():
        if (own := library_of(array)) is not library:
            found = f"a {own.name} array" if own else f"a {type(array).__name__}"
            raise InputError(f"'{name}' must be a {library.name} array as the others are, not {found}")
    descriptions = list(map(library.describe, arrays.values()))
    if len(devices := {each.device for each in descriptions}) > 1:
        raise InputError(f"the arrays {', '.join(arrays)} must all be on one device")
    return descriptions, devices.pop() if devices else Device()


def _program(call: Specialisation, device: Device, options: str, library: Library) -> Program:
    if device.gpu is None:
        return CpuProgram(call, options)
    from tc_onnx.layers.cuda_program import CudaProgram

    return CudaProgram(call, device, options, is_synchronous=library.is_synchronous)
