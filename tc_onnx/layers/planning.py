"""From a layer and the shapes of a call to kernels and their schedules."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from tc_onnx.fuse.plan import plan
from tc_onnx.fuse.policy import GPU_APPETITE, Appetite
from tc_onnx.fuse.workspace import CPU_ALIGNMENT, GPU_ALIGNMENT, plan_workspace
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.workload import Schedule, Workload, nearest
from tc_onnx.lang.evaluate import sizes_of
from tc_onnx.lang.ir import Comprehension, number
from tc_onnx.lang.parser import comprehension_in
from tc_onnx.lang.ranges import check_preconditions
from tc_onnx.lang.transform import bind_sizes
from tc_onnx.layers.arrays import Device, numpy_dtype
from tc_onnx.layers.signature import Form, Specialisation
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.likeness import outline


def specialised(call: Specialisation) -> Comprehension:
    """The comprehension at the call's sizes, after checking that its inputs fit."""
    outlines = [np.broadcast_to(np.empty((), numpy_dtype(form.dtype)), form.shape) for form in call.inputs]
    sizes = sizes_of(comprehension_in(call.source, call.name, call.scalars), outlines)
    bound = bind_sizes(comprehension_in(call.source, call.name, call.scalars, accumulates=call.accumulates), sizes)
    check_preconditions(bound)
    return bound


class Planned:
    def __init__(self, call: Specialisation, device: Device, folder: Path, threads: int) -> None:
        comprehension = specialised(call)
        self.arguments = [tensor.name for tensor in (*comprehension.inputs, *comprehension.outputs)]
        self.outputs = [Form(tensor.dtype.numpy.name, tensor.sizes) for tensor in comprehension.outputs]
        self.backend, appetite, alignment = _target(device, folder, threads)
        self.calls = plan(comprehension, (), appetite).calls
        offsets, nbytes = plan_workspace(self.calls, self.arguments, {}, alignment)
        self.offsets, self.workspace_bytes = {name: number(at) for name, at in offsets.items()}, number(nbytes)

    @cached_property
    def workloads(self) -> dict[Workload, str]:
        """Each with a name that it has at other sizes too, as long as fusion makes the same of it."""
        names, seen = {}, Counter[str]()
        for workload in dict.fromkeys(call.workload for call in self.calls):
            digest = hashlib.sha256(outline(workload.source).encode()).hexdigest()[:8]
            names[workload] = f"{self.backend.target['device']} {digest} {seen[digest]}"
            seen[digest] += 1
        return names

    def schedules(self, options: str) -> Iterator[tuple[Workload, Schedule]]:
        """What is nearest to the options' schedule for each kernel, or else the cost model's choice."""
        tuned = json.loads(options or "{}")
        for workload, name in self.workloads.items():
            if name in tuned:
                yield workload, nearest(self.backend.schedules(workload).space, tuned[name])
            else:
                yield workload, self.backend.quick_choice(workload)


def _target(device: Device, folder: Path, threads: int) -> tuple[Backend, Appetite, int]:
    toolchain = Toolchain.find()
    if device.gpu is None:
        return CpuBackend(toolchain, folder, threads), Appetite.of_cache(toolchain.host.caches[1]), CPU_ALIGNMENT
    from tc_onnx.kernels.cuda.driver import open_driver
    from tc_onnx.kernels.cuda.target import Target
    from tc_onnx.tune.cuda import CudaBackend

    target = Target(open_driver(device.driver, device.gpu).gpu, tf32=False)
    return CudaBackend(toolchain, folder, threads, target, is_here=True), GPU_APPETITE, GPU_ALIGNMENT
