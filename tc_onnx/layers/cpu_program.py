"""A layer's kernels for the CPU, loaded from the cache."""

import ctypes
import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

from tc_onnx.errors import RunError, system_failures
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.layers.disk import folder, remembered
from tc_onnx.layers.signature import Form, Specialisation

ENTRY = "tc_layer"


class CpuProgram:
    def __init__(self, call: Specialisation, options: str) -> None:
        self.threads = available_cores()

        def build() -> dict[str, Any]:
            from tc_onnx.layers.cpu_library import build_library

            return build_library(call, options, self.threads)

        with system_failures():
            built = remembered(["cpu", call, options, self.threads], build, _is_whole)
            entry = ctypes.cast(ctypes.CDLL(str(folder() / built["library"]))[ENTRY], ctypes.c_void_p).value
            self._call = ctypes.CDLL(str(folder() / built["pool"])).tc_call_layer  # which lets go of the GIL
        self.outputs: Sequence[Form] = [Form(dtype, tuple(shape)) for dtype, shape in built["outputs"]]
        self._request = partial(
            struct.Struct(f"PNN{built['arguments']}P").pack, entry, built["workspace"], self.threads
        )

    def run(self, addresses: Sequence[int], stream: int | None) -> None:
        if status := self._call(self._request(*addresses)):
            from tc_onnx.kernels.loops import Fault

            raise RunError(Fault(status).message)


def _is_whole(built: dict[str, Any]) -> bool:
    paths = [folder() / built[name] for name in ("library", "pool")]
    for path in paths:
        try:
            ctypes.CDLL(str(path))
        except OSError:
            path.unlink(missing_ok=True)  # or it would count as built
    return all(path.exists() for path in paths)
