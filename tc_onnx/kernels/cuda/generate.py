"""A kernel's whole way from workload and schedule to machine code."""

import json

from tc_onnx.kernels.cuda.kernel import Kernel
from tc_onnx.kernels.cuda.lower import lower
from tc_onnx.kernels.cuda.nvrtc import compile_cubin
from tc_onnx.kernels.cuda.render import render
from tc_onnx.kernels.cuda.space import schedules_of
from tc_onnx.kernels.cuda.target import Target, most_registers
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
    # The compiler would rather spill a few registers than lose a resident block, unless told that one block will do.
    for may_run_alone in (False, True):
        source = render(program, "\n".join([workload.source, *notes]), may_run_alone=may_run_alone)
        binary = compile_cubin(source, architecture)
        if not binary.spilled or binary.registers >= most_registers(launch.threads):
            break
    return Kernel(workload, target, schedule, source, launch, binary)
