"""Holds a bundle against the original model in unoptimised ONNX Runtime, and finds the kernel at fault."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.draft import Draft
from tc_onnx.bundle.manifest import MODEL
from tc_onnx.errors import InputError, InternalError, RunError
from tc_onnx.fuse.plan import KernelCall, Plan
from tc_onnx.graph.model import Array
from tc_onnx.graph.pinning import format_shape
from tc_onnx.graph.probes import observe_values
from tc_onnx.graph.sessions import Feed, Session, explained, open_session, session_options
from tc_onnx.kernels.cpu.runner import Runner
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension
from tc_onnx.lang.traverse import reads


class Reference:
    """The original model's outputs, for those of some feeds on which it runs."""

    def __init__(self, original: Session, feeds: Sequence[Feed]) -> None:
        self.feeds: list[Feed] = []
        self.outputs: list[list[Any]] = []
        shapes = " ".join(f"{name}:{format_shape(array.shape)}" for name, array in feeds[0].items())
        advice = "Try other --input-shapes, or real values with --load-inputs"
        failures = []
        for feed in feeds:
            try:
                with explained(InputError, f"the model does not run on {shapes}. {advice}. ONNX Runtime says"):
                    self.outputs.append(original.run(None, feed))
                self.feeds.append(feed)
            except InputError as failure:
                failures.append(failure)
        if not self.feeds:
            raise failures[0]
        for declared, results in zip(original.get_outputs(), zip(*self.outputs, strict=True), strict=True):
            if all(map(_is_all_nan, results)):
                advice = "so it cannot be checked; give real values with --load-inputs"
                warnings.warn(f"the output '{declared.name}' is all NaN on these inputs, {advice}", stacklevel=1)

    def errors(self, session: Session) -> list[float]:
        pairs = zip(self.feeds, self.outputs, strict=True)
        return [relative_error(session.run(None, feed), outputs) for feed, outputs in pairs]

    def verify(self, draft: Draft) -> float:
        """The draft's largest error. It must also be right without its library."""
        allowed = tolerance(draft.contents.graph.significant_bits)
        with explained(InternalError, "the bundle does not run, and was not written"):
            errors = self.errors(draft.open())
            if (worst := max(errors)) > allowed:
                mismatch = f"the bundle differs from the original {_amount(worst)}, so nothing was written"
                if culprit := _first_differing_kernel(draft, self.feeds[errors.index(worst)], allowed):
                    raise InternalError(f"{mismatch}. The first kernel that differs is {culprit}")
                raise RunError(f"{mismatch}. No kernel differs: the model is random, or it magnifies rounding errors")
            fallback = max(self.errors(open_session(draft.folder / MODEL, session_options(optimised=False))))
            if fallback > allowed:
                raise InternalError(f"without its library the bundle differs {_amount(fallback)}; nothing was written")
        return worst


def _is_all_nan(output: Any) -> bool:
    return (
        isinstance(output, np.ndarray) and output.dtype.kind == "f" and output.size > 0 and bool(np.isnan(output).all())
    )


def _amount(error: float) -> str:
    if math.isinf(error):
        return "in shapes, integers, NaNs or infinities"
    return f"by {error:.1e} of the largest value"


def _first_differing_kernel(draft: Draft, feed: Feed, allowed: float) -> str | None:
    """Runs the kernels one by one, and compares each value that the original model also has."""
    contents, setting = draft.contents, draft.setting
    expected = _intermediates(contents, feed)
    runner = Runner(setting.toolchain, setting.folder, threads=1)
    arrays: dict[str, Array] = {}
    for op in contents.ops:
        for call in op.plan.calls:
            inputs = [
                (arrays[name] if name in arrays else expected[contents.values[name]]).reshape(tensor.sizes)
                for name, tensor in zip(call.inputs, call.workload.comprehension.inputs, strict=True)
            ]
            arrays.update(zip(call.outputs, runner.run(contents.tuned[call.workload].kernel, inputs), strict=True))
            for name in filter(contents.values.__contains__, call.outputs):
                wanted = expected[contents.values[name]]
                error = relative_error(_as_defined(op.plan, name, arrays[name]).reshape(wanted.shape), wanted)
                if error > allowed:
                    return f"{_describe(contents, call)}, whose '{contents.values[name]}' is off {_amount(error)}"
    return None


def _describe(contents: Contents, call: KernelCall) -> str:
    first, *others = contents.nodes_of(call)
    return f"{call.workload.name} ('{first.label}'" + (f" to '{others[-1].label}')" if others else ")")


def _as_defined(plan: Plan, name: str, array: Array) -> Array:
    if (view := plan.originals.get(name)) is None:
        return array
    stored = reads(view.value)[-1].tensor
    widened = array.reshape(stored.sizes).astype(stored.dtype.numpy, copy=False)  # a float may be stored narrow
    return evaluate(Comprehension("view", (stored,), (view.target,), (view,)), [widened])[0]


def _intermediates(contents: Contents, feed: Feed) -> dict[str, Array]:
    """The original model's value for each tensor that a kernel reads or writes."""
    graph = contents.graph
    names = {
        contents.values[n] for call in contents.calls for n in (*call.inputs, *call.outputs) if n in contents.values
    }
    known = {name: graph.array(name) for name in names & graph.constants.keys()} | dict(feed)
    return known | observe_values(graph.model, sorted(names - known.keys()), feed)
