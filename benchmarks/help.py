"""How long the command line takes to answer `--help`, from the start of its process."""

import subprocess
import sys
import time
from statistics import median

from tc_onnx.cli import app

_ROUNDS = 15


def main() -> None:
    names = [each.callback.__name__ for each in app.registered_commands if each.callback]
    cases = {"python alone": ["-c", ""], "--help": ["-m", "tc_onnx", "--help"]}
    cases |= {f"{name} --help": ["-m", "tc_onnx", name, "--help"] for name in names}
    rounds = [{label: _seconds(arguments) for label, arguments in cases.items()} for _ in range(_ROUNDS)]
    for label in cases:
        times = [each[label] for each in rounds]
        print(f"{label:16} {median(times):.3f} s, at most {max(times):.3f} s")


def _seconds(arguments: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
