"""Places all that stays inside a custom op, reusing the memory of tensors that are dead."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.bundle.devices import cuda_kernels
from tc_onnx.fuse.plan import KernelCall
from tc_onnx.lang.ir import number

_CPU_ALIGNMENT = 64
_GPU_ALIGNMENT = 256  # as ONNX Runtime aligns its tensors there
_WORD = 4  # bytes, in a CUDA kernel's state


@dataclass(frozen=True)
class Workspace:
    nbytes: int
    offsets: dict[str, int]  # of the temporaries
    extras: tuple[int, ...] = ()  # the offsets of what each kernel takes after its tensors
    zeroed: range = range(0)  # what must be 0 before the first kernel runs


def workspace_of(contents: Contents, op: CustomOp) -> Workspace:
    """CUDA kernels run one by one and leave their counters at 0, so they share one scratch and one state."""
    calls = op.plan.calls
    escaping = {name for name in op.plan.written if contents.values.get(name) in op.region.outputs}
    if not (kernels := cuda_kernels(contents)):
        offsets, nbytes = plan_workspace(calls, escaping)
        return Workspace(nbytes, offsets)
    launches = [kernels[call.workload].launch for call in calls]
    offsets, scratch = plan_workspace(calls, escaping, _GPU_ALIGNMENT)
    state = scratch + _aligned(max((number(launch.scratch) for launch in launches), default=0), _GPU_ALIGNMENT)
    counters = max((number(launch.counters) for launch in launches), default=0)
    end = state + _WORD * (1 + counters)
    return Workspace(end, offsets, (scratch, state), range(state, end if counters else state))


def plan_workspace(
    calls: Sequence[KernelCall], outputs: Container[str], alignment: int = _CPU_ALIGNMENT
) -> tuple[dict[str, int], int]:
    """The offset of each temporary, and the bytes that all need. Each takes the first gap that fits."""
    last_use = {name: step for step, call in enumerate(calls) for name in (*call.outputs, *call.inputs)}
    offsets: dict[str, int] = {}
    live: dict[str, range] = {}
    total = 0
    for step, call in enumerate(calls):
        live = {name: place for name, place in live.items() if last_use[name] >= step}
        for name, tensor in zip(call.outputs, call.workload.comprehension.outputs, strict=True):
            if name in outputs:
                continue
            start, size = 0, _aligned(tensor.nbytes, alignment)
            for place in sorted(live.values(), key=lambda place: place.start):
                if start + size <= place.start:
                    break
                start = place.stop
            offsets[name], live[name] = start, range(start, start + size)
            total = max(total, start + size)
    return offsets, total


def _aligned(nbytes: int, alignment: int) -> int:
    return nbytes + -nbytes % alignment
