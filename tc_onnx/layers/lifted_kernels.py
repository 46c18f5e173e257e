"""Lifted loops of any language, run as a layer on the arguments that the loops take."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from tc_onnx.errors import InputError, RunError
from tc_onnx.kernels.loops import Fault
from tc_onnx.lang.ir import Tensor
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.traverse import reads
from tc_onnx.layers.functions import define
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.pinning import pinned
from tc_onnx.lifting.program import Parameter
from tc_onnx.lifting.targets.tc import spelled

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
        return chosen.layer.autotune(*(arguments[place] for place in chosen.inputs), **settings)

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
    """An updated array that the kernels also read gets its new contents only once they have all run."""

    def __init__(self, lifted: Lifted) -> None:
        arguments, spelling = lifted.arguments, spelled(lifted)
        used = {read.tensor for statement in lifted.statements for read in reads(statement.value)}
        tensors = [place for place, argument in enumerate(arguments) if isinstance(argument.value, Tensor)]
        inputs = {place: x for place, x in zip(tensors, spelling.inputs, strict=True) if arguments[place].value in used}
        comprehension = replace(spelling, inputs=tuple(inputs.values()), outputs=tuple(dict.fromkeys(spelling.outputs)))
        self.layer, self.inputs = define(format_comprehension(comprehension)), list(inputs)

        # Places count through the arguments, and then through the arrays that each call makes.
        owners = {argument.updated: place for place, argument in enumerate(arguments) if argument.updated}
        outputs = list(dict.fromkeys(lifted.outputs))
        fresh = [output for output in outputs if output not in owners or owners[output] in inputs]
        places: dict[Tensor | Parameter, int] = {each.parameter: place for place, each in enumerate(arguments)}
        places.update([*owners.items(), *zip(fresh, count(len(arguments)))])
        self._fresh = [(output.sizes, output.dtype.numpy) for output in fresh]
        self._outputs = [places[output] for output in outputs]
        self._copies = [(owners[output], places[output]) for output in fresh if output in owners]
        self._returned = [places[result] for result in lifted.returned]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        arrays = [*arguments, *[np.empty(shape, dtype) for shape, dtype in self._fresh]]
        try:
            self.layer(*[arrays[place] for place in self.inputs], outputs=[arrays[place] for place in self._outputs])
        except RunError as error:
            if str(error) in _FAULTS_OF_DATA:
                raise Unfit(str(error)) from None
            raise
        for owner, place in self._copies:
            arrays[owner][...] = arrays[place]
        return [arrays[place] for place in self._returned]


def _may_overlap_itself(array: np.ndarray[Any, Any]) -> bool:
    reach = array.itemsize
    for stride, extent in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach:
            return True
        reach += stride * (extent - 1)
    return False
