"""A compiled layer with the arrays of one kind of call. All that can be checked once is checked here."""

import math
from collections.abc import Collection, Sequence
from itertools import combinations
from typing import Any, Protocol

from tc_onnx.errors import InputError
from tc_onnx.layers.arrays import Description, Device, Library, library_of, numpy_dtype
from tc_onnx.layers.cpu_program import CpuProgram
from tc_onnx.layers.memory import share_memory
from tc_onnx.layers.signature import Form, Signature, Specialisation


class Program(Protocol):
    outputs: Sequence[Form]

    def run(self, addresses: Sequence[int], stream: int | None) -> None:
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
        self.copied = {position for position, each in enumerate((*read, *written)) if not each.is_dense}
        nbytes = [math.prod(form.shape) * numpy_dtype(form.dtype).itemsize for form in self.forms]
        self.neighbours = [
            (other, nbytes[other], output, nbytes[output])
            for other, output in combinations(range(len(nbytes)), 2)
            if output >= len(read) and nbytes[other] and nbytes[output] and {other, output}.isdisjoint(self.copied)
        ]

    def run(self, inputs: Sequence[Any], outputs: Sequence[Any], addresses: list[int]) -> Sequence[Any]:
        """`addresses` are those of the inputs and outputs."""
        library, device, results, apart = self.library, self.device, outputs, self.copied
        if not outputs:
            results = []
            for form in self.program.outputs:
                results.append(result := library.empty(form, device))
                addresses.append(library.address(result))
        elif self.accumulators:
            addresses[len(inputs) : len(inputs)] = [addresses[len(inputs) + number] for number in self.accumulators]
            inputs = [*inputs, *(outputs[number] for number in self.accumulators)]
        for other, its_bytes, output, own_bytes in self.neighbours:
            if -own_bytes < addresses[output] - addresses[other] < its_bytes:
                apart = apart | {output}
        if apart:
            self._call_on_stand_ins([*inputs, *results], apart)
        else:
            self.program.run(addresses, None if device.gpu is None else library.stream(device))
        if outputs:
            library.wrote(outputs)
        return results

    def _call_on_stand_ins(self, given: Sequence[Any], positions: Collection[int]) -> None:
        """The arrays at those positions cannot be taken as they lie, so each has a dense one of its own."""
        library, arrays = self.library, list(given)
        if any(share_memory(*map(library.footprint, pair)) for pair in combinations(given[self.first_output :], 2)):
            raise InputError("two outputs must not share memory")
        for position in positions:
            arrays[position] = library.empty(self.forms[position], self.device)
            if position < self.first_output:
                library.assign(arrays[position], given[position])
        self.program.run(library.survey(arrays)[1], library.stream(self.device))
        for position in positions:
            if position >= self.first_output:
                library.assign(given[position], arrays[position])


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
