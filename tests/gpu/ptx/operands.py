"""Operands as closures that read and write a batch's registers."""

import re

import numpy as np

from tests.gpu.ptx.errors import Unsupported
from tests.gpu.ptx.lanes import RAW, uniform
from tests.gpu.ptx.shared import SHARED_START
from tests.gpu.ptx.syntax import TYPES, LocalArray, Register, SharedArray, Table

_SPECIAL_REGISTERS = {
    "%tid.x": lambda batch: batch.thread,
    "%ntid.x": lambda batch: uniform(batch.shape[1], np.uint32),
    "%ctaid.x": lambda batch: batch.block,
    "%nctaid.x": lambda batch: uniform(batch.grid.blocks, np.uint32),
    "%laneid": lambda batch: batch.thread % 32,
    "%dynamic_smem_size": lambda batch: uniform(batch.grid.shared_bytes, np.uint32),
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer"), lambda batch: uniform(next(batch.grid.clock), np.uint64)),
}


class Operands:
    """Decodes one instruction's operands, and notes the registers that they read and write, as bit sets."""

    def __init__(self, instruction):
        self.texts, self.scope = instruction.operands, instruction.scope
        self.reads = self.writes = 0
        self.meeting = None  # "warp" or "block", if all of its threads must run this instruction together

    def exactly(self, count):
        if len(self.texts) != count:
            raise Unsupported(f"{len(self.texts)} operands instead of {count}")
        return self.texts

    def compute(self, function, result, *types):
        """The step that sets the first operand to a function of the others."""
        target, *sources = self.exactly(len(types) + 1)
        write = self.target(target, result)
        match [self.source(text, kind) for text, kind in zip(sources, types, strict=True)]:
            case [a]:
                return lambda batch: write(batch, function(a(batch)))
            case [a, b]:
                return lambda batch: write(batch, function(a(batch), b(batch)))
            case reads:
                return lambda batch: write(batch, function(*[read(batch) for read in reads]))

    def source(self, text, kind):
        dtype = TYPES[kind]
        if text.startswith("!") and kind == "pred":
            read = self.source(text[1:], kind)
            return lambda batch: ~read(batch)
        match self.scope.get(text):
            case Register() as register:
                return self._reader(register, dtype)
            case SharedArray():
                value = uniform(SHARED_START, dtype)
            case LocalArray(offset):
                value = uniform(offset, dtype)
            case Table() as table:
                return lambda batch: uniform(batch.grid.tables[table], dtype)
            case None if text in _SPECIAL_REGISTERS:
                special = _SPECIAL_REGISTERS[text]
                return lambda batch: special(batch).astype(dtype)
            case _:
                value = _literal(text, dtype)
        return lambda batch: value

    def target(self, text, kind):
        if text == "_":
            return lambda batch, value: None
        return self._writer(self._register(text), TYPES[kind])

    def _reader(self, register, dtype):
        slot = register.slot
        self.reads |= 1 << slot
        if register.size == dtype.itemsize:
            return lambda batch: batch.registers[slot].view(dtype)
        if register.size < dtype.itemsize:
            raise Unsupported("a register narrower than its instruction")
        wide, narrow = RAW[register.size], RAW[dtype.itemsize]
        return lambda batch: batch.registers[slot].view(wide).astype(narrow).view(dtype)

    def _writer(self, register, dtype):
        """Registers may share arrays, so none is ever changed in place."""
        slot, size = register.slot, register.size
        self.writes |= 1 << slot

        def write(batch, value):
            assert value.itemsize == size
            if batch.needed_elsewhere >> slot & 1:
                value = np.where(batch.mask, value, batch.registers[slot].view(value.dtype))
            batch.registers[slot] = value

        if size == dtype.itemsize:
            return write
        if size < dtype.itemsize:
            raise Unsupported("a register narrower than its instruction")
        extended_as = dtype if dtype.kind == "i" else RAW[dtype.itemsize]
        return lambda batch, value: write(batch, value.view(extended_as).astype(RAW[size]))

    def address(self, text):
        """A reader of `[base+offset]`, as int64."""
        base, offset = base_and_offset(text)
        register = self.scope.get(base)
        if isinstance(register, Register) and register.size == 4:
            read, step = self.source(base, "u32"), np.uint32(offset % 2**32)
            return lambda batch: (read(batch) + step).astype(np.int64)
        read = self.source(base, "s64")
        return (lambda batch: read(batch) + offset) if offset else read

    def _register(self, text):
        register = self.scope.get(text)
        if not isinstance(register, Register):
            raise Unsupported(f"'{text}' is not a register")
        return register


def base_and_offset(text):
    match = re.fullmatch(r"\[ ?([%\w$]+) ?(?:\+ ?(-?\d+))? ?\]", text)
    if not match:
        raise Unsupported(f"the address '{text}'")
    return match[1], int(match[2] or 0)


def elements(text, count=None):
    """The parts of `{a, b}`; anything else is its own only part."""
    parts = [part.strip() for part in text.strip("{}").split(",")]
    if count not in (None, len(parts)):
        raise Unsupported(f"{len(parts)} elements instead of {count}")
    return parts


def integer(text):
    if not re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0|[1-9]\d*)U?", text):
        raise Unsupported(f"the operand '{text}'")
    return int(text.removesuffix("U"), 0)


def _literal(text, dtype):
    if match := re.fullmatch(r"0[fF]([0-9a-fA-F]{8})|0[dD]([0-9a-fA-F]{16})", text):
        digits = match[1] or match[2]
        if len(digits) == 2 * dtype.itemsize:
            return uniform(int(digits, 16), RAW[dtype.itemsize]).view(dtype)
    elif dtype.kind == "b":
        return uniform(integer(text) != 0, dtype)
    elif dtype.kind != "f":
        return uniform(integer(text) % 256**dtype.itemsize, RAW[dtype.itemsize]).view(dtype)
    raise Unsupported(f"the operand '{text}' as {dtype}")
