"""Files of tuned options, which users name and keep."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from tc_onnx.errors import InputError, system_failures
from tc_onnx.files import write_whole
from tc_onnx.layers.options import Options, options_of
from tc_onnx.layers.signature import Specialisation
from tc_onnx.tune.likeness import distance

FORMAT = 1


def store(path: Path, call: Specialisation, options: Options) -> None:
    """Adds to the file, in place of what it has for the same layer and shapes."""
    entry = {**_identity(call), "shapes": _shapes(call), "schedules": json.loads(options.serialize() or "{}")}
    others = [old for old in entries(path) if any(old[key] != entry[key] for key in ("source", "name", "shapes"))]
    with system_failures():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, json.dumps({"format": FORMAT, "entries": [*others, entry]}, indent=1) + "\n")


def fetch(path: Path, call: Specialisation) -> Options | None:
    """The layer's options for the shapes that are nearest by ratio."""
    sizes = [size for shape in _shapes(call) for size in shape]

    def remoteness(entry: dict[str, Any]) -> float:
        return distance((size for shape in entry["shapes"] for size in shape), sizes)

    own = [entry for entry in entries(path) if _identity(call).items() <= entry.items()]
    return options_of(min(own, key=remoteness)["schedules"]) if own else None


def decode(path: str | PathLike[str]) -> None:
    """Appends the entries of an `.options` file as text to a file beside it, whose name ends in `.decoded`."""
    if not Path(path).is_file():
        raise InputError(f"there is no file '{path}'")
    lines = [
        f"{entry['name']} {entry['shapes']}, kernel {kernel}: {schedule}\n"
        for entry in entries(Path(path))
        for kernel, schedule in entry["schedules"].items()
    ]
    with system_failures(), Path(f"{path}.decoded").open("a") as file:
        file.writelines(lines)


def entries(path: Path) -> list[dict[str, Any]]:
    """A file that is missing or empty has none."""
    with system_failures():
        data = path.read_bytes() if path.exists() else b""
    try:
        content: Any = json.loads(data) if data else {"format": FORMAT, "entries": []}
        if content["format"] != FORMAT:
            raise InputError(f"'{path}' has the format {content['format']}, and this version reads {FORMAT}")
        return [_checked(**entry) for entry in content["entries"]]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        advice = "the original library's files cannot be used, so tune again under another name"
        raise InputError(f"'{path}' is damaged, or holds no options of tc-onnx; {advice}") from None


def _checked(source: str, name: str, shapes: Any, schedules: Any) -> dict[str, Any]:
    options_of(schedules)
    return {"source": source, "name": name, "shapes": [[*map(int, shape)] for shape in shapes], "schedules": schedules}


def _identity(call: Specialisation) -> dict[str, str]:
    return {"source": hashlib.sha256("".join(call.source.split()).encode()).hexdigest()[:16], "name": call.name}


def _shapes(call: Specialisation) -> list[list[int]]:
    return [*(list(form.shape) for form in call.inputs), *[list(call.scalars)] * bool(call.scalars)]
