"""`lift` itself holds each result against the interpreter, and `test_python_source` holds that against Python."""

import pytest

from benchmarks.lifting.kernels import python_kernels
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.sources.python import read


def test_there_are_99_kernels():
    assert len(python_kernels()) == 99


@pytest.mark.parametrize("kernel", python_kernels(), ids=lambda kernel: f"{kernel.suite}.{kernel.name}")
def test_a_kernel_lifts(kernel):
    assert lift(read(kernel.path.read_text(), Hints(kernel.name))).outputs
