"""Where layers keep what they have parsed and built, for this process and the next."""

import atexit
import hashlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from tc_onnx.files import write_whole

LAYERS = "layers"  # in the cache

_PROCESSOR = ("model name", "cpu family", "model", "flags", "CPU implementer", "CPU part", "Features")


def remembered(key: object, make: Callable[[], Any], is_usable: Callable[[Any], bool] = bool) -> Any:
    """What `make` gives, or gave for that key. Both are JSON's kinds of data."""
    path = folder() / f"{_digest(key)}.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        if is_usable(found := json.loads(path.read_text())):
            return found
    text = json.dumps(make())
    with suppress(OSError):  # which costs the next process some time, and nothing else
        write_whole(path, text)
    return json.loads(text)


def folder() -> Path:
    """It is good for this copy of the package on this kind of processor. It may be deleted at any time."""
    path = _location()
    path.mkdir(parents=True, exist_ok=True, mode=0o700)
    return path


def installation() -> str:
    """The name of that folder."""
    return _digest([*_files(Path(__file__).parents[1]), *_processor(), os.environ.get("CC")])


@cache
def _location() -> Path:
    path = user_cache_path("tc-onnx") / LAYERS / installation()
    with suppress(OSError):
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
        if os.access(path, os.W_OK):
            return path
    warnings.warn(f"compiled layers cannot be kept in {path.parent}", stacklevel=1)
    temporary, owner = tempfile.mkdtemp(prefix="tc-onnx-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(temporary, ignore_errors=True) if os.getpid() == owner else None)
    return Path(temporary)


def _files(package: Path | os.DirEntry[str]) -> Iterator[tuple[str, int, int]]:
    for entry in sorted(os.scandir(package), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name != "__pycache__":
            yield from _files(entry)


def _processor() -> list[str]:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return [line for line in takewhile(str.strip, lines) if line.partition(":")[0].strip() in _PROCESSOR]
    return [os.uname().nodename]


def _digest(key: object) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
