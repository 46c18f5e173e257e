"""Opening a bundle, with its library only where ONNX Runtime can use it."""

import warnings
from pathlib import Path

from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.bundle.obstacle import obstacle
from tc_onnx.errors import InputError
from tc_onnx.graph.sessions import (
    CPU,
    NO_CUDA_PROVIDER,
    Provider,
    Session,
    cuda_provider,
    explained,
    has_cuda_provider,
    open_session,
    session_options,
)


def open_bundle(folder: Path, threads: int | None) -> Session:
    manifest = Manifest.read(folder)
    library = folder / manifest.library if manifest.library else None
    with explained(InputError, f"the bundle '{folder}' cannot be loaded"):
        if why := why_not_its_kernels(folder, manifest):
            warnings.warn(f"the bundle '{folder}' runs its original nodes, since {why}", stacklevel=3)
        options = session_options(threads=threads, library=None if why else library)
        return open_session(folder / MODEL, options, provider_of(manifest), as_deployed=True)


def why_not_its_kernels(folder: Path, manifest: Manifest) -> str | None:
    """What keeps a bundle's kernels from running here."""
    why = obstacle(folder / manifest.library) if manifest.library else None
    if not why and manifest.library and manifest.is_for_cuda and not has_cuda_provider():
        return NO_CUDA_PROVIDER  # the library would register its ops, which hides their original nodes from the CPU
    return why


def provider_of(manifest: Manifest) -> Provider:
    return cuda_provider(tf32=manifest.allows_tf32) if manifest.is_for_cuda and has_cuda_provider() else CPU
