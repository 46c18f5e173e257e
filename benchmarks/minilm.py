"""What MiniLM costs to optimise with no search, and to hold in memory. `benchmarks.zoo` has the other figures."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.zoo.building import optimize
from models.zoo import CASES
from tc_onnx.bundle.manifest import MODEL, Manifest

_RESIDENT_AFTER_RUNS = """
import re, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
for library in sys.argv[3:]:
    options.register_custom_ops_library(library)
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
length = int(sys.argv[2])
feed = {each.name: numpy.ones((1, length), numpy.int64) for each in session.get_inputs()}
# Every row of the embedding table, so that all mapped weights are resident.
for first in range(0, 30522, length):
    session.run(None, feed | {"input_ids": (first + numpy.arange(length)[None]) % 30522})
print(re.search(r"VmRSS:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def loaded_megabytes(model: Path, length: int, *libraries: Path) -> float:
    command = [sys.executable, "-c", _RESIDENT_AFTER_RUNS, str(model), str(length), *map(str, libraries)]
    return int(subprocess.check_output(command)) / 1024


def main() -> None:
    for case in (CASES["minilm-128"], CASES["minilm-16"]):
        with tempfile.TemporaryDirectory() as folder:
            bundle, length = Path(folder, "minilm.tc"), case.shapes["input_ids"][1]
            cost = optimize(case, bundle, budget=0)
            print(f"{case.title}, --budget 0: optimised in {cost.seconds:.0f} s and {cost.megabytes:.0f} MB")
            if library := Manifest.read(bundle).library:
                ours = loaded_megabytes(bundle / MODEL, length, bundle / library)
                print(f"{case.title}, loaded: {ours:.0f} MB against {loaded_megabytes(case.path(), length):.0f} MB")


if __name__ == "__main__":
    main()
