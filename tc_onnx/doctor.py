"""What this machine has of all that tc-onnx needs. It imports little, since any package may be what is broken."""

import ctypes
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata, util
from pathlib import Path
from typing import Literal

from tc_onnx.errors import Error, RunError
from tc_onnx.kernels.cpu.target import X86_64, available_cores, this_cpu, this_machine
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda import nvrtc, survey

_OLDEST_ORT = (1, 23)
# Each of these installs the same files.
_ORT_WHEEL = re.compile(r"onnxruntime(-(azure|cann|directml|gpu|migraphx|openvino|qnn|rocm|silicon|training|webgpu))?")
_EXTRAS = {
    "lift": ("lifting loops", ("islpy", "pcpp", "pycparser", "scipy")),
    "dask": ("tuning on many machines", ("distributed",)),
    "zig": ("optimising where there is no C compiler", ("ziglang",)),
    "pycuda": ("layers on PyCUDA's arrays", ("pycuda",)),
}
_PIP = shlex.join([sys.executable, "-m", "pip"])


@dataclass(frozen=True)
class Finding:
    """Only a `problem` is a failure. A `warning` keeps a GPU idle, and what is `absent` is optional."""

    name: str
    status: Literal["ok", "absent", "warning", "problem"]
    detail: str
    mend: str | None = None


def findings(cache: Path) -> Iterator[Finding]:
    cpu = this_cpu()
    yield Finding("CPU", "ok", f"{cpu.processor}; {cpu.instructions.name}; cores: {available_cores()}")
    yield Finding("Python", "ok", f"{sys.executable}, version {sys.version.split()[0]}")
    yield _compiler()
    yield (runtime := _runtime())
    yield from _cuda(has_runtime=runtime.status == "ok")
    yield _cache(cache)
    for name, (purpose, modules) in _EXTRAS.items():
        if all(map(util.find_spec, modules)):
            yield Finding(f"Extra '{name}'", "ok", f"installed, for {purpose}")
        else:
            yield Finding(f"Extra '{name}'", "absent", f"needed only for {purpose}", _install_extra(name))


def _compiler() -> Finding:
    mend = f"Install gcc or clang (on Debian, build-essential), or run: {_PIP} install ziglang"
    if chosen := os.environ.get("CC"):
        mend = f"CC is '{chosen}': unset it, or name a compiler that works. {mend}"
    try:
        toolchain = Toolchain.find()
        with tempfile.TemporaryDirectory() as folder:
            ctypes.CDLL(str(toolchain.probe(Path(folder))))
    except Error as error:
        detail = " ".join(str(error).partition("; install")[0].split())
        return Finding("C compiler", "problem", f"{detail}. Only optimize and layers need one", mend)
    except OSError as error:
        mend = f"If the temporary folder is full or lets no program run, set TMPDIR to another. Otherwise: {mend}"
        return Finding("C compiler", "problem", f"a library cannot be built and loaded: {error}", mend)
    return Finding("C compiler", "ok", f"{shlex.join(toolchain.command)}, version {toolchain.version}")


def _runtime() -> Finding:
    name, wheels = "ONNX Runtime", _ort_wheels()
    wanted = "onnxruntime-gpu" if (sys.platform, this_machine()) == ("linux", X86_64) else "onnxruntime"
    # Removing one of two wheels takes the other's files along, so both must go.
    mend = "Run: " + f"{_PIP} uninstall -y {' '.join(wheels)} && " * bool(wheels) + f"{_PIP} install {wanted}"
    if len(wheels) > 1:
        listed = " and ".join(f"{wheel} {version}" for wheel, version in wheels.items())
        return Finding(name, "problem", f"{listed} clash: they overwrite each other's files", mend)
    try:
        from tc_onnx.graph.sessions import open_probe, runtime_version

        open_probe()
        version = runtime_version()
    except Exception as error:
        return Finding(name, "problem", f"it does not work: {' '.join(str(error).split())}", mend)
    if tuple(map(int, re.findall("[0-9]+", version))) < _OLDEST_ORT:
        return Finding(name, "problem", "version {} is older than {}.{}".format(version, *_OLDEST_ORT), mend)
    return Finding(name, "ok", f"{next(iter(wheels), 'onnxruntime')} {version}")


def _ort_wheels() -> dict[str, str]:
    named = ((re.sub("[-_.]+", "-", each.name or "").lower(), each) for each in metadata.distributions())
    return dict(sorted((name, each.version) for name, each in named if _ORT_WHEEL.fullmatch(name)))


def _cuda(*, has_runtime: bool) -> Iterator[Finding]:
    try:
        version, devices = survey.driver_version(), survey.devices()
    except RunError as error:
        mend = "Reboot if the driver was just updated, and reinstall it if nvidia-smi fails too"
        yield Finding("NVIDIA driver", "warning", f"it does not start: {error}", mend)
        version, devices = None, []
    else:
        yield _driver(version, devices)
    yield _gpu(version, devices)
    yield _nvrtc(devices)
    if devices and has_runtime:
        from tc_onnx.graph.sessions import NO_CUDA_PROVIDER, has_cuda_provider

        mend = f"Run: {_PIP} install 'onnxruntime-gpu[cuda,cudnn]'"
        works = Finding("CUDA provider", "ok", "ONNX Runtime can use the GPU")
        yield works if has_cuda_provider() else Finding(works.name, "warning", NO_CUDA_PROVIDER, mend)


def _driver(version: int | None, devices: list[survey.Device]) -> Finding:
    name = "NVIDIA driver"
    if version is None:
        return Finding(name, "absent", "none was found", "If this machine has an NVIDIA GPU, install its driver")
    detail = f"for CUDA {version // 1000}.{version % 1000 // 10}"
    try:
        needed = nvrtc.version()[0]
    except RunError:
        needed = 0
    if devices and version // 1000 < needed:
        return Finding(name, "warning", f"{detail}, which is too old", f"Install a driver for CUDA {needed} or later")
    return Finding(name, "ok", detail)


def _gpu(version: int | None, devices: list[survey.Device]) -> Finding:
    if devices:
        return Finding("GPU", "ok", ", ".join(f"{device.name} ({device.architecture})" for device in devices))
    mend = "If there is one, look at CUDA_VISIBLE_DEVICES, and start a container with --gpus all" if version else None
    return Finding("GPU", "absent", "none was found, so bundles are for the CPU unless --cuda-arch names a GPU", mend)


def _nvrtc(devices: list[survey.Device]) -> Finding:
    try:
        version = "version {}.{}".format(*nvrtc.version())
    except RunError:
        status: Literal["warning", "absent"] = "warning" if devices else "absent"
        return Finding("NVRTC", status, "needed only for building CUDA kernels", _install_extra("cuda"))
    try:
        for device in devices:
            nvrtc.require_architecture(device.capability)
    except Error as error:
        return Finding("NVRTC", "warning", f"{version}: {error}", "Use --target cpu, or a GPU that NVRTC knows")
    return Finding("NVRTC", "ok", version)


def _cache(folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(b"probe")
    except OSError as error:
        mend = "Make it a folder that you can write, or choose another with --cache-dir or XDG_CACHE_HOME"
        return Finding("Cache", "problem", f"'{folder}' cannot be written: {error.strerror}", mend)
    return Finding("Cache", "ok", str(folder))


def _install_extra(name: str) -> str:
    return f"In a clone of tc-onnx, run: pip install '.[{name}]'"
