"""Where a bundle is to run, and how much of that can be tried here."""

from dataclasses import dataclass
from pathlib import Path

from tc_onnx.errors import InputError
from tc_onnx.fuse.policy import Appetite
from tc_onnx.graph.sessions import CPU, Provider, cuda_provider, has_cuda_provider
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.kernels.cuda.driver import find_gpu
from tc_onnx.kernels.cuda.target import REGISTERS, Gpu, Target, typical_gpu
from tc_onnx.options import Options
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.cuda import CudaBackend

# A block has a register file for its temporaries, which never all live at once. It copies the whole of a factor that
# it shares with other blocks, so that must be small. A launch costs more than a small product.
GPU_APPETITE = Appetite(temporaries=2 * 4 * REGISTERS, factor=48 << 10, merges_siblings=True)


@dataclass(frozen=True)
class Deployment:
    backend: Backend
    appetite: Appetite
    provider: Provider | None  # None where ONNX Runtime cannot run the bundle's kernels here


def find_deployment(options: Options, folder: Path) -> Deployment:
    toolchain, threads = Toolchain.find(), options.threads or available_cores()
    present = None if options.target == "cpu" else find_gpu()
    gpu = _wanted_gpu(options, present)
    if gpu is None:
        return Deployment(CpuBackend(toolchain, folder, threads), Appetite.of_cache(toolchain.host.caches[1]), CPU)
    nvrtc.require_architecture(gpu.capability)
    backend = CudaBackend(toolchain, folder, threads, Target(gpu, options.tf32), is_here=gpu is present)
    runs = gpu is present and has_cuda_provider()
    return Deployment(backend, GPU_APPETITE, cuda_provider(tf32=options.tf32) if runs else None)


def _wanted_gpu(options: Options, present: Gpu | None) -> Gpu | None:
    if options.cuda_arch is not None:
        named = typical_gpu(options.cuda_arch)
        return present if present and present.capability == named.capability else named
    if options.target == "cuda" and present is None:
        nvrtc.version()  # whose absence would be the better explanation
        raise InputError("no GPU works here; name the one to build for, as in --cuda-arch sm_90")
    return present if options.target == "cuda" or (present and has_cuda_provider()) else None
