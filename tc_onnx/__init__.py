"""tc-onnx fuses and autotunes ONNX models into custom ops for stock ONNX Runtime.

The names below are the whole public interface. Submodules may change in any release.
"""

from tc_onnx.api import Result, load, optimize
from tc_onnx.errors import Error, InputError, InternalError, RunError

__all__ = ["Error", "InputError", "InternalError", "Result", "RunError", "load", "optimize"]
