"""The walk over a net's steps. Each write to a blob makes a new value, since ONNX overwrites nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from tc_onnx.caffe2.builder import Builder, NumbersNeeded, Value
from tc_onnx.caffe2.inputs import Inputs
from tc_onnx.caffe2.nets import Step, read_net
from tc_onnx.caffe2.operator import Operator
from tc_onnx.caffe2.operators import CONVERTERS
from tc_onnx.caffe2.program import Program, program_of
from tc_onnx.errors import InputError

Blobs = dict[str, Value | None]  # None where Caffe2 leaves a blob unfilled


def convert(
    predict_net: Path, init_net: Path | None, input_shapes: Mapping[str, Sequence[int]], inputs: Path | None
) -> onnx.ModelProto:
    """`input_shapes` pin. The arrays in the .npz file `inputs` give types and ranks, and sizes only where needed."""
    predict, init = read_net(predict_net), read_net(init_net) if init_net else None
    given = Inputs(input_shapes, inputs)
    program = program_of(predict, init, given.names)
    if unknown := dict.fromkeys(f"'{step.kind}'" for step in program.steps if step.kind not in CONVERTERS):
        raise InputError(f"the net has Caffe2 operators that are not supported: {', '.join(unknown)}")
    while True:
        try:
            return _model(program, [given.declare(name) for name in program.inputs])
        except NumbersNeeded as need:
            given.pin_some(need.dimensions)


def _model(program: Program, inputs: Sequence[Value]) -> onnx.ModelProto:
    reserved = {*program.inputs, *program.outputs}
    graph = Builder(inputs, reserved)
    blobs: Blobs = {value.name: value for value in inputs}
    for step in program.steps:
        blobs.update(zip(step.outputs, _results(step, blobs, program.filled, graph), strict=False))
    outputs = {}
    for name in program.outputs:
        if value := blobs[name]:
            overwrites_input = name in program.inputs and value.name != name
            outputs[_unused(name, reserved) if overwrites_input else name] = value
    if not outputs:
        raise InputError("the net has no output that Caffe2 fills outside training; name one in 'external_output'")
    return graph.model(outputs)


def _results(step: Step, blobs: Blobs, filled: set[str], graph: Builder) -> Sequence[Value | None]:
    inputs = []
    for name in step.inputs:
        if (value := blobs[name]) is None:
            raise InputError(f"{step.label} reads '{name}', which Caffe2 fills only in training")
        inputs.append(value)
    graph.scope = step.outputs[0] if step.outputs else step.kind
    op = Operator(step, inputs, [name in blobs or name in filled for name in step.outputs], graph)
    try:
        results = CONVERTERS[step.kind](op)
        results = [results] if isinstance(results, Value) else results
        if not 0 < op.output_count <= len(results):
            raise InputError(f"it has {op.output_count} outputs, but gives {len(results)}")
        if op.unread:
            raise InputError(f"its argument '{min(op.unread)}' is not supported")
    except InputError as error:
        operands = ", ".join(f"'{name}' ({blobs[name]})" for name in step.inputs)
        raise InputError(f"cannot convert {step.label}{operands and ' on '}{operands}: {error}") from None
    return results


def _unused(name: str, taken: set[str]) -> str:
    """For an output that overwrites an input, since ONNX cannot give both one name."""
    return _unused(f"{name}_out", taken) if name in taken else name
