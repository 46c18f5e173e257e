"""Optimises each model of the zoo, and times its bundle against ONNX Runtime and OpenVINO. Run nothing meanwhile."""

import argparse
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import onnxruntime

from benchmarks.zoo import chart, tables
from benchmarks.zoo.building import built, search_gain
from benchmarks.zoo.peaks import Peaks, measure_peaks
from benchmarks.zoo.racing import heat
from benchmarks.zoo.results import OPENVINO, ORT, Results, Row, merged
from benchmarks.zoo.work import work_of
from models.zoo import CASES, Case
from tc_onnx.errors import Error
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.options import DEFAULT_BUDGET


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.zoo", description=__doc__)
    add = parser.add_argument
    add("keys", nargs="*", metavar="KEY", help=f"default: all of {', '.join(CASES)}")
    add("--budget", type=float, default=DEFAULT_BUDGET, metavar="SECONDS", help="for each model's search")
    add("--rounds", type=int, default=31, help="default: %(default)s")
    add("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    add("--keep", type=Path, metavar="FOLDER", help="build there, and reuse each KEY.tc that is there already")
    add("--merge", type=Path, nargs="+", metavar="JSON", help="measure nothing, and report on these runs together")
    add("--json", type=Path, metavar="FILE", help="write every measurement")
    add("--markdown", type=Path, metavar="FILE", help="write the tables")
    add("--svg", type=Path, metavar="FILE", help="write the chart")
    arguments = parser.parse_args()
    if unknown := [key for key in arguments.keys if key not in CASES]:
        parser.error(f"there is no model {unknown[0]}; choose from {', '.join(CASES)}")
    if arguments.rounds < 2 or min(arguments.threads) < 1:
        parser.error("it takes at least 2 rounds and 1 thread")
    if arguments.merge and arguments.keys:
        parser.error("--merge takes no keys")
    if not arguments.merge and not find_spec("openvino"):
        parser.error("OpenVINO is not installed; run 'make setup-bench'")
    return arguments


def measure_all(arguments: argparse.Namespace) -> Results:
    toolchain = Toolchain.find()
    peaks = [measure_peaks(toolchain, threads) for threads in arguments.threads]
    setting = {
        "Processor": toolchain.host.processor,
        ORT: onnxruntime.__version__,
        OPENVINO: version("openvino"),
        "C compiler": toolchain.version,
    }
    results = Results(setting, list(map(str, peaks)), [])
    for key in dict.fromkeys(arguments.keys or CASES):
        try:
            results.rows.append(measure(CASES[key], peaks, arguments))
        except Error as error:
            print(f"{key} failed: {error}", file=sys.stderr)
        if arguments.json:  # now, so that a long run that is interrupted keeps its rows
            results.write(arguments.json)
    return results


def measure(case: Case, peaks: list[Peaks], arguments: argparse.Namespace) -> Row:
    model, feed = case.path(), case.feed()
    with tempfile.TemporaryDirectory() as scratch:
        bundle, cost = built(case, arguments.keep or Path(scratch), arguments.budget)
        work = work_of(model, feed)
        heats = [heat(model, bundle, feed, each.threads, arguments.rounds, each.floor(work)) for each in peaks]
        row = Row(case.key, case.title, case.target, cost, search_gain(bundle), heats)
    print(tables.details([row]), end="\n\n", file=sys.stderr, flush=True)
    return row


def main() -> None:
    arguments = parse()
    if arguments.merge:
        try:
            results = merged([Results.read(path) for path in arguments.merge], list(CASES))
        except (OSError, ValueError, KeyError, TypeError) as error:
            sys.exit(f"the runs cannot be merged: {error}")
    else:
        results = measure_all(arguments)
    if not results.rows:
        sys.exit("nothing was measured")
    print(tables.markdown(results), end="")
    if arguments.json:
        results.write(arguments.json)
    for path, render in ((arguments.markdown, tables.markdown), (arguments.svg, chart.svg)):
        if path:
            path.write_text(render(results), encoding="utf-8")
    expected = [row.key for row in results.rows] if arguments.merge else arguments.keys or CASES
    if failed := set(expected) - {row.key for row in results.rows if row.is_right}:
        sys.exit(f"failed, or gave wrong outputs: {', '.join(sorted(failed))}")


if __name__ == "__main__":
    main()
