"""What `define` gives."""

import sys
import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.layers import option_files
from tc_onnx.layers.arguments import split
from tc_onnx.layers.arrays import Device
from tc_onnx.layers.disk import folder
from tc_onnx.layers.examples import call_like
from tc_onnx.layers.kernels import kernels_of
from tc_onnx.layers.options import Options, texts_of
from tc_onnx.layers.pytorch_watchers import is_recorded, is_traced
from tc_onnx.layers.settings import Settings
from tc_onnx.layers.signature import DERIVED, Form, Specialisation

Cache = str | PathLike[str] | bool | None

_SUFFIXES = (".options", "_backward.options")


class Layer:
    def __init__(self, source: str, name: str | None, backward: str | None, *, training: bool) -> None:
        self._kernels = kernels_of(source, name)
        self._signature = self._kernels.signature
        self._backward = backward or DERIVED
        if backward and len(kernels_of(source, backward).signature.parameters) <= len(self._signature.parameters):
            raise InputError(f"'{backward}' must take the arguments of '{self._signature.name}', and then gradients")
        self._is_training = training
        self._tuned = ("", "")  # the last search's forward and backward options
        self._fetched: dict[tuple[Any, ...], tuple[str, str]] = {}

    def __call__(
        self,
        *inputs: Any,
        outputs: Any = None,
        options: Any = None,
        cache: Cache = None,
        reorder_function: Callable[[list[Any]], Sequence[Any]] | None = None,
    ) -> Any:
        """Gives the output, or a list if there are several. They are new arrays, unless `outputs` has some."""
        tensors, scalars = split(self._signature, inputs)
        given = () if outputs is None else outputs if isinstance(outputs, (list, tuple)) else (outputs,)
        torch, texts = sys.modules.get("torch"), self._tuned
        if options is not None:
            texts = texts_of(options)
        elif cache and not (torch and is_traced(torch)):
            texts = self._from(cache, tensors, scalars)
        if torch and is_recorded(torch, (*tensors, *given)):
            from tc_onnx.layers import pytorch

            results = pytorch.call(self._signature, self._backward, tensors, scalars, given, texts, reorder_function)
        else:
            results = self._kernels.run(tensors, scalars, given, texts[0])
        return results[0] if len(results) == 1 else list(results)

    def autotune(self, *inputs: Any, options: Any = None, cache: Cache = None, **settings: Any) -> Any:
        """Searches for the best `Options` at the shapes of arrays or tuples; a pair if the layer is for training."""
        from tc_onnx.layers.backward import backward_call
        from tc_onnx.layers.tuning import tune

        chosen = Settings.of(settings)
        call, device = call_like(self._kernels, inputs)
        device = Device(0) if chosen.gpus and all(isinstance(x, tuple | list | int | float) for x in inputs) else device
        stored = _stored(cache, call) if cache else None  # now, so that a damaged file costs no search
        starts = (stored or self._tuned) if options is None else texts_of(options)
        calls = [call, backward_call(call, self._backward)] if self._is_training else [call]
        found = [tune(each, device, start, chosen) for each, start in zip(calls, starts, strict=False)]
        for winner, suffix in zip(found, _SUFFIXES, strict=False) if cache else ():
            option_files.store(_path(cache, suffix), call, winner)
        best = found if self._is_training else found[0]
        self._tuned = texts_of(best)
        self._fetched.clear()
        return best

    def generated_source(self, *inputs: Any, options: Any = None) -> str:
        """The C or CUDA C++ of its kernels, for arrays or shapes. Each begins with its own comprehension."""
        from tc_onnx.kernels.cpu.target import available_cores
        from tc_onnx.layers.planning import Planned

        planned = Planned(*call_like(self._kernels, inputs), folder(), available_cores())
        schedules = planned.schedules((self._tuned if options is None else texts_of(options))[0])
        return "\n".join(planned.backend.build(workload, schedule).source for workload, schedule in schedules)

    def __repr__(self) -> str:
        return f"<layer {self._signature.name}({', '.join(p.name for p in self._signature.parameters)})>"

    def __getstate__(self) -> tuple[Any, ...]:
        """So that a module that holds it can be copied and saved."""
        return self._signature.source, self._signature.name, self._backward, self._is_training, self._tuned

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        source, name, backward, training, tuned = state
        Layer.__init__(self, source, name, backward, training=training)
        self._tuned = tuned

    def _from(self, cache: Cache, tensors: Sequence[Any], scalars: tuple[int, ...]) -> tuple[str, str]:
        shapes = [getattr(tensor, "shape", ()) for tensor in tensors]
        if (key := (str(cache), scalars, *shapes)) not in self._fetched:
            source, name = self._signature.source, self._signature.name
            forms = (Form(p.dtype, tuple(shape)) for p, shape in zip(self._signature.tensors, shapes, strict=True))
            if (stored := _stored(cache, Specialisation(source, name, scalars, tuple(forms)))) is None:
                warnings.warn(f"'{_path(cache, _SUFFIXES[0])}' has no options for '{name}'", stacklevel=3)
            self._fetched[key] = stored or self._tuned
        return self._fetched[key]


def _stored(cache: Cache, call: Specialisation) -> tuple[str, str] | None:
    forward, backward = (option_files.fetch(_path(cache, suffix), call) for suffix in _SUFFIXES)
    return texts_of([forward, backward or Options()]) if forward else None


def _path(cache: Cache, suffix: str) -> Path:
    if cache is True:
        return folder() / f"tuned{suffix}"
    if not isinstance(cache, str | PathLike):
        raise InputError(f"cache must be the start of a file's path, or True, not {cache!r}")
    return Path(f"{Path(cache)}{suffix}")
