"""A compiled kernel, and what launching it takes."""

import re
from dataclasses import dataclass

from tc_onnx.kernels.cuda.nvrtc import Binary
from tc_onnx.kernels.cuda.target import Target
from tc_onnx.kernels.layouts import Panels
from tc_onnx.kernels.workload import Schedule, Workload
from tc_onnx.lang.ir import Expr, Tensor

STATE_WORD = 4  # bytes


@dataclass(frozen=True)
class Launch:
    """A kernel takes its inputs, its outputs, `scratch`, `state` and its size variables, each in 64 bits.

    Every address is a multiple of 16. `scratch` may hold anything. `state` is 32-bit words: the first gets a fault's
    number, and the `counters` after it must be 0 before a launch and are 0 again after it.
    """

    blocks: Expr
    threads: int
    shared: int  # bytes, all of them dynamic
    scratch: Expr  # bytes
    counters: Expr


@dataclass(frozen=True)
class Kernel:
    workload: Workload
    target: Target
    schedule: Schedule
    source: str
    launch: Launch
    binary: Binary
    suffix = "cu"

    @property
    def may_fault(self) -> bool:
        """Whether it checks a subscript or a divisor as it runs."""
        return re.search(r"\btc_fail\([0-9]", self.source) is not None

    @property
    def packed(self) -> dict[Tensor, Panels]:
        """It takes all constants as they are."""
        return {}
