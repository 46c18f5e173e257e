"""`tc-onnx cache`. It is one command with an action, so that flags may come before or after that."""

import json
import math
import re
from collections import Counter
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.errors import InputError
from tc_onnx.options import cache_folder

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "": 86400}
_LONGEST_SUBJECT = 70


class Action(StrEnum):
    LIST = "list"
    EXPORT = "export"
    IMPORT = "import"
    PRUNE = "prune"


@command
def cache(
    out: Output,
    action: Annotated[Action, Argument(metavar="[list|export|import|prune]", help="What to do.")] = Action.LIST,
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="The file to export to, or files and bundles to import.")
    ] = None,
    cache_dir: flags.CacheDir = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="export: default stdout.")] = None,
    older_than: Annotated[
        str | None, Option(metavar="AGE", help="prune: also what is unused for so long: 30 (days), 30d, 12h.")
    ] = None,
    everything: Annotated[bool, Option("--all", help="prune: everything.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="prune: only say what would go.")] = False,
) -> None:
    """List, export, import or prune tuning records. Pruning removes what is damaged or stale."""
    folder, paths = cache_folder(cache_dir), [*(files or []), *filter(None, [output])]
    if action != Action.PRUNE and (older_than is not None or everything or dry_run):
        raise InputError("--older-than, --all and --dry-run go only with 'prune'")
    match action, paths:
        case Action.LIST, []:
            _list(out, folder)
        case Action.EXPORT, [] | [_]:
            _export(out, folder, *paths)
        case Action.IMPORT, [_, *_] if not output:
            _import(out, folder, paths)
        case Action.PRUNE, []:
            _prune(out, folder, _seconds(older_than), everything=everything, dry_run=dry_run)
        case _:
            wanted = {Action.EXPORT: "one file", Action.IMPORT: "one or more exported files or bundles, and no -o"}
            raise InputError(f"'cache {action}' takes {wanted.get(action, 'no file')}")


def _list(out: Output, folder: Path) -> None:
    from tc_onnx import housekeeping
    from tc_onnx.tune.cache import Cache

    rows = map(housekeeping.describe, Cache(folder).entries())
    records = sorted(rows, key=lambda row: (_setting(row), row["kind"], row["subject"]))
    layers = housekeeping.layer_bytes(folder)

    def show() -> None:
        for setting in dict.fromkeys(map(_setting, records)):
            print(setting)
            print("\n".join(_line(row, whole=out.verbose) for row in records if _setting(row) == setting), end="\n\n")
        print(f"{_records(len(records))} and {layers / 1e6:.1f} MB of compiled layers in {folder}")

    out.answer({"cache": folder, "records": records, "layer_bytes": layers}, show)


def _export(out: Output, folder: Path, file: Path | None = None) -> None:
    from tc_onnx.files import write_whole
    from tc_onnx.tune.cache import Cache
    from tc_onnx.tune.record_files import collection

    text = collection(entries := list(Cache(folder).entries()))
    if file is None or file == Path("-"):
        replace(out, quiet=False).answer(json.loads(text), lambda: print(text, end=""))  # it was asked for
        return
    if file.exists() and not file.is_file():
        raise InputError(f"'{file}' is in the way: it is not a plain file")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, text)
    out.answer({"file": file, "exported": len(entries)}, lambda: print(f"Exported {_records(len(entries))} to {file}"))


def _import(out: Output, folder: Path, sources: list[Path]) -> None:
    from tc_onnx import housekeeping

    taken, skipped = housekeeping.import_records(sources, folder)
    rest = f"; for {skipped} more it has a longer search's" * bool(skipped)
    document = {"cache": folder, "imported": taken, "skipped": skipped}
    out.answer(document, lambda: print(f"Imported {_records(taken)} into {folder}{rest}"))


def _prune(out: Output, folder: Path, most_seconds: float, *, everything: bool, dry_run: bool) -> None:
    from tc_onnx import housekeeping

    removals = list(housekeeping.removals(folder, most_seconds, everything=everything))
    for removal in [] if dry_run else removals:
        housekeeping.remove(removal.path)
    freed = sum(removal.bytes for removal in removals)

    def show() -> None:
        for removal in removals if out.verbose or dry_run else []:
            print(f"{removal.reason:8}{removal.path}")
        counts = Counter(removal.reason for removal in removals if removal.reason != "all")
        reasons = "".join(f", {count} {reason}" for reason, count in counts.items())
        print(
            f"{'Would remove' if dry_run else 'Removed'} {len(removals)} from {folder}: {freed / 1e6:.1f} MB{reasons}"
        )

    out.answer({"cache": folder, "removed": list(map(asdict, removals)), "bytes": freed, "dry_run": dry_run}, show)


def _seconds(age: str | None) -> float:
    if age is None:
        return math.inf
    if (match := re.fullmatch(r"([0-9]+(?:\.[0-9]*)?) ?([smhdw]?)", age.strip())) is None:
        raise InputError(f"'{age}' is not an age; write days as 30 or 30d, or use s, m, h or w")
    return float(match[1]) * _UNITS[match[2]]


def _setting(row: dict[str, Any]) -> str:
    threads = f"; {row['threads']} thread{'s' * (row['threads'] > 1)}" * bool(row["threads"])
    return f"{row['target']}{threads}; {row['compiler']}{' (stale)' * row['stale']}"


def _line(row: dict[str, Any], *, whole: bool) -> str:
    subject = row["subject"]
    if not whole and len(subject) > _LONGEST_SUBJECT:
        subject = subject[: _LONGEST_SUBJECT - 3] + "..."
    if "dropped_nodes" in row:
        facts = f"{row['dropped_nodes']} node{'s' * (row['dropped_nodes'] != 1)} dropped"
    else:
        time = "not timed" if row["seconds"] is None else f"{row['seconds'] * 1e6:.2f} us"
        facts = f"{time}, best of {row['candidates']}, budget {row['budget']:g} s{', interrupted' * row['interrupted']}"
    return f"  {row['id'][:8]}  {row['kind']:6}  {subject:{_LONGEST_SUBJECT}}  {facts}"


def _records(count: int) -> str:
    return f"{count} record{'s' * (count != 1)}"
