"""What NVIDIA's driver says of itself and of its GPUs. Asking needs no package, and takes no memory on a GPU."""

import ctypes
from dataclasses import dataclass

from tc_onnx.errors import RunError

_NO_DEVICE = 100
_MAJOR, _MINOR = 75, 76  # the attributes that give the compute capability
_LONGEST_NAME = 256


@dataclass(frozen=True)
class Device:
    name: str
    capability: int  # 90 for sm_90

    @property
    def architecture(self) -> str:
        return f"sm_{self.capability}"


def driver_version() -> int | None:
    """The newest CUDA that the driver serves, as 13000 for 13.0. None where there is no driver."""
    return _ask("cuDriverGetVersion") if _driver() else None


def has_gpu() -> bool:
    """Whether the driver starts, which it does only if it finds a device."""
    return (driver := _driver()) is not None and not driver.cuInit(0)


def devices() -> list[Device]:
    if (driver := _driver()) is None or (status := driver.cuInit(0)) == _NO_DEVICE:
        return []
    _require_success("cuInit", status)
    found = []
    for ordinal in range(_ask("cuDeviceGetCount")):
        device, name = _ask("cuDeviceGet", ordinal), ctypes.create_string_buffer(_LONGEST_NAME)
        _require_success("cuDeviceGetName", driver.cuDeviceGetName(name, len(name), device))
        major, minor = (_ask("cuDeviceGetAttribute", attribute, device) for attribute in (_MAJOR, _MINOR))
        found.append(Device(name.value.decode(errors="replace"), 10 * major + minor))
    return found


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _ask(function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    _require_success(function, getattr(_driver(), function)(ctypes.byref(answer), *arguments))
    return answer.value


def _require_success(function: str, status: int) -> None:
    if status:
        raise RunError(f"{function} failed with CUDA error {status}")
