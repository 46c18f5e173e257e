"""Holds a bundle against the original model in unoptimised ONNX Runtime, and finds the kernel at fault."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from tc_onnx.accuracy import TOLERANCE, relative_error
from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.draft import Draft
from tc_onnx.bundle.models import original_model
from tc_onnx.bundle.weights import Weights
from tc_onnx.errors import InputError, InternalError
from tc_onnx.fuse.plan import KernelCall, Plan
from tc_onnx.graph.model import Array
from tc_onnx.graph.pinning import format_shape
from tc_onnx.graph.sessions import Feed, explained, open_session, session_options
from tc_onnx.kernels.cpu.runner import Runner
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension
from tc_onnx.lang.traverse import reads


class Reference:
    """The original model's outputs for some feeds."""

    def __init__(self, model: Path, feeds: Sequence[Feed]) -> None:
        self.feeds = feeds
        with explained(InputError, f"ONNX Runtime cannot load '{model}'"):
            session = open_session(model, session_options(optimised=False))
        shapes = " ".join(f"{name}:{format_shape(array.shape)}" for name, array in feeds[0].items())
        advice = "Try other --input-shapes, or real values with --load-inputs"
        with explained(InputError, f"the model does not run on {shapes}. {advice}. ONNX Runtime says"):
            self.outputs: list[Any] = [session.run(None, feed) for feed in feeds]

    def errors(self, session: Any) -> list[float]:
        return [
            relative_error(session.run(None, feed), out) for feed, out in zip(self.feeds, self.outputs, strict=True)
        ]

    def verify(self, draft: Draft) -> float:
        """The draft's largest error. It must also be right without its library."""
        if draft.library is None:
            return 0.0
        with explained(InternalError, "the bundle does not run, and was not written"):
            errors = self.errors(draft.open())
            if max(errors) > TOLERANCE:
                cause = _diagnose(draft, self.feeds[errors.index(max(errors))])
                raise InternalError(f"{_mismatch('the bundle', max(errors))}. {cause}")
            if (error := max(self.errors(draft.open(with_library=False)))) > TOLERANCE:
                raise InternalError(_mismatch("without its library, the bundle", error))
        return max(errors)


def _mismatch(subject: str, error: float) -> str:
    return f"{subject} differs from the original by {error:.1e} of the largest output, so nothing was written"


def _diagnose(draft: Draft, feed: Feed) -> str:
    """Runs the kernels one by one, and compares each value that the original model also has."""
    contents, setting = draft.contents, draft.setting
    expected = _intermediates(contents, feed, draft.folder.with_suffix(".probe"))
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
                if error > TOLERANCE:
                    where = f"by {error:.1e} in '{contents.values[name]}'"
                    return f"The first kernel that differs is {_describe(contents, call)}, {where}"
    return "No kernel differs by that much on its own: the model is random, or it magnifies rounding errors"


def _describe(contents: Contents, call: KernelCall) -> str:
    first, *others = contents.nodes_of(call)
    return f"{call.workload.name} ('{first.label}'" + (f" to '{others[-1].label}')" if others else ")")


def _as_defined(plan: Plan, name: str, array: Array) -> Array:
    if (view := plan.originals.get(name)) is None:
        return array
    stored = reads(view.value)[-1].tensor
    return evaluate(Comprehension("view", (stored,), (view.target,), (view,)), [array.reshape(stored.sizes)])[0]


def _intermediates(contents: Contents, feed: Feed, folder: Path) -> dict[str, Array]:
    """The original model's value for each tensor that a kernel reads or writes."""
    graph = contents.graph
    names = {
        contents.values[n] for call in contents.calls for n in (*call.inputs, *call.outputs) if n in contents.values
    }
    known = {name: graph.array(name) for name in names & graph.constants.keys()} | dict(feed)
    wanted = sorted(names - known.keys())
    folder.mkdir()
    probe = original_model(graph.model, Weights(graph, folder))
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in graph.model.outputs)
    (folder / "probe.onnx").write_bytes(probe.SerializeToString())
    session = open_session(folder / "probe.onnx", session_options(optimised=False))
    return known | dict(zip(wanted, session.run(wanted, feed), strict=True))
