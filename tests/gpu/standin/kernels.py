"""Entry points that load kernels, and launch them in the interpreter."""

import ctypes
import struct
from ctypes import c_char_p, c_int, c_uint
from dataclasses import dataclass

from tests.gpu import ptx
from tests.gpu.standin.arguments import IntOut, Word, WordOut, handle, objects
from tests.gpu.standin.devices import MOST_THREADS, UNASKED_SHARED, cuCtxSynchronize
from tests.gpu.standin.errors import Code, Refusal, require
from tests.gpu.standin.machine import Context, Launch, Stream, machine

_MAX_DYNAMIC_SHARED = 8
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2


@dataclass
class Module:
    context: Context
    functions: dict | None  # None once it is unloaded


@dataclass
class Function:
    module: Module
    name: str
    most_shared: int = UNASKED_SHARED


def cuModuleLoadData(module: WordOut, image: Word):
    machine.forbid_capture()
    context, cubin = machine.context, _elf_at(image)
    try:
        parsed = ptx.Module(cubin)
    except ptx.Unsupported as error:
        raise Refusal(Code.NOT_SUPPORTED, str(error)) from None
    built, has = parsed.capability, context.gpu.capability
    require(built // 10 == has // 10 and built <= has, Code.NO_BINARY_FOR_GPU)
    module[0] = handle(Module(context, parsed.functions))


def _elf_at(address):
    """A cubin comes with no length, but it ends with one of the two tables that its header locates."""
    header = ctypes.string_at(address, 64)
    require(header.startswith(b"\x7fELF"), Code.INVALID_VALUE, "the stand-in loads only cubins")
    programs, sections, program_size, program_count, section_size, section_count = struct.unpack("<32x2Q6x4H2x", header)
    ends = programs + program_size * program_count, sections + section_size * section_count
    return ctypes.string_at(address, max(ends))


def cuModuleLoadDataEx(module: WordOut, image: Word, option_count: c_uint, options: IntOut, values: WordOut):
    for n in range(option_count):
        if options[n] in (4, 6):  # the sizes of two logs, which come back as their lengths
            values[n] = 0
    cuModuleLoadData(module, image)


def cuModuleUnload(module: Module):
    cuCtxSynchronize()
    machine.require_current(module.context)
    del objects[module.handle]
    module.functions = None


def cuModuleGetFunction(function: WordOut, module: Module, name: c_char_p):
    require(name.decode() in module.functions, Code.NOT_FOUND)
    function[0] = handle(Function(module, name.decode()))


def cuFuncSetAttribute(function: Function, attribute: c_int, value: c_int):
    require(attribute == _MAX_DYNAMIC_SHARED, Code.NOT_SUPPORTED)
    require(0 <= value <= function.module.context.gpu.shared, Code.INVALID_VALUE)
    function.most_shared = value


def cuFuncSetBlockShape(function: Function, x: c_int, y: c_int, z: c_int):
    """PyCUDA calls this before each launch, which has the shape again."""
    require(x * y * z <= MOST_THREADS, Code.INVALID_VALUE)


def cuLaunchKernel(
    function: Function,
    blocks: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    threads: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    shared: c_uint,
    stream: Stream,
    parameters: WordOut,
    extra: WordOut,
):
    context = function.module.context
    machine.require_current(context)
    machine.require_current(stream.context)
    require(function.module.functions, Code.INVALID_HANDLE, "its module is unloaded")
    require(grid_y == grid_z == block_y == block_z == 1, Code.NOT_SUPPORTED, "the stand-in has one dimension")
    require(0 < blocks < 1 << 31 and 0 < threads <= MOST_THREADS and shared <= function.most_shared, Code.INVALID_VALUE)
    code = function.module.functions[function.name]
    arguments = _arguments(code.parameter_sizes, parameters, extra)

    def run():
        counts = ptx.launch(code, context.memory, blocks, threads, shared, arguments, **machine.launch_options)
        machine.launches.append(Launch(function.name, context.ordinal, blocks, threads, shared, arguments, counts))

    stream.add(run)


def _arguments(sizes, parameters, extra):
    """They come as a pointer to each, or from PyCUDA in one buffer."""
    require(set(sizes) <= {8}, Code.NOT_SUPPORTED, "the stand-in passes only 64-bit arguments")
    if parameters:
        return [Word.from_address(parameters[n]).value for n in range(len(sizes))]
    require(extra and extra[0] == _BUFFER_POINTER and extra[2] == _BUFFER_SIZE, Code.INVALID_VALUE)
    require(Word.from_address(extra[3]).value == sum(sizes), Code.LAUNCH_OUT_OF_RESOURCES)
    return list((Word * len(sizes)).from_address(extra[1]))
