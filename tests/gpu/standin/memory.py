"""Entry points for device memory."""

import ctypes
from ctypes import c_uint8
from functools import partial

from tests.gpu.standin.arguments import Word, WordOut
from tests.gpu.standin.devices import cuCtxSynchronize
from tests.gpu.standin.errors import Code, require
from tests.gpu.standin.machine import Stream, machine
from tests.gpu.standin.streams import cuStreamSynchronize

_POISON = 0xFF


def cuMemAlloc_v2(address: WordOut, nbytes: Word):
    machine.forbid_capture()
    require(nbytes, Code.INVALID_VALUE)
    address[0] = machine.context.memory.allocate(nbytes)


def cuMemFree_v2(address: Word):
    cuCtxSynchronize()
    machine.context.memory.free(address)


def cuMemcpyHtoDAsync_v2(address: Word, host: Word, nbytes: Word, stream: Stream):
    stream.add(partial(stream.context.memory.write, address, ctypes.string_at(host, nbytes)))


def cuMemcpyHtoD_v2(address: Word, host: Word, nbytes: Word):
    cuMemcpyHtoDAsync_v2(address, host, nbytes, machine.default_stream)


def cuMemcpyDtoHAsync_v2(host: Word, address: Word, nbytes: Word, stream: Stream):
    """A copy to pageable memory is complete when it returns."""
    cuStreamSynchronize(stream)
    machine.unwritten += stream.context.memory.unwritten(address, nbytes)
    ctypes.memmove(host, bytes(stream.context.memory.read(address, nbytes)), nbytes)


def cuMemcpyDtoH_v2(host: Word, address: Word, nbytes: Word):
    cuMemcpyDtoHAsync_v2(host, address, nbytes, machine.default_stream)


def cuMemsetD8Async(address: Word, byte: c_uint8, nbytes: Word, stream: Stream):
    memory = stream.context.memory

    def poison():
        """Copying fresh memory leaves the bytes unwritten, so that a kernel that skips them is still found out."""
        memory.copy(address, fresh := memory.allocate(nbytes), nbytes)
        memory.free(fresh)

    stream.add(poison if byte == _POISON else partial(memory.fill, address, byte, nbytes))
