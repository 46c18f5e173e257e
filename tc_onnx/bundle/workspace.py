"""Places all that stays inside a custom op, reusing the memory of tensors that are dead."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.bundle.devices import cuda_kernels
from tc_onnx.fuse.plan import KernelCall
from tc_onnx.kernels.cuda.kernel import STATE_WORD
from tc_onnx.lang.algebra import Simplifier, ceil_div, product
from tc_onnx.lang.ir import Expr, call, index
from tc_onnx.lang.transform import value_of

_CPU_ALIGNMENT = 64
_GPU_ALIGNMENT = 256  # as ONNX Runtime aligns its tensors there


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
    offsets, scratch = plan_workspace(calls, escaping, typical, _GPU_ALIGNMENT)
    state = _sum(scratch, _largest(_aligned(c.at_its_sizes(launch.scratch), _GPU_ALIGNMENT) for c, launch in launches))
    counters = _largest(c.at_its_sizes(launch.counters) for c, launch in launches)
    words = _sum(index(STATE_WORD), counters * STATE_WORD)
    return Workspace(
        _sum(state, words), offsets, (scratch, state), (state, counters if counters is index(0) else words)
    )


def plan_workspace(
    calls: Sequence[KernelCall], outputs: Container[str], typical: Mapping[str, int], alignment: int = _CPU_ALIGNMENT
) -> tuple[dict[str, Expr], Expr]:
    """The offset of each temporary, and the bytes that all need.

    Tensors take turns in slots, each as large as its largest tenant, so the plan holds whatever the sizes. A tensor
    takes the free slot whose size is typically nearest to its own.
    """
    last_use = {name: step for step, each in enumerate(calls) for name in (*each.outputs, *each.inputs)}
    slots: list[_Slot] = []
    for step, each in enumerate(calls):
        for name, tensor in zip(each.outputs, each.workload.comprehension.outputs, strict=True):
            if name not in outputs:
                size = _aligned(each.at_its_sizes(product(tensor.shape) * tensor.dtype.itemsize), alignment)
                usual = value_of(size, typical)
                free = [slot for slot in slots if slot.busy_until < step] or [_Slot({}, 0, step)]
                slot = min(free, key=lambda slot: abs(slot.usual - usual))
                slots += [slot] * (not slot.tenants)
                slot.tenants[name], slot.usual, slot.busy_until = size, max(slot.usual, usual), last_use[name]
    offsets, end = dict[str, Expr](), index(0)
    for slot in slots:
        offsets |= dict.fromkeys(slot.tenants, end)
        end = _sum(end, _largest(slot.tenants.values()))
    return offsets, end


@dataclass
class _Slot:
    tenants: dict[str, Expr]  # with their bytes
    usual: int  # bytes
    busy_until: int


def _aligned(nbytes: Expr, alignment: int) -> Expr:
    return Simplifier()(ceil_div(nbytes, alignment) * alignment)


def _largest(sizes: Iterable[Expr]) -> Expr:
    return _folded(reduce(partial(call, "max"), dict.fromkeys(sizes), index(0)))


def _sum(a: Expr, b: Expr) -> Expr:
    return _folded(a + b)


def _folded(expr: Expr) -> Expr:
    """Bounding many maxima at once would take the simplifier exponential time, and gain nothing."""
    return expr if expr.variables else Simplifier()(expr)
