"""The time of a whole `tc-onnx lift` command, for each kernel in each language."""

import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path
from statistics import median

from benchmarks.lifting.kernels import FOLDER, Kernel, python_kernels
from benchmarks.lifting.polybench import LARGE

_COMMAND = Path(sys.executable).with_name("tc-onnx")


def report(names: Collection[str] | None) -> None:
    languages = {
        "Python": python_kernels(),
        "C": [Kernel("polybench", name, FOLDER / "polybench.c") for name in LARGE],
        "MLIR": [Kernel("polybench", name, FOLDER / "polybench.mlir") for name in LARGE],
    }
    print("| Source | Kernels | Median | Slowest |\n" + "| --- " * 4 + "|")
    for language, kernels in languages.items():
        if times := {kernel: _seconds(kernel) for kernel in kernels if not names or kernel.name in names}:
            slowest = max(times, key=times.__getitem__)
            figures = f"{median(times.values()):.2f} s | {times[slowest]:.2f} s (`{slowest.name}`)"
            print(f"| {language} | {len(times)} | {figures} |", flush=True)
    print()


def _seconds(kernel: Kernel) -> float:
    command = [str(_COMMAND), "lift", str(kernel.path), "--function", kernel.name, "--target", "tc"]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{kernel.name} of {kernel.path.name} was not lifted: {done.stderr.strip()}")
    return time.perf_counter() - started
