"""The 99 kernels that Tensorize (CGO 2025) is measured on, in versions of our own. Each suite is a file."""

import ast
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).parent


class Kernel(NamedTuple):
    suite: str
    name: str
    path: Path


def python_kernels() -> list[Kernel]:
    """All functions whose names have no leading underscore, which marks a helper."""
    return [
        Kernel(path.stem, node.name, path)
        for path in sorted(FOLDER.glob("[a-z]*.py"))
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    ]
