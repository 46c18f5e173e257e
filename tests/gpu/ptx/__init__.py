"""An interpreter for the PTX inside our cubins. It runs kernels with no GPU, and finds what a GPU would let pass.

A register is an array with a row for each block and a column for each thread. An axis along which the value cannot
vary has length 1, so work that is the same in every block, such as most checks on shared memory, is done once.
"""

from tests.gpu.ptx.counts import Counts
from tests.gpu.ptx.errors import Unsupported, Violation
from tests.gpu.ptx.grid import launch
from tests.gpu.ptx.memory import Memory
from tests.gpu.ptx.module import Function, Module

__all__ = ["Counts", "Function", "Memory", "Module", "Unsupported", "Violation", "launch"]
