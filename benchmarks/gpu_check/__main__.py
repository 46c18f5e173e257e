"""The command line."""

import argparse
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.gpu_cases import FULL
from benchmarks.gpu_check.jobs import PRECISIONS, plan
from benchmarks.gpu_check.report import Report
from benchmarks.gpu_check.table import table
from benchmarks.gpu_check.testing import run_tests
from benchmarks.gpu_check.timing import copy_bandwidth
from benchmarks.gpu_check.waves import run_waves
from tc_onnx import Error
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.kernels.cuda.driver import open_driver

_TESTS_SHARE = 0.25  # of the time, at most
_COPIED_BYTES, _FEW_BYTES = 1 << 30, 1 << 12


def main() -> int:
    options = _options()
    deadline, driver = time.monotonic() + options.deadline, open_driver()
    report = Report(options.output, driver.gpu)
    report.add(copy_bandwidth=copy_bandwidth(driver, _FEW_BYTES if options.small else _COPIED_BYTES))
    jobs = plan(options.cases, options.precisions, small=options.small)
    for job in jobs:
        report.set_case(job, {"status": "skipped"})
    with TemporaryDirectory(prefix="gpu-check-") as scratch:
        if options.tests:
            report.add(tests=run_tests(options.tests, Path(scratch), _TESTS_SHARE * options.deadline))
        width = min(len(options.cases), available_cores())
        for job, result in run_waves(jobs, width, Path(scratch), deadline, options.budget, options.rounds):
            report.set_case(job, result)
            print(f"{job.name}, {job.precision}: {result['status']}", flush=True)
    print(f"\n{table(report.contents)}\nThe details are in {options.output}.")
    return int(report.has_failures)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gpu_check", description=sys.modules[__package__].__doc__
    )
    add = parser.add_argument
    add("--output", type=Path, default=Path("gpu-check.json"), help="the JSON file (%(default)s)")
    add("--cases", nargs="+", default=[""], metavar="TEXT", help="only cases with such a text in their name")
    add("--precisions", nargs="+", default=PRECISIONS, choices=PRECISIONS, help="tf32 is only for cases with products")
    add("--tests", nargs="*", default=["tests/gpu"], metavar="PATH", help="with no path, no test is run")
    add(
        "--deadline", type=float, default=540, metavar="SECONDS", help="what would start later is skipped (%(default)s)"
    )
    add(
        "--budget", type=float, metavar="SECONDS", help="for tuning a case; by default a share of the time that is left"
    )
    add("--rounds", type=int, default=21, help="of timing each side (%(default)s)")
    add("--small", action="store_true", help="sizes that an interpreter can run")
    options = parser.parse_args()
    texts = [text.lower() for text in options.cases]
    for text in texts:
        if not any(text in name.lower() for name in FULL):
            parser.error(f"no case has '{text}' in its name; there are: {'; '.join(FULL)}")
    if options.rounds < 1:
        parser.error("there must be at least one round")
    options.cases = [name for name in FULL if any(text in name.lower() for text in texts)]
    return options


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Error as error:
        sys.exit(f"gpu-check needs a working GPU: {error}")
