"""All that stays inside a custom op: its temporaries, and what CUDA kernels need besides."""

from dataclasses import dataclass

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.bundle.devices import cuda_kernels
from tc_onnx.fuse.workspace import GPU_ALIGNMENT, aligned, largest, plan_workspace, total
from tc_onnx.kernels.cuda.kernel import STATE_WORD
from tc_onnx.lang.ir import Expr, index


@dataclass(frozen=True)
class Workspace:
    nbytes: Expr
    offsets: dict[str, Expr]  # of the temporaries
    extras: tuple[Expr, ...] = ()  # the offsets of what each kernel takes after its tensors
    zeroed: tuple[Expr, Expr] = (index(0), index(0))  # the start and the bytes of what must be 0 at first


def workspace_of(contents: Contents, op: CustomOp) -> Workspace:
    """CUDA kernels run one by one and leave their counters at 0, so they share one scratch and one state."""
    calls, typical = op.plan.calls, contents.points[0]
    escaping = {name for name in op.plan.written if contents.values.get(name) in op.region.outputs}
    if not (kernels := cuda_kernels(contents)):
        offsets, nbytes = plan_workspace(calls, escaping, typical)
        return Workspace(nbytes, offsets)
    launches = [(each, kernels[each.workload].launch) for each in calls]
    offsets, scratch = plan_workspace(calls, escaping, typical, GPU_ALIGNMENT)
    state = total(scratch, largest(aligned(c.at_its_sizes(launch.scratch), GPU_ALIGNMENT) for c, launch in launches))
    counters = largest(c.at_its_sizes(launch.counters) for c, launch in launches)
    words = total(index(STATE_WORD), counters * STATE_WORD)
    return Workspace(
        total(state, words), offsets, (scratch, state), (state, counters if counters is index(0) else words)
    )
