"""Where a bundle is to run, and how much of that can be tried here."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tc_onnx.errors import Error, InputError, RunError
from tc_onnx.fuse.policy import GPU_APPETITE, Appetite
from tc_onnx.graph.sessions import CPU, NO_CUDA_PROVIDER, Provider, cuda_provider, has_cuda_provider
from tc_onnx.kernels.cpu.target import Target as CpuTarget
from tc_onnx.kernels.cpu.target import available_cores, this_machine, typical_target
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.kernels.cuda.driver import find_gpu, open_driver
from tc_onnx.kernels.cuda.survey import has_gpu
from tc_onnx.kernels.cuda.target import Gpu, Target, typical_gpu
from tc_onnx.options import Options
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.workers import LocalWorkers, Workers

_MOST_WORKERS = 6  # a generation has no more candidates to build


@dataclass(frozen=True)
class Deployment:
    backend: Backend
    appetite: Appetite
    provider: Provider | None  # None where ONNX Runtime cannot run the bundle's kernels here


@contextmanager
def staffed(options: Options, folder: Path) -> Iterator[tuple[Deployment, Workers]]:
    """The deployment, with the workers that tune for it."""
    if options.scheduler is None:
        deployment = find_deployment(options, folder)
        workers: Workers = LocalWorkers(deployment.backend, min(available_cores(), _MOST_WORKERS))
    else:
        deployment, workers = _on_cluster(options.scheduler, options, folder)
    with closing(workers):
        yield deployment, workers


def find_deployment(options: Options, folder: Path) -> Deployment:
    threads = options.threads or available_cores()
    if options.cpu_arch is not None:
        return _on_cpu(_named_cpu(typical_target(options.cpu_arch), folder, threads), options)
    toolchain = Toolchain.find()
    if (choice := _choose_gpu(options)) is None:
        return _on_cpu(CpuBackend(toolchain, folder, threads), options)
    from tc_onnx.tune.cuda import CudaBackend  # so that a run for the CPU does not wait for this import

    gpu, is_here = choice
    return _on_gpu(CudaBackend(toolchain, folder, threads, Target(gpu, options.tf32), is_here), options)


def _on_cluster(address: str, options: Options, folder: Path) -> tuple[Deployment, Workers]:
    try:
        from tc_onnx.tune.farm.kinds import Wish, open_farm
    except ModuleNotFoundError as error:
        raise RunError(f"tuning on a cluster needs {error.name}; install tc-onnx with its extra 'dask'") from None
    capability = None if options.cuda_arch is None else typical_gpu(options.cuda_arch).capability
    instructions = None if options.cpu_arch is None else typical_target(options.cpu_arch).instructions
    farm = open_farm(address, Wish(options.target, capability, instructions, options.tf32, options.threads), folder)
    backend = farm.backend
    return _on_cpu(backend, options) if isinstance(backend, CpuBackend) else _on_gpu(backend, options), farm


def _on_gpu(backend: Backend, options: Options) -> Deployment:
    provider = cuda_provider(tf32=options.tf32) if backend.runs_here and has_cuda_provider() else None
    return Deployment(backend, GPU_APPETITE, provider)


def _on_cpu(backend: CpuBackend, options: Options) -> Deployment:
    appetite = replace(Appetite.of_cache(backend.toolchain.host.caches[1]), allows_winograd=options.winograd)
    return Deployment(backend, appetite, CPU if backend.runs_here else None)


def _named_cpu(named: CpuTarget, folder: Path, threads: int) -> CpuBackend:
    """This machine stands in for the named one if it can run the same instructions."""
    if named.instructions.machine != this_machine():
        return CpuBackend(Toolchain.find_cross(named, folder), folder, threads, is_here=False)
    native = Toolchain.find()
    is_here = native.host.instructions.includes(named.instructions)
    return CpuBackend(replace(native, host=native.host.standing_in_for(named)), folder, threads, is_here)


def _choose_gpu(options: Options) -> tuple[Gpu, bool] | None:
    """The GPU to build for, and whether it is here."""
    if options.cuda_arch is not None:
        named, present = typical_gpu(options.cuda_arch), find_gpu()
        nvrtc.require_architecture(named.capability)
        return (present, True) if present and present.capability == named.capability else (named, False)
    if options.target == "cuda":
        nvrtc.version()  # without NVRTC, naming an architecture would not help
        try:
            return _present_gpu(), True
        except Error as error:
            advice = "To build for one elsewhere, name it, as in --cuda-arch sm_90"
            raise InputError(f"no GPU works here: {error if has_gpu() else 'none was found'}. {advice}") from None
    if options.target == "auto" and has_gpu():
        try:
            gpu = _present_gpu()
            if not has_cuda_provider():
                raise RunError(NO_CUDA_PROVIDER)
            return gpu, True
        except Error as error:
            warnings.warn(f"there is a GPU, but the bundle will be for the CPU: {error}", stacklevel=1)
    return None


def _present_gpu() -> Gpu:
    gpu = open_driver().gpu
    nvrtc.require_architecture(gpu.capability)
    return gpu
