"""Entry points for errors, devices and contexts."""

import ctypes
from ctypes import c_int, c_uint
from functools import cache

from tc_onnx.kernels.cuda.target import REGISTERS, WARP, typical_gpu
from tests.gpu.standin.arguments import IntOut, TextOut, Word, WordOut, handle, objects
from tests.gpu.standin.errors import Code, require
from tests.gpu.standin.machine import Context, machine

MOST_THREADS = 1024
UNASKED_SHARED = 48 << 10

_ORDINALS = 100
_BUS_BITS = 4096


@cache
def _text(string):
    """Bytes that live for good, as the driver's own strings do."""
    return string.encode()


def cuGetErrorName(code: c_int, name: TextOut):
    name[0] = _text(f"CUDA_ERROR_{Code(code).name}")


def cuGetErrorString(code: c_int, text: TextOut):
    text[0] = _text(": ".join(filter(None, [Code(code).name.lower().replace("_", " "), machine.details.get(code)])))


def cuInit(flags: c_uint):
    require(machine.architectures, Code.NO_DEVICE)


def cuDriverGetVersion(version: IntOut):
    version[0] = machine.version


def cuDeviceGetCount(number: IntOut):
    number[0] = len(machine.architectures)


def cuDeviceGet(device: IntOut, ordinal: c_int):
    """The handle holds the architecture, so that it stays good when other GPUs are installed."""
    require(0 <= ordinal < len(machine.architectures), Code.INVALID_DEVICE)
    device[0] = _ORDINALS * typical_gpu(machine.architectures[ordinal]).capability + ordinal


def _gpu(device):
    require(device >= _ORDINALS, Code.INVALID_DEVICE)
    return typical_gpu(f"sm_{device // _ORDINALS}")


def cuDeviceGetName(buffer: Word, size: c_int, device: c_int):
    name = f"stand-in for {_gpu(device).name}\0".encode()
    require(len(name) <= size, Code.INVALID_VALUE)
    ctypes.memmove(buffer, name, len(name))


def cuDeviceGetAttribute(value: IntOut, attribute: c_int, device: c_int):
    gpu = _gpu(device)
    values = {
        1: MOST_THREADS,  # in a block
        8: UNASKED_SHARED,
        10: WARP,
        12: REGISTERS,
        13: gpu.clock / 1e3,
        16: gpu.multiprocessors,
        36: gpu.bandwidth / (2 * _BUS_BITS / 8) / 1e3,  # the memory's clock
        37: _BUS_BITS,
        38: gpu.l2,
        39: gpu.threads,
        75: gpu.capability // 10,
        76: gpu.capability % 10,
        97: gpu.shared,
    }
    require(attribute in values, Code.NOT_SUPPORTED, f"the stand-in lacks attribute {attribute}")
    value[0] = round(values[attribute])


def cuDeviceComputeCapability(major: IntOut, minor: IntOut, device: c_int):
    major[0], minor[0] = divmod(_gpu(device).capability, 10)


def _new_context(device):
    return Context(device, device % _ORDINALS, _gpu(device))


_primary_context = cache(_new_context)


def cuDevicePrimaryCtxRetain(context: WordOut, device: c_int):
    context[0] = handle(_primary_context(device))


def cuCtxCreate_v4(context: WordOut, parameters: Word, flags: c_uint, device: c_int):
    machine.thread.contexts.append(created := _new_context(device))
    context[0] = handle(created)


def cuCtxDetach(context: Context):
    cuCtxPopCurrent_v2(None)
    del objects[context.handle]


def cuCtxPushCurrent_v2(context: Context):
    machine.thread.contexts.append(context)


def cuCtxPopCurrent_v2(context: WordOut):
    require(machine.thread.contexts, Code.INVALID_CONTEXT)
    popped = machine.thread.contexts.pop()
    if context:
        context[0] = popped.handle


def cuCtxGetCurrent(context: WordOut):
    context[0] = machine.thread.contexts[-1].handle if machine.thread.contexts else 0


def cuCtxGetDevice(device: IntOut):
    device[0] = machine.context.device


def cuCtxSynchronize():
    machine.forbid_capture()
    machine.context.finish()
