"""What the threads of a warp or a block do together, and the instructions that only control them."""

import numpy as np

from tests.gpu.ptx.errors import Unsupported, forbid
from tests.gpu.ptx.instructions.conversions import HALVES, TF32_BITS
from tests.gpu.ptx.instructions.forms import form
from tests.gpu.ptx.lanes import WARP, simplest, split, spread
from tests.gpu.ptx.operands import elements, integer

_WHOLE_WARP = 0xFFFFFFFF
_HALF_VALUES = {
    name: np.arange(1 << 16, dtype=np.uint16).view(half).astype(np.float32) for name, half in HALVES.items()
}


@form("trap")
def _trap(operands):
    return lambda batch: forbid(batch.mask, "trap")


@form("nanosleep.u32")
def _sleep(operands):
    return lambda batch: None


def _block_barrier(operands, name):
    if integer(name) != 0:
        raise Unsupported("a named barrier")
    operands.meeting = "block"

    def step(batch):
        batch.shared.pass_block_barrier(batch.mask)
        batch.device.pass_block_barrier(batch.mask)

    return step


@form("bar.sync", "barrier.sync(?:.aligned)?")
def _synchronise_block(operands):
    return _block_barrier(operands, *operands.exactly(1))


@form("(?:bar|barrier).red.(or|and)(?:.aligned)?.(pred)", "(?:bar|barrier).red.(popc)(?:.aligned)?.(u32)")
def _reduce_block(operands, name, kind):
    target, barrier, source = operands.exactly(3)
    wait, read, write = (
        _block_barrier(operands, barrier),
        operands.source(source, "pred"),
        operands.target(target, kind),
    )
    function = {"or": np.logical_or, "and": np.logical_and, "popc": np.add}[name]

    def step(batch):
        wait(batch)
        votes = spread(read(batch), batch.shape)
        write(batch, function.reduce(votes, axis=1, keepdims=True, dtype=bool if kind == "pred" else np.uint32))

    return step


def _whole_warp(operands, members):
    """The check that an instruction's member mask names every lane."""
    operands.meeting = "warp"
    read = operands.source(members, "u32")
    return lambda batch: forbid((read(batch) != _WHOLE_WARP) & batch.mask, "partial warp (in the member mask)")


@form("bar.warp.sync")
def _synchronise_warp(operands):
    check = _whole_warp(operands, *operands.exactly(1))

    def step(batch):
        check(batch)
        batch.shared.pass_warp_barrier(batch.mask)
        batch.device.pass_warp_barrier(batch.mask)

    return step


@form("vote.sync.(any|all).pred")
def _vote(operands, name):
    target, source, members = operands.exactly(3)
    check, read, write = (
        _whole_warp(operands, members),
        operands.source(source, "pred"),
        operands.target(target, "pred"),
    )

    def step(batch):
        check(batch)
        votes = spread(read(batch), batch.shape).reshape(batch.shape[0], -1, WARP)
        write(batch, getattr(votes, name)(axis=2).repeat(WARP, axis=1))

    return step


@form("shfl.sync.(bfly|idx|up|down).b32")
def _shuffle(operands, mode):
    targets, source, choice, control, members = operands.exactly(5)
    target, _, flag = (part.strip() for part in targets.partition("|"))
    write, write_flag = operands.target(target, "b32"), operands.target(flag or "_", "pred")
    read, read_choice, read_control = (operands.source(text, "s32") for text in (source, choice, control))
    check = _whole_warp(operands, members)

    def step(batch):
        check(batch)
        thread = batch.thread.view(np.int32)
        lane, b, c = thread & 31, read_choice(batch) & 31, read_control(batch)
        segment = c >> 8 & 31
        limit = lane & segment | c & 31 & ~segment
        if mode == "idx":
            partner = lane & segment | b & ~segment
        else:
            partner = lane ^ b if mode == "bfly" else lane - b if mode == "up" else lane + b
        is_valid = partner >= limit if mode == "up" else partner <= limit
        origin, value = np.where(is_valid, thread - lane + partner, thread), read(batch)
        if value.shape[1] > 1:
            value = value.take(origin[0], axis=1) if len(origin) == 1 else np.take_along_axis(value, origin, axis=1)
        write(batch, value)
        write_flag(batch, is_valid)

    return step


@form("ldmatrix.sync.aligned.m8n8.x(1|2|4)(.trans)?.shared(?:::cta)?.b16")
@form("ldmatrix.sync.aligned.x(1|2|4)(.trans)?.m8n8.shared(?:::cta)?.b16")
def _load_matrices(operands, count, is_transposed):
    """Lane 8j + r gives the address of row r of matrix j, and lane 4r + t gets that row's elements 2t and 2t + 1."""
    targets, place = operands.exactly(2)
    writes = [operands.target(text, "b32") for text in elements(targets, int(count))]
    read_address = operands.address(place)
    operands.meeting = "warp"

    def step(batch):
        address, mask = read_address(batch), batch.mask
        if len(writes) < 4:
            if batch.grid.function.capability <= 75:  # which wants valid addresses even from the unused lanes
                batch.shared.require_valid(address, 16, mask)
            mask = simplest(mask & (batch.thread % WARP < 8 * len(writes)))
        rows = spread(batch.shared.load(address, 16, mask, by_warp=True), batch.shape)
        matrices = split(rows, np.uint16).reshape(-1, 4, 8, 8)
        for position, write in enumerate(writes):
            matrix = matrices[:, position].swapaxes(1, 2) if is_transposed else matrices[:, position]
            write(batch, np.ascontiguousarray(matrix).view(np.uint32).reshape(batch.shape))

    return step


def _fragment(batch, reads, kind):
    """Indexed by register, warp, lane / 4, and the elements of those four lanes."""
    words = np.empty((len(reads), *batch.shape), np.uint32)
    for position, read in enumerate(reads):
        words[position] = read(batch)
    values = (words & TF32_BITS).view(np.float32) if kind == "tf32" else _HALF_VALUES[kind].take(words.view(np.uint16))
    return values.astype(np.float64).reshape(len(reads), words[0].size // WARP, 8, -1)


@form(
    "mma.sync.aligned.m16n8k(8|16).row.col.f32.(f16).f16.f32",
    "mma.sync.aligned.m16n8k(8|16).row.col.f32.(bf16).bf16.f32",
    "mma.sync.aligned.m16n8k(8).row.col.f32.(tf32).tf32.f32",
)
def _multiply_matrices(operands, depth, kind):
    """Register 2s + h of A holds rows 8h to 8h + 7 of slice s of the depth, and register s of B holds that slice.

    In both, lane / 4 is the row of A or the column of B. Register 2h + i of C holds row 8h + lane / 4, at column
    2 (lane % 4) + i.
    """
    slices = 2 if kind == "tf32" else int(depth) // 8
    d, a, b, c = operands.exactly(4)
    reads_a = [operands.source(text, "b32") for text in elements(a, 2 * slices)]
    reads_b = [operands.source(text, "b32") for text in elements(b, slices)]
    reads_c = [operands.source(text, "f32") for text in elements(c, 4)]
    writes = [operands.target(text, "f32") for text in elements(d, 4)]
    operands.meeting = "warp"

    def step(batch):
        left, right = _fragment(batch, reads_a, kind), _fragment(batch, reads_b, kind)
        warps = right.shape[1]
        left = left.reshape(slices, 2, warps, 8, -1).transpose(2, 1, 3, 0, 4).reshape(warps, 16, -1)
        right = right.transpose(1, 2, 0, 3).reshape(warps, 8, -1).swapaxes(1, 2)
        product = (left @ right).reshape(warps, 2, WARP, 2).transpose(1, 3, 0, 2).reshape(4, *batch.shape)
        sums = [(part + read(batch)).astype(np.float32) for part, read in zip(product, reads_c, strict=True)]
        for write, total in zip(writes, sums, strict=True):
            write(batch, total)

    return step
