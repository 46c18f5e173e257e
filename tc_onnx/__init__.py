"""tc-onnx fuses and autotunes ONNX models into custom ops for stock ONNX Runtime, and compiles layers written in TC.

The names below are the whole public interface. Submodules may change in any release.
"""

from tc_onnx.api import Result, lift, load, make_node, optimize
from tc_onnx.errors import Error, InputError, InternalError, RunError
from tc_onnx.layers.database import database
from tc_onnx.layers.functions import autotune, compile, define, make_autograd
from tc_onnx.layers.layer import Layer
from tc_onnx.layers.option_files import decode
from tc_onnx.layers.options import Options
from tc_onnx.layers.settings import TunerConfig, autotuner_settings, small_sizes_autotuner_settings

# The original library had both names for each.
MappingOptions = Options
small_size_autotuner_options = small_sizes_autotuner_settings

__all__ = [
    "Error",
    "InputError",
    "InternalError",
    "Layer",
    "MappingOptions",
    "Options",
    "Result",
    "RunError",
    "TunerConfig",
    "autotune",
    "autotuner_settings",
    "compile",
    "database",
    "decode",
    "define",
    "lift",
    "load",
    "make_autograd",
    "make_node",
    "optimize",
    "small_size_autotuner_options",
    "small_sizes_autotuner_settings",
]
