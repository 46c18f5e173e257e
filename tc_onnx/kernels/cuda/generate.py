"""A kernel's whole way from workload and schedule to machine code."""

import json

from tc_onnx.kernels.cuda.kernel import Kernel
from tc_onnx.kernels.cuda.lower import lower
from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tc_onnx.kernels.cuda.render import render
from tc_onnx.kernels.cuda.space import schedules_of
from tc_onnx.kernels.cuda.target import Target
from tc_onnx.kernels.workload import Schedule, Workload
from tc_onnx.lang.printer import format_expression


def generate(workload: Workload, target: Target, schedule: Schedule) -> Kernel:
    schedules, architecture = schedules_of(workload, target), target.gpu.architecture
    program = lower(schedules.frame, schedules.tiling(schedule), target.gpu)
    launch = program.launch
    notes = [
        f"{architecture} schedule: {json.dumps(schedule)}",
        f"{format_expression(launch.blocks)} blocks of {launch.threads} threads, which share {launch.shared} bytes",
    ]
    source = render(program, "\n".join([workload.source, *notes]))
    return Kernel(workload, target, schedule, source, launch, compile_cubin(source, architecture))
