"""The settings of a layer's search, under the original library's names."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from tc_onnx.errors import InputError

autotuner_settings = {"threads": 32}
small_sizes_autotuner_settings = {"threads": 32, "generations": 5, "tuner_min_launch_total_threads": 1}

# Each with the value that asks for nothing.
_MEANINGLESS = {
    "tuner_min_launch_total_threads": 1,
    "proto": None,
    "restore_from_proto": False,
    "restore_number": None,
    "log_generations": False,
    "logtostderr": False,
    "stderrthreshold": None,
}
_GPU = ("gpus", "devices")


@dataclass(frozen=True)
class Settings:
    generations: int = 12  # at most
    pop_size: int = 6  # the new candidates of a generation
    crossover_rate: int = 50  # percent
    mutation_rate: int = 10
    number_elites: int = 2
    threads: int = 6  # that compile, at most
    gpus: str | None = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name in _MEANINGLESS:
                if value != _MEANINGLESS[name]:
                    warnings.warn(f"the setting '{name}' has no meaning here", stacklevel=3)
            elif name in _GPU:
                if (first := str(value).partition(",")[0].strip()) != "0":
                    raise InputError(f"tuning runs on GPU 0, not '{first}'; choose another with CUDA_VISIBLE_DEVICES")
                values["gpus"] = first
            elif name not in _NAMES:
                raise InputError(f"there is no setting '{name}'; choose from {', '.join(_NAMES)}")
            else:
                values[name] = _count(name, value)
        return cls(**values)


_NAMES = [field.name for field in fields(Settings)]


class TunerConfig:
    """Settings through chained calls, as in `TunerConfig().generations(5).pop_size(10)`."""

    def __init__(self) -> None:
        self._given: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Callable[[Any], "TunerConfig"]:
        if name not in (*_NAMES, *_MEANINGLESS, *_GPU):
            raise AttributeError(f"'TunerConfig' has no attribute '{name}'")

        def setter(value: Any) -> TunerConfig:
            self._given[name] = value
            return self

        return setter


def settings_of(config: TunerConfig | None) -> Settings:
    if not isinstance(config, TunerConfig | None):
        raise InputError(f"tuner_config must be a TunerConfig, not a {type(config).__name__}")
    return Settings.of(config._given if config else {})


def _count(name: str, value: Any) -> int:
    lowest, highest = (0, 100) if name.endswith("_rate") else (int(name in ("pop_size", "threads")), 100_000)
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InputError(f"'{name}' must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)
