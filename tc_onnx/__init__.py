"""tc-onnx fuses and autotunes ONNX models into custom ops for stock ONNX Runtime, and compiles layers written in TC.

The names below are the whole public interface. Submodules may change in any release.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from tc_onnx.errors import Error, InputError, InternalError, RunError

# Each name is imported when it is first used, so that the command line does not wait for NumPy.
_HOMES = {
    "api": ("Result", "lift", "load", "make_node", "optimize"),
    "layers.database": ("database",),
    "layers.functions": ("autotune", "compile", "define", "make_autograd"),
    "layers.layer": ("Layer",),
    "layers.option_files": ("decode",),
    "layers.options": ("Options",),
    "layers.settings": ("TunerConfig", "autotuner_settings", "small_sizes_autotuner_settings"),
}
# The original library had both names for each.
_ALIASES = {"MappingOptions": "Options", "small_size_autotuner_options": "small_sizes_autotuner_settings"}

if TYPE_CHECKING:
    from tc_onnx.api import Result, lift, load, make_node, optimize
    from tc_onnx.layers.database import database
    from tc_onnx.layers.functions import autotune, compile, define, make_autograd
    from tc_onnx.layers.layer import Layer
    from tc_onnx.layers.option_files import decode
    from tc_onnx.layers.options import Options
    from tc_onnx.layers.settings import TunerConfig, autotuner_settings, small_sizes_autotuner_settings

    MappingOptions = Options
    small_size_autotuner_options = small_sizes_autotuner_settings
else:

    def __getattr__(name: str) -> object:
        own = _ALIASES.get(name, name)
        for home, names in _HOMES.items():
            if own in names:
                globals()[name] = getattr(import_module(f"{__name__}.{home}"), own)
                return globals()[name]
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
