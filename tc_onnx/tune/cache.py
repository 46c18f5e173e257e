"""The folder that keeps records between runs.

Each record is a file that is replaced in one step, so any number of runs share it with no lock. A cache that cannot be
read or written costs time, and nothing else.
"""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tc_onnx.files import write_whole
from tc_onnx.tune.record_files import read_data, warn_of
from tc_onnx.tune.records import DAMAGE, Entry, Record, as_json, entry_of

DIGEST = re.compile("[0-9a-f]{32}")


def read_cached(path: Path) -> Entry:
    entry = entry_of(read_data(path))
    if entry.key.digest != path.stem and not entry.key.is_stale:  # an earlier generator's keys held more
        raise ValueError("its key is not the one that its name stands for")
    return entry


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder / "records"
        self._warned_of: set[Path] = set()

    def get(self, digest: str) -> Entry | None:
        entry = self._read(self._path(digest)) if DIGEST.fullmatch(digest) else None
        return entry if entry and entry.key.digest == digest else None

    def entries(self) -> Iterator[Entry]:
        return filter(None, map(self._read, self.paths()))

    def paths(self) -> list[Path]:
        """Of its own files, whole or not. Anything else in the folder is the user's."""
        return sorted(path for path in self.folder.glob("*.json") if DIGEST.fullmatch(path.stem))

    def put(self, entry: Entry, over: Entry | None = None) -> bool:
        """Tells whether it went in. The fruit of a longer search stays, unless that is `over`."""
        present = self.get(entry.key.digest)
        is_lesser = isinstance(entry, Record) and isinstance(present, Record) and entry.effort < present.effort
        if is_lesser and present != over:
            return False
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self._path(entry.key.digest), as_json(entry.to_data()))
        return True

    def offer(self, entry: Entry, over: Entry | None) -> None:
        """Puts it in if the folder can be written."""
        try:
            self.put(entry, over)
        except OSError as error:
            if self._is_news(self.folder):
                warnings.warn(f"tuning records cannot be kept in {self.folder}: {error.strerror}", stacklevel=1)

    def touch(self, digest: str) -> None:
        """A record's age counts from its last use."""
        with suppress(OSError):
            os.utime(self._path(digest))

    def _read(self, path: Path) -> Entry | None:
        try:
            return read_cached(path)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, *DAMAGE) as error:
            if self._is_news(path):
                warn_of(error, f"'{path}'")
        return None

    def _is_news(self, path: Path) -> bool:
        is_news = path not in self._warned_of
        self._warned_of.add(path)
        return is_news

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest}.json"
