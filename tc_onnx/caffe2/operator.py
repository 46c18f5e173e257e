"""What a converter sees of one operator. An argument that it never asks for gets the operator refused."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tc_onnx.caffe2.builder import Builder, Dimension, Value
from tc_onnx.caffe2.nets import Argument, Step
from tc_onnx.errors import InputError

# Gives all outputs that the operator may have. None stands for one that Caffe2 leaves unfilled.
Converter = Callable[["Operator"], Value | Sequence[Value | None]]

# These choose an engine or a schedule. Model helpers also pass `order` and `is_test` where they mean nothing.
_HARMLESS = {
    "algo", "convolution_transform_strategy", "cudnn_exhaustive_search", "cudnn_state", "deterministic",
    "enable_tensor_core", "engine", "exhaustive_search", "float16_compute", "force_algo", "force_algo_dgrad",
    "force_algo_fwd", "force_algo_wgrad", "is_test", "net_pos", "order", "shared_buffer", "use_cudnn",
    "use_gpu_engine", "use_scratch", "ws_nbytes_limit",
}  # fmt: skip
_DTYPES = {
    1: ("float", np.float32),
    2: ("int32", np.int32),
    5: ("bool", np.bool_),
    6: ("uint8", np.uint8),
    7: ("int8", np.int8),
    8: ("uint16", np.uint16),
    9: ("int16", np.int16),
    10: ("int64", np.int64),
    12: ("float16", np.float16),
    13: ("double", np.float64),
}


class Operator:
    def __init__(self, step: Step, inputs: Sequence[Value], overwrites: Sequence[bool], graph: Builder) -> None:
        self.overwrites = overwrites  # whether each output's blob holds a value already
        self.graph, self.output_count = graph, len(step.outputs)
        self._inputs, self._arguments = list(inputs), step.arguments
        self.unread = step.arguments.keys() - _HARMLESS

    def inputs(self, *counts: int) -> list[Value]:
        """There must be one of those numbers of them, or with none given, at least one."""
        if not (len(self._inputs) in counts if counts else self._inputs):
            wanted = " or ".join(map(str, counts)) or "at least 1"
            raise InputError(f"it has {len(self._inputs)} inputs, but takes {wanted}")
        return self._inputs

    def input(self) -> Value:
        return self.inputs(1)[0]

    def has(self, *names: str) -> bool:
        return all(name in self._arguments for name in names)

    def ignore(self, *names: str) -> None:
        self.unread.difference_update(names)

    def argument(self, name: str, default: Argument | None = None) -> Argument:
        """With no default, it is required."""
        self.ignore(name)
        if (found := self._arguments.get(name, default)) is None:
            raise InputError(f"it lacks the argument '{name}'")
        return found

    def integer(self, name: str, default: int | None = None) -> int:
        if not isinstance(found := self.argument(name, default), int):
            raise InputError(f"its argument '{name}' must be an integer")
        return found

    def real(self, name: str, default: float | None = None) -> float:
        if not isinstance(found := self.argument(name, default), int | float):
            raise InputError(f"its argument '{name}' must be a number")
        return float(found)

    def text(self, name: str, default: bytes | None = None) -> str:
        if not isinstance(found := self.argument(name, default), bytes):
            raise InputError(f"its argument '{name}' must be a string")
        return found.decode(errors="replace")

    def integers(self, name: str) -> list[int]:
        """Empty if it is absent."""
        found = self.argument(name, np.empty(0, np.int64))
        if not isinstance(found, np.ndarray) or found.dtype != np.int64:
            raise InputError(f"its argument '{name}' must be a list of integers")
        return list(map(int, found))

    def dtype(self, name: str) -> np.dtype[Any]:
        """Given by its number or by its name."""
        given = self.text(name).lower() if isinstance(self.argument(name), bytes) else self.integer(name)
        for number, (spelling, dtype) in _DTYPES.items():
            if given in (number, spelling):
                return np.dtype(dtype)
        raise InputError(f"the type {given!r} in its argument '{name}' is not supported")

    def axis(self, name: str, default: int, rank: int) -> int:
        """One of so many, which may be counted from the end."""
        if not -rank <= (axis := self.integer(name, default)) < rank:
            raise InputError(f"its argument '{name}' is {axis}, which is out of range")
        return axis % rank

    @property
    def order(self) -> str:
        if (order := self.text("order", b"NCHW").upper()) not in ("NCHW", "NHWC"):
            raise InputError(f"its order '{order}' is neither NCHW nor NHWC")
        return order

    def channel_axis(self, x: Value) -> int:
        if x.rank < 2:
            raise InputError("it needs a batch and channels")
        return 1 if self.order == "NCHW" else x.rank - 1

    def channels_first(self, x: Value) -> Value:
        return self.graph.moved_axis(x, self.channel_axis(x), 1)

    def in_own_order(self, x: Value) -> Value:
        """Undoes `channels_first`."""
        return self.graph.moved_axis(x, 1, self.channel_axis(x))

    def require_count(self, dimensions: Sequence[Dimension], wanted: int, things: str) -> None:
        if (found := self.graph.elements(dimensions)) not in (wanted, None):
            raise InputError(f"it gets {found} {things} where it needs {wanted}")

    def require_test_mode(self) -> None:
        if not self.integer("is_test", 0):
            raise InputError("it is in training mode; export the net with is_test=1")


def require_rank(x: Value, role: str, *ranks: int) -> None:
    if x.rank not in ranks:
        raise InputError(f"its {role} must have rank {' or '.join(map(str, ranks))}")


def require_integers(x: Value, role: str) -> None:
    if x.dtype not in (np.int32, np.int64):
        raise InputError(f"its {role} must be int32 or int64; an input is float unless --load-inputs shows otherwise")
