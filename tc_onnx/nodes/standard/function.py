"""A whole comprehension as an ONNX function, for any sizes."""

import onnx
from onnx import helper

from tc_onnx.errors import InputError
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Tensor, Var, call
from tc_onnx.nodes.fitting import fit
from tc_onnx.nodes.standard.eager import MISFIT, fault
from tc_onnx.nodes.standard.folds import folded
from tc_onnx.nodes.standard.grid import Grid
from tc_onnx.nodes.standard.writer import Writer, carrier

OLDEST_OPSET = 13


def as_function(comprehension: Comprehension, opset: int) -> onnx.FunctionProto:
    """It has no name or domain yet. Its inputs are `x0`, `x1` and so on, and its outputs `y0`, `y1` and so on.

    What would stop a kernel makes the function fail, and so do inputs whose sizes disagree.
    """
    if opset < OLDEST_OPSET:
        advice = "convert it with onnx.version_converter"
        raise InputError(f"a layer needs opset {OLDEST_OPSET} or later, and the model's is {opset}; {advice}")
    writer, inputs = Writer(opset), [f"x{number}" for number in range(len(comprehension.inputs))]
    known: dict[Tensor | Var, str] = {}
    shapes = []
    for name, tensor in zip(inputs, comprehension.inputs, strict=True):
        known[tensor] = writer.cast(name, tensor.dtype, carrier(tensor.dtype))
        shapes.append(shape := [Var(f"{name}.{axis}", INDEX) for axis in range(len(tensor.shape))])
        for axis, dimension in enumerate(shape):
            known[dimension] = writer.add("Gather", writer.add("Shape", name), writer.constant(axis))
    fitted, scalars = fit(comprehension, shapes), Grid(writer, known, {})
    known.update({size: scalars.size(dimension) for size, dimension in fitted.sizes.items()})
    zero = scalars.size(fault(MISFIT, call("not", all_of(fitted.conditions)))) if fitted.conditions else None

    for statement in comprehension.statements:
        grid = Grid(writer, known, statement.extents)
        known[statement.target] = grid.value(folded(statement, grid), statement.indices)
    results = [writer.cast(known[tensor], carrier(tensor.dtype), tensor.dtype) for tensor in comprehension.outputs]
    if zero:  # a Reshape that changes nothing, so that no optimiser drops the check
        results = [writer.add("Reshape", y, writer.add("Add", writer.add("Shape", y), zero)) for y in results]
    outputs = [f"y{number}" for number in range(len(results))]
    copies = [helper.make_node("Identity", [result], [output]) for result, output in zip(results, outputs, strict=True)]
    nodes = [*writer.nodes_for(results), *copies]
    return onnx.FunctionProto(input=inputs, output=outputs, node=nodes, opset_import=[helper.make_opsetid("", opset)])
