"""Loads, stores, atomics and asynchronous copies."""

import numpy as np

from tests.gpu.ptx.errors import Unsupported, forbid
from tests.gpu.ptx.instructions.conversions import unpacking
from tests.gpu.ptx.instructions.floats import flushed
from tests.gpu.ptx.instructions.forms import form
from tests.gpu.ptx.lanes import RAW, WIDEST, join, simplest, split, uniform
from tests.gpu.ptx.operands import base_and_offset, elements, integer
from tests.gpu.ptx.syntax import TYPES, KernelParameter

_DATA = "(?:.v(2|4))?.([bsu](?:8|16|32|64)|f32|f64)"
_COHERENT = ".volatile|.relaxed.gpu|.relaxed.sys"
_PREFETCH = "(?:.L2::(?:64|128|256)B)?"
_ATOMICS = {
    "add": lambda old, a: flushed(flushed(old) + flushed(a)) if old.dtype == np.float32 else old + a,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "min": min,
    "max": max,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "exch": lambda old, a: a,
    "cas": lambda old, expected, a: a if old == expected else old,
}


def _access_size(count, kind):
    size = int(count or 1) * TYPES[kind].itemsize
    if size > WIDEST:
        raise Unsupported(f"an access of {size} bytes")
    return size


@form(
    f"ld(?:{_COHERENT}|.acquire.gpu)?(?:.(global|shared|local|const))?{_DATA}",
    f"ld.(global)(?:.ca|.cg|.cs|.lu|.cv)?(?:.nc)?(?:.L1::no_allocate)?{_PREFETCH}{_DATA}",
    f"ldu.(global){_DATA}",
)
def _load(operands, space, count, kind):
    targets, place = operands.exactly(2)
    address, size = operands.address(place), _access_size(count, kind)

    def read(batch):
        return batch.spaces[space].load(address(batch), size, batch.mask)

    return unpacking(operands, elements(targets, int(count or 1)), kind, read)


@form(f"st({_COHERENT})?(?:.(global|shared|local))?{_DATA}", f"st().(global)(?:.wb|.cg|.cs|.wt){_DATA}")
def _store(operands, is_coherent, space, count, kind):
    place, sources = operands.exactly(2)
    _access_size(count, kind)
    address = operands.address(place)
    reads = [operands.source(text, kind) for text in elements(sources, int(count or 1))]
    options = {"may_race": True} if is_coherent and space == "global" else {}

    def step(batch):
        batch.spaces[space].store(address(batch), join([read(batch) for read in reads]), batch.mask, **options)

    return step


@form(f"ld.param{_DATA}")
def _load_parameter(operands, count, kind):
    targets, place = operands.exactly(2)
    name, offset = base_and_offset(place)
    parameter = operands.scope.get(name)
    if not isinstance(parameter, KernelParameter):
        return _load(operands, "local", count, kind)
    raw = RAW[_access_size(count, kind)]

    def read(batch):
        return uniform(batch.grid.arguments[parameter.position] >> 8 * offset, np.uint64).astype(raw)

    return unpacking(operands, elements(targets, int(count or 1)), kind, read)


@form(f"st.param{_DATA}")
def _store_parameter(operands, count, kind):
    return _store(operands, None, "local", count, kind)


@form(
    *(
        f"(atom|red)(?:.(relaxed|acquire|release|acq_rel))?(?:.gpu|.sys)?(?:.global)?.{operation}"
        for operation in (
            "(add).(u32|s32|u64|f32|f64)",
            "(inc|dec).(u32)",
            "(min|max).([su](?:32|64))",
            "(and|or|exch|cas).(b32|b64)",
        )
    )
)
def _atomic(operands, opcode, ordering, name, kind):
    texts = operands.exactly((opcode == "atom") + (3 if name == "cas" else 2))
    target, place, *sources = texts if opcode == "atom" else ["_", *texts]
    write, address = operands.target(target, kind), operands.address(place)
    reads = [operands.source(text, kind) for text in sources]

    def step(batch):
        if ordering in ("release", "acq_rel"):
            batch.device.pass_fence(batch.mask)
        write(batch, batch.device.update(address(batch), _ATOMICS[name], [read(batch) for read in reads], batch.mask))

    return step


@form("membar.(cta|gl|sys)", "fence(?:.sc|.acq_rel)?.(cta|gpu|sys)")
def _fence(operands, scope):
    operands.exactly(0)
    return (lambda batch: None) if scope == "cta" else (lambda batch: batch.device.pass_fence(batch.mask))


@form(f"cp.async.(?:ca|cg).shared(?:::cta)?.global{_PREFETCH}")
def _start_copy(operands):
    texts = operands.texts if len(operands.texts) == 4 else [*operands.exactly(3), operands.texts[2]]
    target, source = operands.address(texts[0]), operands.address(texts[1])
    size, source_size = integer(texts[2]), operands.source(texts[3], "u32")
    nothing = np.zeros((1, 1), RAW[size])

    def step(batch):
        reach = source_size(batch).astype(np.int64)
        forbid((reach > size) & batch.mask, "cp.async with a source larger than the copy")
        reading = simplest(batch.mask & (reach > 0))
        raw = batch.device.load(source(batch), size, reading, reach) if reading.any() else nothing
        if (reach < size).any():
            raw = (split(raw, np.uint8) * (np.arange(size) < reach[..., None])).view(RAW[size])[..., 0]
        batch.shared.start_copy(target(batch), raw, batch.mask)

    return step


@form("cp.async.commit_group")
def _commit_copies(operands):
    operands.exactly(0)
    return lambda batch: batch.shared.commit_copies(batch.mask)


@form("cp.async.wait_group")
def _wait_for_group(operands):
    groups_left = integer(*operands.exactly(1))
    return lambda batch: batch.shared.wait_for_copies(groups_left, batch.mask)


@form("cp.async.wait_all")
def _wait_for_all(operands):
    operands.exactly(0)

    def step(batch):
        batch.shared.commit_copies(batch.mask)
        batch.shared.wait_for_copies(0, batch.mask)

    return step
