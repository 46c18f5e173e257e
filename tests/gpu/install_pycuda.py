"""Builds PyCUDA from source into this Python's environment, on a machine that has a CUDA toolkit but no driver."""

import importlib.util
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PIP = (sys.executable, "-m", "pip")


def install(toolkit: Path, folder: Path) -> None:
    subprocess.run([*PIP, "download", "--quiet", "--no-deps", "--dest", folder, "pycuda>=2025.1"], check=True)
    with tarfile.open(next(folder.glob("pycuda-*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    source = next(folder.glob("pycuda-*/"))
    # The linker only has to record the driver's name, so an empty library will do.
    stub = ["cc", "-shared", "-Wl,-soname,libcuda.so.1", "-x", "c", os.devnull, "-o", folder / "libcuda.so"]
    subprocess.run(stub, check=True)
    settings = {
        "CUDA_ROOT": str(toolkit),
        "CUDA_ENABLE_CURAND": False,
        "CXXFLAGS": ["-O1", "-g0", "-w"],  # for a shorter and quieter build
        "LDFLAGS": [f"-L{folder}", "-Wl,--no-as-needed", "-lcuda"],
    }
    (source / "siteconf.py").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
    subprocess.run([*PIP, "install", "--quiet", source], check=True)


if __name__ == "__main__" and not importlib.util.find_spec("pycuda"):
    with tempfile.TemporaryDirectory() as scratch:
        install(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), Path(scratch))
