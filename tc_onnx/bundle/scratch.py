"""Temporary folders that do not outlast a kill: the next run clears away those whose process is gone."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".tc-onnx-"
_LOCK = "lock"  # held for as long as the folder's process lives
_SET_ASIDE = "set-aside"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    for lock in parent.glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError), lock.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _clear(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with (unlocked := folder / f"{_LOCK}.new").open("wb") as file:
            with suppress(OSError):  # on a file system without locks, no other run touches the folder
                fcntl.flock(file, fcntl.LOCK_EX)
                unlocked.rename(folder / _LOCK)
            yield folder
    finally:
        with suppress(OSError):  # the next run tries again
            _clear(folder)


def set_aside(neighbour: Path, folder: Path) -> None:
    """Moves something from beside a scratch folder into it. It comes back unless something has taken its place."""
    (folder / _SET_ASIDE).mkdir(exist_ok=True)
    neighbour.rename(folder / _SET_ASIDE / neighbour.name)


def _clear(folder: Path) -> None:
    for path in folder.glob(f"{_SET_ASIDE}/*"):
        if not (folder.parent / path.name).exists():
            path.rename(folder.parent / path.name)
    for path in folder.iterdir():  # the lock goes last, so that a kill meanwhile leaves it to be found
        if path.is_dir():
            shutil.rmtree(path)
    shutil.rmtree(folder)
