"""The part of a bundle's library that depends on where its kernels run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tc_onnx.bundle.contents import Contents
from tc_onnx.kernels.cpu import render
from tc_onnx.kernels.cpu.kernel import Kernel as CpuKernel
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda.kernel import Kernel as CudaKernel
from tc_onnx.kernels.workload import Workload

c_file = partial(render.c_file, package=__package__)


@dataclass(frozen=True)
class DeviceCode:
    declarations: Sequence[str]  # of the type `tc_kernel`, of each kernel, and of what `ops` expects
    ops: str  # completes `custom_ops.c`
    objects: Sequence[Path] = ()
    link_flags: Sequence[str] = ()


def cuda_kernels(contents: Contents) -> dict[Workload, CudaKernel]:
    """All of a bundle's kernels, or none."""
    kernels: dict[Workload, object] = {workload: contents.tuned[workload].kernel for workload in contents.uses}
    return {workload: kernel for workload, kernel in kernels.items() if isinstance(kernel, CudaKernel)}


def device_code(contents: Contents, toolchain: Toolchain, folder: Path) -> DeviceCode:
    if on_gpu := cuda_kernels(contents):
        return _for_cuda(list(on_gpu.values()))
    kernels = (contents.tuned[workload].kernel for workload in contents.uses)
    return _for_cpu([kernel for kernel in kernels if isinstance(kernel, CpuKernel)], toolchain, folder)


def _for_cpu(kernels: Sequence[CpuKernel], toolchain: Toolchain, folder: Path) -> DeviceCode:
    instructions = toolchain.host.instructions
    checks = [f"cpu_has({feature.upper()})" for feature in instructions.features]
    declarations = [
        render.c_file("runtime.h"),
        *([c_file("x86_features.h")] if checks else []),
        f'#define TC_INSTRUCTIONS "{instructions.name}"',
        f"#define TC_CPU_IS_CAPABLE ({' && '.join(checks) or 1})",
        # Hidden, so that another bundle's kernel of the same name cannot take its place.
        *(f'__attribute__((visibility("hidden"))) tc_kernel {kernel.workload.name};' for kernel in kernels),
    ]
    return DeviceCode(declarations, c_file("cpu_ops.c"), [kernel.compile(toolchain, folder) for kernel in kernels])


def _for_cuda(kernels: Sequence[CudaKernel]) -> DeviceCode:
    [capability] = {kernel.target.gpu.capability for kernel in kernels}
    declarations = [
        c_file("cuda_driver.h"),
        f"#define TC_CAPABILITY {capability}",
        f"#define TC_MOST_SHARED {max(kernel.launch.shared for kernel in kernels)}",
        f"#define TC_OLDEST_DRIVER {1000 * max(kernel.binary.release for kernel in kernels)}",
    ]
    for position, kernel in enumerate(kernels):
        name, launch = kernel.workload.name, kernel.launch
        cubin = "".join(f"\\{byte:o}" for byte in kernel.binary.cubin)
        shape = f"{launch.threads}, {launch.shared}"
        declarations += [
            f'static _Alignas(16) const char {name}_cubin[] = "{cubin}";',
            f'static tc_kernel {name} = {{{position}, "{name}", {name}_cubin, {shape}}};',
        ]
    addresses = ", ".join(f"&{kernel.workload.name}" for kernel in kernels)
    declarations.append(f"static tc_kernel *const tc_kernels[] = {{{addresses}}};")
    # Before glibc 2.34 dlopen and pthread_once lie outside libc.
    return DeviceCode(declarations, c_file("cuda_ops.c"), link_flags=["-ldl", "-pthread"])
