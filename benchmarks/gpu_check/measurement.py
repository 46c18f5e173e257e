"""One job's process: makes each side ready, checks it, and times them all once the GPU is quiet."""

import json
import os
import pickle
import sys
import time
import traceback
import warnings
from typing import Any

import onnx

from benchmarks.gpu_check.ours import build_bundle, open_bundle
from benchmarks.gpu_check.rivals import rivals
from benchmarks.gpu_check.timing import Side, Timer
from benchmarks.gpu_check.turns import Turns, time_limit
from benchmarks.gpu_check.waves import Order, Result
from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.errors import RunError
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.kernels.cuda.driver import open_driver
from tc_onnx.kernels.cuda.target import Gpu, Target
from tc_onnx.lang.dtypes import HALF

_TIMING_SECONDS = 15  # after which a side counts as hung


class Measurement:
    def __init__(self, order: Order, turns: Turns) -> None:
        self.order, self.turns = order, turns
        self.result: Result = {"budget": order.budget, "sides": {}}
        self._sides: dict[str, Side] = {}

    def run(self) -> None:
        with time_limit(self.order.ready_by - time.monotonic()):
            timer = Timer(open_driver())
            self._prepare(timer.driver.gpu)
        self.turns.wait_for_quiet()
        self.note(stage="timing")
        with time_limit(_TIMING_SECONDS):
            queues = {name: side.queue for name, side in self._sides.items()}
            for name, times in timer.race(queues, self.order.rounds).items():
                self.result["sides"][name] |= times
        self.note(status="passed")

    def note(self, **findings: Any) -> None:
        """Saves all so far, since the next step may end the process."""
        self.result |= findings
        (draft := self.order.result.with_suffix(".draft")).write_text(json.dumps(self.result))
        draft.replace(self.order.result)

    def _prepare(self, gpu: Gpu) -> None:
        job, model, bundle = self.order.job, self.order.folder / "model.onnx", self.order.folder / "bundle"
        self.note(stage="running the reference")
        onnx.save(job.case.model(job.dtype), model)
        feed = job.case.feed(job.dtype)
        [expected] = open_session(model, session_options(threads=1, optimised=False)).run(None, feed)
        bits = HALF.significant_bits if job.dtype == "float16" else Target(gpu, job.tf32).product_bits
        self.note(tolerance=tolerance(bits))
        if job.case.is_memory_bound:
            self.note(streamed_bytes=sum(array.nbytes for array in (*feed.values(), expected)))

        def enter(name: str, side: Side) -> None:
            self.result["sides"][name] = {"error": relative_error(side.output, expected)}
            self._sides[name] = side

        for name, make_ready in rivals(job, model, feed, self.turns):
            self.note(stage=f"preparing {name}")
            try:
                enter(name, make_ready())
            except Exception as error:  # it costs only this rival
                self.result["sides"][name] = {"reason": _reason(error)}

        self.note(stage="building the bundle")
        with warnings.catch_warnings(record=True) as caught:  # which tell of candidates that were wrong or crashed
            warnings.simplefilter("always", UserWarning)
            kernels = build_bundle(model, feed, bundle, self.turns, tf32=job.tf32, budget=self.order.budget)
        self.note(stage="running the bundle", kernels=kernels, warnings=[str(warning.message) for warning in caught])
        enter("ours", open_bundle(bundle, feed))
        if (difference := self.result["sides"]["ours"]["error"]) > tolerance(bits):
            raise RunError(f"the output differs from the reference by {difference:.1e} of the largest value")


def _reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if isinstance(error, Exception) else str(error)


def main() -> None:
    order: Order = pickle.load(sys.stdin.buffer)
    measurement = Measurement(order, Turns(order.folder.parent))
    try:
        measurement.run()
    except (Exception, SystemExit) as error:
        measurement.note(status="failed", reason=_reason(error), log=traceback.format_exc().splitlines())
    os._exit(0)  # the others wait for this process to end, and unloading PyTorch tidily takes a second


if __name__ == "__main__":
    main()
