"""Files of records: one record alone, or a list of them. What cannot be read is skipped with a warning."""

import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.tune.records import DAMAGE, FORMAT, Entry, NewerFormat, as_json, entry_of, printable, require_format

_MOST_BYTES = 256 << 20
_LONGEST_CAUSE = 200


def collection(entries: Iterable[Entry]) -> str:
    """The text of a file with these records, whatever their order."""
    ordered = sorted(entries, key=lambda entry: (entry.key.kind, entry.key.digest))
    return as_json({"format": FORMAT, "records": [entry.to_data() for entry in ordered]})


def read_entries(path: Path, *, strict: bool = False) -> list[Entry]:
    try:
        require_format(data := read_data(path))
        listed = data.get("records", [data])
        if not isinstance(listed, list):
            raise TypeError("its records are not a list")
    except (OSError, *DAMAGE) as error:
        if strict:
            raise InputError(f"cannot read tuning records from '{path}': {_cause(error)}") from None
        warn_of(error, f"in '{path}'")
        return []
    entries = []
    for number, each in enumerate(listed, 1):
        try:
            entries.append(entry_of(each))
        except DAMAGE as error:
            warn_of(error, f"{number} in '{path}'")
    return entries


def read_data(path: Path) -> Any:
    if path.stat().st_size > _MOST_BYTES or not path.is_file():  # a pipe or a device might never end
        raise ValueError("it is too large, or not a plain file")
    return json.loads(path.read_bytes())


def warn_of(error: Exception, place: str) -> None:
    state = "newer" if isinstance(error, NewerFormat) else "damaged"
    warnings.warn(f"skipped the {state} tuning record {place}: {_cause(error)}", stacklevel=1)


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError):
        return "it is not JSON, or it is cut short"
    cause = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or str(error)
    return printable(cause[:_LONGEST_CAUSE])
