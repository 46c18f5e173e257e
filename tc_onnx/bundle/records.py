"""The tuning records that a bundle carries, and those in any place that a user names."""

from collections.abc import Iterable
from pathlib import Path

from tc_onnx.bundle import manifest
from tc_onnx.errors import InputError
from tc_onnx.tune.record_files import collection, read_entries
from tc_onnx.tune.records import Entry

FILE_NAME = "records.json"


def write_records(entries: Iterable[Entry], bundle: Path) -> None:
    (bundle / FILE_NAME).write_text(collection(entries))


def records_in(source: Path, *, strict: bool = False) -> list[Entry]:
    """Of a bundle or an exported file. Nothing else in a bundle is read, so it need not be trusted.

    With `strict`, a file that cannot be read at all is an error.
    """
    if source.is_file():
        return read_entries(source, strict=strict)
    if not source.exists():
        raise InputError(f"cannot read tuning records from '{source}': there is no such bundle or file")
    if not any((source / name).exists() for name in (manifest.FILE_NAME, FILE_NAME)):
        raise InputError(f"cannot read tuning records from '{source}': it is not a bundle or an exported file")
    manifest.refuse_newer(source)
    entries: dict[str, Entry] = {}
    for path in (*source.glob(FILE_NAME), *sorted(source.glob("kernels/*.json"))):
        entries = {entry.key.digest: entry for entry in read_entries(path)} | entries
    return list(entries.values())
