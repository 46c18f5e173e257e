"""Ready layers, by name. `database[name]["lang"]` is the source of the def of that name."""

import re
from importlib.resources import files

_BACKWARD = "_grad"


def _read() -> dict[str, dict[str, str]]:
    """Each paragraph of the file that has a def is one entry, and goes unparsed."""
    entries: dict[str, dict[str, str]] = {}
    for paragraph in files(__package__).joinpath("database.tc").read_text(encoding="utf-8").split("\n\n"):
        if heading := re.search(r"^def (\w+)", paragraph, re.MULTILINE):
            name, key = heading[1].removesuffix(_BACKWARD), "grad" if heading[1].endswith(_BACKWARD) else "lang"
            entries.setdefault(name, {})[key] = paragraph.strip() + "\n"
    return entries


database = _read()
