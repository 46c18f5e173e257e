"""Moves, packing, and changes of type."""

import ml_dtypes
import numpy as np

from tests.gpu.ptx.errors import Unsupported
from tests.gpu.ptx.instructions.floats import flushed, saturated
from tests.gpu.ptx.instructions.forms import BITS, FLOAT, INTEGER, form
from tests.gpu.ptx.instructions.rounding import to_float
from tests.gpu.ptx.lanes import join, split
from tests.gpu.ptx.operands import elements
from tests.gpu.ptx.spaces import WINDOWS
from tests.gpu.ptx.syntax import TYPES

HALVES = {"f16": np.dtype(np.float16), "bf16": np.dtype(ml_dtypes.bfloat16)}
TF32_BITS = 0xFFFFE000

_ANY_INTEGER = "[su](?:8|16|32|64)"
_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_HALF_NAN = 0x7FFF


@form(f"mov.({BITS}|{INTEGER}|{FLOAT}|pred)")
def _move(operands, kind):
    targets, sources = map(elements, operands.exactly(2))
    count = len(targets) * len(sources)
    if count == 1:
        return operands.compute(lambda a: a, kind, kind)
    if kind[0] != "b" or count not in (2, 4) or min(len(targets), len(sources)) > 1:
        raise Unsupported("this kind of packing")
    part = f"b{int(kind[1:]) // count}"
    if len(sources) > 1:
        write, reads = operands.target(targets[0], kind), [operands.source(text, part) for text in sources]
        return lambda batch: write(batch, join([read(batch) for read in reads]))
    return unpacking(operands, targets, part, operands.source(sources[0], kind))


def unpacking(operands, targets, kind, read):
    """The step that shares out the bytes that `read` gives."""
    writes, dtype = [operands.target(text, kind) for text in targets], TYPES[kind]

    def step(batch):
        parts = split(read(batch), dtype)
        for position, write in enumerate(writes):
            write(batch, parts[..., position])

    return step


@form("cvta(.to)?.(global|const|shared|local).u64")
def _convert_address(operands, from_generic, space):
    shift = -WINDOWS[space] if from_generic else WINDOWS[space]
    return operands.compute((lambda a: a + shift) if shift else (lambda a: a), "s64", "s64")


@form(f"cvt.({_ANY_INTEGER}).({_ANY_INTEGER})", f"cvt.rn.({FLOAT}).({_ANY_INTEGER})", "cvt.(f64).(f32)")
def _cast(operands, to, kind):
    dtype = TYPES[to]
    return operands.compute(lambda a: a.astype(dtype), to, kind)


@form(f"cvt.sat.({_ANY_INTEGER}).({_ANY_INTEGER})")
def _clamp(operands, to, kind):
    new, old = np.iinfo(TYPES[to]), np.iinfo(TYPES[kind])
    return operands.compute(lambda a: a.clip(max(new.min, old.min), min(new.max, old.max)).astype(new.dtype), to, kind)


@form("cvt.(rn|rz|rm|rp).f32.(f64)", "cvt.(rz|rm|rp).f32.([su]32)")
def _narrow(operands, mode, kind):
    return operands.compute(lambda a: to_float(a.astype(np.float64), mode), "f32", kind)


@form("cvt.(rni|rzi|rmi|rpi|sat|ftz).(f32).f32", "cvt.(rni|rzi|rmi|rpi|sat).(f64).f64")
def _adjust(operands, mode, kind):
    return operands.compute((_WHOLE | {"sat": saturated, "ftz": flushed})[mode], kind, kind)


@form(f"cvt.(rni|rzi|rmi|rpi).({_ANY_INTEGER}).({FLOAT})")
def _to_integer(operands, mode, to, kind):
    dtype, limits = TYPES[to], np.iinfo(TYPES[to])
    is_wide = kind == "f64" or limits.bits == 64
    for_nan = np.array(1 << limits.bits - 1 if is_wide else 0, np.uint64).astype(dtype)

    def convert(a):
        whole = _WHOLE[mode](a).astype(np.float64)
        result = np.where(whole >= float(limits.max), limits.max, np.maximum(whole, limits.min).astype(dtype))
        return np.where(np.isnan(a), for_nan, result)

    return operands.compute(convert, to, kind)


def _to_half(a, half):
    return np.where(np.isnan(a), _HALF_NAN, a.astype(HALVES[half]).view(np.uint16))


@form("cvt.rn.(f16|bf16).(f32)", f"cvt.rn.(f16).(f64|{INTEGER})")
def _round_to_half(operands, half, kind):
    return operands.compute(lambda a: _to_half(a, half), "b16", kind)


@form("cvt.rn.(f16|bf16)x2.f32")
def _round_to_halves(operands, half):
    return operands.compute(lambda high, low: join([_to_half(low, half), _to_half(high, half)]), "b32", "f32", "f32")


@form(f"cvt.({FLOAT}).(f16|bf16)")
def _widen_half(operands, to, half):
    return operands.compute(lambda a: a.view(HALVES[half]).astype(TYPES[to]), to, "b16")


@form("cvt.rna.tf32.f32")
def _round_to_tf32(operands):
    def convert(a):
        return np.where(np.isnan(a), 0x7FFFFFFF, a.view(np.uint32) + 0x1000) & TF32_BITS

    return operands.compute(convert, "b32", "f32")
