"""The one door through which the C library calls."""

import gc
import inspect
import threading

from tests.gpu import ptx
from tests.gpu.standin import devices, kernels, memory, streams
from tests.gpu.standin.arguments import Word, read
from tests.gpu.standin.errors import Code, Refusal, require
from tests.gpu.standin.machine import machine

ENTRY_POINTS = {
    name: (function, [parameter.annotation for parameter in inspect.signature(function).parameters.values()])
    for module in (devices, kernels, memory, streams)
    for name, function in vars(module).items()
    if name.startswith("cu")
}

_lock = threading.RLock()


def dispatch(name, address):
    plain = name.partition("_")[0]
    with _lock:
        # The collector would free memory in the middle of a kernel or a capture.
        gc.disable()
        try:
            machine.calls.append(plain)
            require(name in ENTRY_POINTS, Code.NOT_SUPPORTED, f"the stand-in lacks {name}")
            if plain in machine.injected:
                raise Refusal(machine.injected[plain])
            function, kinds = ENTRY_POINTS[name]
            function(*map(read, kinds, (Word * len(kinds)).from_address(address)))
        except Refusal as refusal:
            machine.details[refusal.code] = refusal.detail
            return refusal.code
        except ptx.Violation as violation:
            machine.details[Code.INVALID_VALUE] = str(violation)
            return Code.INVALID_VALUE
        finally:
            if not machine.capturing:
                gc.enable()
    return Code.SUCCESS
