"""How this machine differs from the one that a bundle was tuned for. Finding out takes no compiler."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tc_onnx.bundle.manifest import Manifest
from tc_onnx.errors import RunError
from tc_onnx.graph.sessions import runtime_version
from tc_onnx.kernels.cpu.target import available_cores, this_cpu
from tc_onnx.kernels.cuda import survey


@dataclass(frozen=True)
class Difference:
    what: str
    tuned_for: str
    here: str

    def __str__(self) -> str:
        return f"{self.what}: tuned for {self.tuned_for}; here {self.here}"


def differences(manifest: Manifest, threads: int) -> list[Difference]:
    """`threads` are those that the bundle is to run on. What a manifest does not say counts as equal."""
    pairs = [*(_gpu(manifest) if manifest.is_for_cuda else _cpu(manifest, threads))]
    pairs.append(("ONNX Runtime", manifest.onnxruntime, runtime_version()))
    return [Difference(what, str(theirs), str(ours)) for what, theirs, ours in pairs if theirs not in (None, ours)]


def _cpu(manifest: Manifest, threads: int) -> Iterator[tuple[str, object, object]]:
    cpu = this_cpu()
    yield "processor", manifest.target.get("processor"), cpu.processor
    yield "instructions", manifest.target.get("instructions"), cpu.instructions.name
    yield "threads", manifest.threads, threads
    if (cores := available_cores()) < manifest.threads:  # cores to spare do no harm
        yield "cores", manifest.threads, cores


def _gpu(manifest: Manifest) -> Iterator[tuple[str, object, object]]:
    devices = []
    with suppress(RunError):  # the bundle's library says what is wrong with a driver
        devices = survey.devices()
    here = f"{devices[0].name} ({devices[0].architecture})" if devices else "none"
    yield "GPU", f"{manifest.target.get('gpu')} ({manifest.target.get('architecture')})", here
