"""Places the tensors that stay inside a custom op, reusing the memory of those that are dead."""

from collections.abc import Container, Sequence

from tc_onnx.fuse.plan import KernelCall

_ALIGNMENT = 64


def plan_workspace(calls: Sequence[KernelCall], outputs: Container[str]) -> tuple[dict[str, int], int]:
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
            start, size = 0, tensor.nbytes + -tensor.nbytes % _ALIGNMENT
            for place in sorted(live.values(), key=lambda place: place.start):
                if start + size <= place.start:
                    break
                start = place.stop
            offsets[name], live[name] = start, range(start, start + size)
            total = max(total, start + size)
    return offsets, total
