"""From a tiling to loop IR: what each thread of each block does."""

from collections.abc import Sequence
from dataclasses import dataclass

from tc_onnx.kernels.cuda.block import Block
from tc_onnx.kernels.cuda.frame import Frame
from tc_onnx.kernels.cuda.kernel import Launch
from tc_onnx.kernels.cuda.narrow import narrow_indices
from tc_onnx.kernels.cuda.online import OnlineSoftmax
from tc_onnx.kernels.cuda.stage_loops import StageLoops
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS, Gpu
from tc_onnx.kernels.cuda.tiling import Tiling
from tc_onnx.kernels.loops import Buffer, Step
from tc_onnx.lang.algebra import Simplifier, ceil_div
from tc_onnx.lang.ir import Expr, Var, index, number


@dataclass(frozen=True)
class Program:
    name: str
    tensors: tuple[Buffer, ...]
    sizes: tuple[Var, ...]
    starts: dict[Buffer, Expr]  # in bytes, in shared memory or in scratch
    launch: Launch
    body: list[Step]


def lower(frame: Frame, tiling: Tiling, gpu: Gpu) -> Program:
    block = Block(frame, tiling, copies_asynchronously=gpu.is_ampere_or_later)
    builder = block.builder
    if block.count is not index(0):
        stages = [StageLoops(block, nest) for nest in tiling.nests]
        parts: list[StageLoops | OnlineSoftmax] = list(stages)
        if softmax := tiling.softmax:
            parts[softmax.stages.start : softmax.stages.stop] = [OnlineSoftmax(block, softmax, stages)]
        for part in parts:
            part.start()
        for part in parts:
            part.run()
    shared, shared_bytes = _laid_out([buffer for buffer in block.buffers if buffer.scope == "shared"])
    if block.last:
        kept = [temporary.buffer for temporary in block.temporaries.values() if temporary.buffer in shared]
        overlaid, overlaid_bytes = _laid_out([*kept, block.last])
        shared, shared_bytes = shared | overlaid, max(shared_bytes, overlaid_bytes, key=number)
    scratch, scratch_bytes = _laid_out([buffer for buffer in block.buffers if buffer.scope == "scratch"])
    counters = builder.simplify(block.count // tiling.splits) if tiling.splits > 1 else index(0)
    sizes = frame.workload.comprehension.size_variables
    return Program(
        frame.workload.name,
        tuple(layout.buffer for layout in block.tensors.values()),
        sizes,
        shared | scratch,
        Launch(block.count, tiling.threads, number(shared_bytes), scratch_bytes, counters),
        narrow_indices([*builder.preamble, *builder.steps], sizes, builder.simplify),
    )


def _laid_out(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, Expr], Expr]:
    """Each buffer's start, and the bytes of them all."""
    starts, end = {}, index(0)
    for buffer in buffers:
        starts[buffer] = end
        end = Simplifier()(end + ceil_div(buffer.size * buffer.dtype.itemsize, WIDEST_ACCESS) * WIDEST_ACCESS)
    return starts, end
