"""Models that are published only for PyTorch, exported on first use and kept in the user's cache."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

# Raise the number when a recipe or a pinned exporter changes, so that old files are not taken for new ones.
_FOLDER = user_cache_path("tc-onnx-models") / "1"


def can_export() -> bool:
    return all(map(find_spec, ("torch", "transformers", "onnxscript")))


def exported(recipe: str) -> Path:
    """A child process does the work, so that PyTorch's threads and memory stay out of a process that is timed."""
    path = _FOLDER / f"{recipe}.onnx"
    if not path.exists():
        if not can_export():
            raise ModuleNotFoundError(f"exporting {recipe} needs the 'bench' extra; run 'make setup-bench'")
        _FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_FOLDER) as folder:
            draft = Path(folder, path.name)
            command = [sys.executable, "-m", "models.export", recipe, str(draft)]
            subprocess.run(command, cwd=Path(__file__).parents[1], stdout=sys.__stderr__, check=True)
            draft.replace(path)
    return path
