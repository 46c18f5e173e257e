"""How long a lift takes, and how fast the lifted PolyBench kernels run."""

import argparse
import os

_PARTS = ("times", "speed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lifting", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    parser.add_argument("--kernels", nargs="+", metavar="NAME", help="only the functions with these names")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--generations", type=int, default=4, help="of each kernel's search")
    arguments = parser.parse_args()
    # A layer takes every core that it may, and OpenBLAS reads its setting when NumPy is imported.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    os.environ["OPENBLAS_NUM_THREADS"] = str(arguments.threads)
    from benchmarks.lifting import speed, times

    if "times" in arguments.only:
        times.report(arguments.kernels)
    if "speed" in arguments.only:
        speed.report(arguments.kernels, arguments.rounds, arguments.generations)


if __name__ == "__main__":
    main()
