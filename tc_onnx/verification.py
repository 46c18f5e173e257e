"""Holds a bundle against the original model in unoptimised ONNX Runtime, and finds the kernel at fault."""

import math
import warnings
from collections.abc import Iterator, Sequence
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
from tc_onnx.graph.sessions import Feed, Provider, Session, explained, open_session, session_options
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

    def verify(self, draft: Draft, provider: Provider | None) -> float:
        """The draft's largest error. With no provider to run it, that of the values that leave its custom ops.

        It must also be right without its library.
        """
        allowed = tolerance(_significant_bits(draft, provider))
        with explained(InternalError, "the bundle does not run, and was not written"):
            errors = self.errors(draft.open(provider)) if provider else [_worst_port(draft, f) for f in self.feeds]
            if (worst := max(errors)) > allowed:
                mismatch = f"the bundle differs from the original {_amount(worst)}, so nothing was written"
                for call, value, error in _kernel_errors(draft, self.feeds[errors.index(worst)]):
                    if error > allowed:
                        culprit = f"{_describe(draft.contents, call)}, whose '{value}' is off {_amount(error)}"
                        raise InternalError(f"{mismatch}. The first kernel that differs is {culprit}")
                raise RunError(f"{mismatch}. No kernel differs: the model is random, or it magnifies rounding errors")
            fallback = max(self.errors(open_session(draft.folder / MODEL, session_options(optimised=False))))
            if fallback > tolerance(draft.contents.graph.significant_bits):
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


def _significant_bits(draft: Draft, provider: Provider | None) -> int:
    """The precision of the coarsest rounding in what is run. A node that is left to the provider may be a product."""
    contents, product_bits = draft.contents, draft.backend.product_bits
    bits = [workload.significant_bits(product_bits) for workload in contents.uses if not draft.backend.estimator]
    bits += [product_bits] * bool(provider and contents.refusals)
    return min([contents.graph.significant_bits, *bits])


def _worst_port(draft: Draft, feed: Feed) -> float:
    ports = {value for op in draft.contents.ops for value in op.region.outputs}
    return max((error for _, value, error in _kernel_errors(draft, feed) if value in ports), default=0.0)


def _kernel_errors(draft: Draft, feed: Feed) -> Iterator[tuple[KernelCall, str, float]]:
    """Runs the kernels one by one, and compares each value that the original model also has.

    Where the hardware is not here, the reference evaluator runs their comprehensions.
    """
    contents, runner = draft.contents, None if draft.backend.estimator else draft.backend.runner()
    expected = _intermediates(contents, feed)
    arrays: dict[str, Array] = {}
    for op in contents.ops:
        for call in op.plan.calls:
            comprehension, kernel = call.workload.comprehension, contents.tuned[call.workload].kernel
            inputs = [
                (arrays[name] if name in arrays else expected[contents.values[name]]).reshape(tensor.sizes)
                for name, tensor in zip(call.inputs, comprehension.inputs, strict=True)
            ]
            outputs = runner.run(kernel, inputs) if runner else evaluate(comprehension, inputs)
            arrays.update(zip(call.outputs, outputs, strict=True))
            for name in filter(contents.values.__contains__, call.outputs):
                wanted = expected[contents.values[name]]
                actual = _as_defined(op.plan, name, arrays[name]).reshape(wanted.shape)
                yield call, contents.values[name], relative_error(actual, wanted)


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
