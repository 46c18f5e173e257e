"""Writing a file that other processes may be reading."""

import os
from pathlib import Path

DRAFTS = ".*.tmp"  # matches what a kill can leave behind


def write_whole(path: Path, text: str) -> None:
    """A reader sees the old file or the new one."""
    draft = path.with_name(DRAFTS.replace("*", os.urandom(8).hex()))
    try:
        draft.write_text(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
