"""Builds a layer's kernels into a shared library, with one function that calls them in turn."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tc_onnx.kernels.cpu.kernel import generate
from tc_onnx.kernels.cpu.render import c_file
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.layers.arrays import Device
from tc_onnx.layers.cpu_program import ENTRY
from tc_onnx.layers.disk import folder
from tc_onnx.layers.planning import Planned
from tc_onnx.layers.signature import Specialisation


def build_library(call: Specialisation, options: str, threads: int) -> dict[str, Any]:
    """What `CpuProgram` needs, as data."""
    planned = Planned(call, Device(), folder(), threads)
    toolchain = planned.backend.toolchain
    with ThreadPoolExecutor(threads + 1) as compilers:
        pool = compilers.submit(_build_pool, toolchain)
        units = [compilers.submit(toolchain.compile, _entry(planned), folder())]
        for workload, schedule in planned.schedules(options):
            units.append(compilers.submit(generate(workload, toolchain.host, schedule).compile, toolchain, folder()))
        library = toolchain.link([unit.result() for unit in units], folder(), ["-Wl,-Bsymbolic"])
    return {
        "library": library.name,
        "pool": pool.result().name,
        "workspace": planned.workspace_bytes,
        "arguments": len(planned.arguments),
        "outputs": planned.outputs,
    }


def _build_pool(toolchain: Toolchain) -> Path:
    source = c_file("runtime.h") + c_file("pool.c") + c_file("turns.c", __package__)
    return toolchain.link([toolchain.compile(source, folder())], folder(), ["-pthread"])


def _entry(planned: Planned) -> str:
    places = {name: f"tensors[{position}]" for position, name in enumerate(planned.arguments)}
    places |= {name: f"workspace + {offset}" for name, offset in planned.offsets.items()}
    lines = [c_file("runtime.h"), *(f"tc_kernel {workload.name};" for workload in planned.workloads)]
    lines += [
        f"int {ENTRY}(void *const *tensors, char *workspace, const tc_runtime *runtime) {{",
        "    int status = 0;",
    ]
    for call in planned.calls:
        tensors = ", ".join(places[name] for name in (*call.inputs, *call.outputs))
        lines.append(f"    if ((status = {call.workload.name}((void *[]){{{tensors}}}, NULL, runtime))) return status;")
    return "\n".join([*lines, "    return status;", "}", ""])
