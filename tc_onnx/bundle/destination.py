"""Puts a bundle in its place in one step, and never over anything but an earlier bundle."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tc_onnx.bundle.integrity import listing
from tc_onnx.bundle.manifest import Manifest, refuse_newer
from tc_onnx.bundle.scratch import scratch_folder, set_aside
from tc_onnx.errors import InputError

_CURRENT_DIRECTORY, _RENAME_EXCHANGE = -100, 2  # Linux's constants for renameat2


def require_replaceable(destination: Path, model: Path) -> None:
    nearest = next(path for path in (destination, *destination.absolute().parents) if os.path.lexists(path))
    refusal = f"'{nearest}' is in the way"
    if not nearest.is_dir():
        raise InputError(f"{refusal}: it is not a folder; choose another with -o")
    if nearest != destination:
        return
    for path, role in ((Path.cwd(), "the current folder"), (model, "the model")):
        if Path(os.path.realpath(path)).is_relative_to(destination.resolve()):
            raise InputError(f"{refusal}: the bundle would replace {role}; choose another with -o")
    if present := listing(destination):
        refuse_newer(destination)
        try:
            foreign = set(present) - set(Manifest.read(destination).files)
        except InputError:
            raise InputError(f"{refusal}: it holds something other than a bundle; choose another with -o") from None
        if foreign:
            raise InputError(f"{refusal}: '{min(foreign)}' in it is not part of the bundle, and would be lost")


@contextmanager
def staging(destination: Path) -> Iterator[Path]:
    """A folder for drafts, on the destination's file system."""
    parent = destination.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    with scratch_folder(parent) as folder:
        yield folder


def publish(draft: Path, destination: Path, model: Path) -> None:
    """Afterwards any earlier bundle lies in the staging folder, and goes with it."""
    for path in (*draft.rglob("*"), draft):
        _flush(path)
    require_replaceable(destination, model)
    destination = destination.resolve()
    if not destination.exists():
        draft.rename(destination)
    elif not _exchange(draft, destination):
        set_aside(destination, draft.parent)
        draft.rename(destination)


def _exchange(a: Path, b: Path) -> bool:
    """Swaps two folders atomically, if the system and the file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return (
        rename is not None and rename(_CURRENT_DIRECTORY, bytes(a), _CURRENT_DIRECTORY, bytes(b), _RENAME_EXCHANGE) == 0
    )


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
