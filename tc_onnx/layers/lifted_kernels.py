"""Lifted loops of any language, run as a layer on the arguments that the loops take."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.loops import Fault
from tc_onnx.lang.ir import Comprehension, Tensor
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.transform import map_tensors
from tc_onnx.lang.traverse import reads
from tc_onnx.layers.layer import Layer
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.pinning import pinned

_MOST_WORK = 10_000  # in telling whether two arrays overlap; those that take more count as if they did
_FAULTS_OF_DATA = (Fault.INDEX_OUT_OF_RANGE.message, Fault.DIVISION_BY_ZERO.message)


class Unfit(InputError):
    """The lift does not hold for these arguments. Nothing that the loops read has been changed."""


class LiftedKernels:
    """Takes NumPy arrays and numbers with the lift's own ranks and types, and compiles for each set of sizes."""

    def __init__(self, lifted: Lifted) -> None:
        self.lifted = lifted
        places = list(enumerate(lifted.arguments))
        self._arrays = [place for place, argument in places if not argument.parameter.is_value]
        self._sizes = [p for p, argument in places if p not in self._arrays and not isinstance(argument.value, Tensor)]
        self._updated = [place for place, argument in places if argument.updated]
        self._pairs = [(a, b) for a in self._updated for b in self._arrays if b not in self._updated or a < b]
        self._pinned: dict[Hashable, _Pinned | str] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        """Updates the arrays, and gives what the loops return. A number comes as an array of rank 0."""
        for place in self._updated:
            flags = arguments[place].flags
            if not flags.writeable or (not flags.forc and _may_overlap_itself(arguments[place])):
                raise Unfit(f"'{self._name(place)}' is updated, and is read-only or overlaps itself")
        for a, b in self._pairs:
            if np.may_share_memory(arguments[a], arguments[b], _MOST_WORK):  # type: ignore[arg-type]
                raise Unfit(f"'{self._name(a)}' is updated, and shares memory with '{self._name(b)}'")
        return self._at(arguments).run(arguments)

    def autotune(self, *arguments: Any, **settings: Any) -> Any:
        """Changes no argument. Later calls with these sizes use the result."""
        chosen = self._at(arguments)
        return (
            chosen.layer.autotune(*(arguments[place] for place in chosen.inputs), **settings) if chosen.layer else None
        )

    def _at(self, arguments: Sequence[Any]) -> "_Pinned":
        key = (*[arguments[place].shape for place in self._arrays], *[arguments[place] for place in self._sizes])
        if (found := self._pinned.get(key)) is None:
            found = self._pinned[key] = self._pin(arguments)
        if isinstance(found, str):
            raise Unfit(found)
        return found

    def _pin(self, arguments: Sequence[Any]) -> "_Pinned | str":
        shapes = {self._name(place): arguments[place].shape for place in self._arrays}
        sizes = {self._name(place): int(arguments[place]) for place in self._sizes}
        try:
            lifted = pinned(self.lifted, shapes, sizes)
        except InputError as error:
            return str(error)
        return _Pinned(lifted)

    def _name(self, place: int) -> str:
        return self.lifted.arguments[place].parameter.name


class _Pinned:
    def __init__(self, lifted: Lifted) -> None:
        arguments, names = lifted.arguments, [argument.parameter.name for argument in lifted.arguments]
        # An output that overlaps an input goes through a copy, so only those that are read are passed.
        used = {read.tensor for statement in lifted.statements for read in reads(statement.value)}
        inputs = {
            p: each.value for p, each in enumerate(arguments) if isinstance(each.value, Tensor) and each.value in used
        }
        fresh = list(dict.fromkeys(result for result in lifted.returned if isinstance(result, Tensor)))
        outputs = (*(argument.updated for argument in arguments if argument.updated), *fresh)
        comprehension = Comprehension("lifted", tuple(inputs.values()), outputs, lifted.statements)
        self.layer = Layer(_text_of(comprehension), None, None, training=False) if outputs else None
        self.inputs = list(inputs)
        self._updated = [place for place, argument in enumerate(arguments) if argument.updated]
        self._fresh = [(tensor.sizes, tensor.dtype.numpy) for tensor in fresh]
        self._returned = [
            len(names) + fresh.index(result) if isinstance(result, Tensor) else names.index(result.name)
            for result in lifted.returned
        ]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        fresh = [np.empty(shape, dtype) for shape, dtype in self._fresh]
        if self.layer:
            try:
                self.layer(*[arguments[p] for p in self.inputs], outputs=[arguments[p] for p in self._updated] + fresh)
            except RunError as error:
                if str(error) in _FAULTS_OF_DATA:
                    raise Unfit(str(error)) from None
                raise
        arrays = [*arguments, *fresh]
        return [arrays[place] for place in self._returned]


def _text_of(comprehension: Comprehension) -> str:
    """Tensors are numbered, since a source's names may be words of the language."""
    tensors = [*comprehension.inputs, *(statement.target for statement in comprehension.statements)]
    numbered = {tensor: Tensor(f"V{place}", tensor.dtype, tensor.shape) for place, tensor in enumerate(tensors)}
    return format_comprehension(map_tensors(comprehension, numbered.__getitem__))


def _may_overlap_itself(array: np.ndarray[Any, Any]) -> bool:
    reach = array.itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False
