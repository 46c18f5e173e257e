"""Places the tensors that pass between a plan's kernels, reusing the memory of those that are dead."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from tc_onnx.fuse.plan import KernelCall
from tc_onnx.lang.algebra import Simplifier, ceil_div, product
from tc_onnx.lang.ir import Expr, call, index
from tc_onnx.lang.transform import value_of

CPU_ALIGNMENT = 64
GPU_ALIGNMENT = 256  # as ONNX Runtime aligns its tensors there


def plan_workspace(
    calls: Sequence[KernelCall], outputs: Container[str], typical: Mapping[str, int], alignment: int = CPU_ALIGNMENT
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
                size = aligned(each.at_its_sizes(product(tensor.shape) * tensor.dtype.itemsize), alignment)
                usual = value_of(size, typical)
                free = [slot for slot in slots if slot.busy_until < step] or [_Slot({}, 0, step)]
                slot = min(free, key=lambda slot: abs(slot.usual - usual))
                slots += [slot] * (not slot.tenants)
                slot.tenants[name], slot.usual, slot.busy_until = size, max(slot.usual, usual), last_use[name]
    offsets, end = dict[str, Expr](), index(0)
    for slot in slots:
        offsets |= dict.fromkeys(slot.tenants, end)
        end = total(end, largest(slot.tenants.values()))
    return offsets, end


@dataclass
class _Slot:
    tenants: dict[str, Expr]  # with their bytes
    usual: int  # bytes
    busy_until: int


def aligned(nbytes: Expr, alignment: int) -> Expr:
    return Simplifier()(ceil_div(nbytes, alignment) * alignment)


def largest(sizes: Iterable[Expr]) -> Expr:
    return _folded(reduce(partial(call, "max"), dict.fromkeys(sizes), index(0)))


def total(a: Expr, b: Expr) -> Expr:
    return _folded(a + b)


def _folded(expr: Expr) -> Expr:
    """Bounding many maxima at once would take the simplifier exponential time, and gain nothing."""
    return expr if expr.variables else Simplifier()(expr)
