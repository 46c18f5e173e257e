"""Whether a bundle's files are still as they were written. It finds accidents: a forger can rewrite the manifest."""

import hashlib
from dataclasses import replace
from pathlib import Path

from tc_onnx.bundle.manifest import FILE_NAME, MODEL, Manifest


def listing(folder: Path) -> list[str]:
    """Everything in a folder, by relative path."""
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*")]


def checksums(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and path != folder / FILE_NAME)
    return {path.relative_to(folder).as_posix(): _checksum(path) for path in files}


def with_file(folder: Path, manifest: Manifest, name: str, content: bytes) -> Manifest:
    """Adds a file to a finished bundle, and to its manifest."""
    (folder / name).write_bytes(content)
    sha256 = manifest.sha256 | {name: _checksum(folder / name)}
    extended = replace(manifest, files=sorted([*manifest.files, name]), sha256=sha256)
    extended.write(folder)
    return extended


def damage(folder: Path, manifest: Manifest) -> dict[str, str]:
    """What is wrong with each file that is not as written. Sources and records may be left out of a copy."""
    needed = {MODEL, manifest.original, *filter(None, [manifest.library])}
    needed.update(name for name in manifest.sha256 if name.startswith(MODEL))
    present = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    states = dict.fromkeys(sorted(needed - present), "is missing")
    for name in sorted(present & manifest.sha256.keys()):
        if _checksum(folder / name) != manifest.sha256[name]:
            states[name] = "has changed since it was written"
    return states


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
