import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def ort_cpp():
    """conda-forge's `onnxruntime-cpp`, with a compiler for it."""
    prefix = Path(__file__).parents[2] / ".ort-cpp"
    if not (prefix / ".installed").exists():
        pytest.skip("ONNX Runtime's header is not here; 'make test-deployment' fetches it with micromamba")
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    return prefix
