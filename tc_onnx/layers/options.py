"""The schedules that a search found for a layer."""

import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tc_onnx.errors import InputError

_PRESETS = ("naive", "pointwise", "mlp", "conv", "group_conv", "single_thread")
_SETTERS = """tile mapToBlocks mapToThreads unroll useSharedMemory maxSharedMemory unrollCopyShared usePrivateMemory
    useReadOnlyCache matchLibraryCalls fixParametersBeforeScheduling outerScheduleFusionStrategy
    intraTileScheduleFusionStrategy scheduleFusionStrategy""".split()  # noqa: SIM905

Schedules = Mapping[str, Mapping[str, int]]  # by kernel


class Options:
    """`autotune` gives these. With any preset, each kernel gets the cost model's schedule."""

    def __init__(self, preset: str = "naive") -> None:
        if preset not in _PRESETS:
            raise InputError(f"there is no preset {preset!r}; choose from {', '.join(_PRESETS)}")
        self._text = ""

    def serialize(self) -> str:
        """As JSON, or nothing for a preset."""
        return self._text

    def __getattr__(self, name: str) -> Callable[..., "Options"]:
        if name not in _SETTERS:
            raise AttributeError(f"'Options' has no attribute '{name}'")

        def setter(*_: Any) -> Options:
            warnings.warn(f"the option '{name}' has no meaning here; autotune finds the schedule", stacklevel=2)
            return self

        return setter

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __repr__(self) -> str:
        return f"Options({self._text or repr('naive')})"


def options_of(schedules: Schedules) -> Options:
    options = Options()
    plain = {str(name): {str(knob): int(value) for knob, value in own.items()} for name, own in schedules.items()}
    options._text = json.dumps(plain, sort_keys=True) if plain else ""
    return options


def texts_of(options: Any) -> tuple[str, str]:
    """The forward and the backward options, from one or a pair, each of which may be a preset's name."""
    if isinstance(options, Options):
        return options._text, ""
    if isinstance(options, str):
        return Options(options)._text, ""
    if isinstance(options, list | tuple) and len(options) == 2:
        return texts_of(options[0])[0], texts_of(options[1])[0]
    raise InputError(f"options must be Options, a preset's name or a pair of them, not a {type(options).__name__}")
