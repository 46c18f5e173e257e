"""Looking after the cache's folder, which holds tuning records and compiled layers."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tc_onnx.bundle.records import records_in
from tc_onnx.errors import InputError
from tc_onnx.files import DRAFTS
from tc_onnx.layers import disk
from tc_onnx.tune.cache import DIGEST, Cache, read_cached
from tc_onnx.tune.records import DAMAGE, Entry, NewerFormat, Record, printable

_ABANDONED_SECONDS = 3600  # after which a draft has no writer


@dataclass(frozen=True)
class Removal:
    path: Path
    reason: str
    bytes: int


def describe(entry: Entry) -> dict[str, Any]:
    key = entry.key
    facts = {"id": key.digest, "kind": key.kind, "subject": printable(key.heading), "target": printable(key.target)}
    tools = {"threads": key.threads, "compiler": printable(key.compiler), "stale": key.is_stale}
    if isinstance(entry, Record):
        search = {"candidates": entry.candidates, "budget": entry.budget, "interrupted": bool(entry.spent)}
        return facts | tools | entry.timing | search
    return facts | tools | {"dropped_nodes": len(entry.dropped)}


def layer_bytes(folder: Path) -> int:
    return sum(map(_size, _layer_folders(folder)))


def import_records(sources: Sequence[Path], folder: Path) -> tuple[int, int]:
    """The numbers of records that went in, and of those that gave way to a longer search's."""
    entries = [entry for source in sources for entry in records_in(source, strict=True)]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"the cache '{folder}' is not a folder")
    taken = sum(map(Cache(folder).put, entries))
    return taken, len(entries) - taken


def removals(folder: Path, most_seconds: float, *, everything: bool) -> Iterator[Removal]:
    """What is damaged or stale, and what is older than that. Only files with the cache's own names count."""
    cache = Cache(folder)
    for path in (*cache.paths(), *cache.folder.glob(DRAFTS), *_layer_folders(folder)):
        with suppress(FileNotFoundError):  # another run was quicker
            age = time.time() - path.lstat().st_mtime
            if reason := _fault(path, age) or ("old" if age > most_seconds else "all" if everything else None):
                yield Removal(path, reason, _size(path))


def remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _fault(path: Path, age: float) -> str | None:
    if path.parent.name == disk.LAYERS:
        return "stale" if path.name != disk.installation() else None
    if path.match(DRAFTS):
        return "damaged" if age > _ABANDONED_SECONDS else None
    try:
        return "stale" if read_cached(path).key.is_stale else None
    except (NewerFormat, PermissionError):
        return None
    except DAMAGE:
        return "damaged"


def _layer_folders(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / disk.LAYERS).glob("*") if DIGEST.fullmatch(path.name))


def _size(path: Path) -> int:
    total = 0
    for each in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            total += 0 if each.is_dir() else each.lstat().st_size
    return total
