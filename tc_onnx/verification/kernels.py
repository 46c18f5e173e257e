"""Checks kernels one by one, each on the original's own intermediate values, so that no error is passed on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tc_onnx.accuracy import Tolerance, relative_error
from tc_onnx.bundle.contents import Contents, CustomOp, Recipe
from tc_onnx.bundle.draft import Draft
from tc_onnx.fuse.plan import KernelCall, Plan
from tc_onnx.graph.model import Array
from tc_onnx.graph.probes import observe_values
from tc_onnx.graph.sessions import Feed
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension, Statement, Tensor
from tc_onnx.lang.transform import bind_sizes, value_of
from tc_onnx.lang.traverse import reads
from tc_onnx.tune.backend import Runner
from tc_onnx.verification.sensitivity import Sensitivity


@dataclass(frozen=True)
class Finding:
    """How a kernel did on a value that the original model also has."""

    kernel: str  # in words
    value: str
    error: float
    is_right: bool


def check_kernels(draft: Draft, given: Feed, tolerance: Tolerance) -> Iterator[Finding]:
    """Where the hardware is not here, the reference evaluator runs the kernels' comprehensions."""
    contents, runner = draft.contents, draft.backend.runner() if draft.backend.runs_here else None
    expected = _intermediates(contents, given)
    for op in contents.ops:
        known = {**given, **{value: expected[value] for value in op.region.inputs if value in expected}}
        for call, value, actual in _results(contents, op, runner, expected):
            own_nodes = Sensitivity(contents.graph, known, {value: expected[value]}, tolerance)
            error = relative_error(actual, expected[value])
            yield Finding(_describe(contents, call), value, error, own_nodes.explains(value, actual))
            known[value] = expected[value]


def _results(
    contents: Contents, op: CustomOp, runner: Runner | None, expected: Feed
) -> Iterator[tuple[KernelCall, str, Array]]:
    """What each kernel gives for a value of the original. Later kernels get the original's in its place."""
    arrays: dict[str, Array] = {}
    sizes = {variable.name: expected[value].shape[axis] for variable, (value, axis) in op.region.sizes.items()}

    def operand(name: str) -> Array:
        if name in arrays:
            return arrays[name]
        if isinstance(value := contents.value_of(op, name), Recipe):
            return value.array(contents.graph)
        return contents.graph.array(value) if value in contents.graph.constants else expected[value]

    for call in op.plan.calls:
        comprehension, kernel = call.workload.comprehension, contents.tuned[call.workload].kernel
        own = {v.name: value_of(size, sizes) for v, size in zip(comprehension.size_variables, call.sizes, strict=True)}
        shapes = [tensor.sizes for tensor in bind_sizes(comprehension, own).inputs]
        inputs = [operand(name).reshape(shape) for name, shape in zip(call.inputs, shapes, strict=True)]
        outputs = runner.run(kernel, inputs, own) if runner else evaluate(comprehension, inputs, own)
        for name, output in zip(call.outputs, outputs, strict=True):
            arrays[name] = stored = output.reshape(-1)
            if (value := contents.values.get(name)) is not None:
                wanted, places = expected[value], _places(op.plan, name, sizes)
                with np.errstate(over="ignore"):  # a narrow value may be stored as a float
                    actual = stored[places].astype(wanted.dtype).reshape(wanted.shape)
                yield call, value, actual
                stored[places] = wanted.reshape(-1)


def _places(plan: Plan, name: str, sizes: Mapping[str, int]) -> Array | slice:
    """Where in a tensor's memory its elements lie, in the order in which it was defined."""
    if (view := plan.originals.get(name)) is None:
        return slice(None)
    read = reads(view.value)[-1]
    stored, defined = Tensor("stored", INDEX, read.tensor.shape), Tensor("defined", INDEX, view.target.shape)
    lookup = Comprehension(
        "places", (stored,), (defined,), (Statement(defined, view.indices, stored(*read.subscripts)),)
    )
    shape = [value_of(extent, sizes) for extent in stored.shape]
    return evaluate(lookup, [np.arange(np.prod(shape, dtype=int)).reshape(shape)], sizes)[0].reshape(-1)


def _intermediates(contents: Contents, given: Feed) -> Feed:
    """From one run of the original model: all that enters a custom op, and all that a kernel writes."""
    graph = contents.graph
    names = {value for op in contents.ops for value in op.region.inputs if value not in graph.constants}
    names.update(contents.values[name] for call in contents.calls for name in call.outputs if name in contents.values)
    return {**given, **observe_values(graph.model, sorted(names - given.keys()), given)}


def _describe(contents: Contents, call: KernelCall) -> str:
    first, *others = contents.nodes_of(call)
    return f"{call.workload.name} ('{first.label}'" + (f" to '{others[-1].label}')" if others else ")")
