"""`TcOp`, the operator of the original Tensor Comprehensions library."""

from collections.abc import Mapping, Sequence

from tc_onnx.caffe2.builder import Dimension, Value
from tc_onnx.caffe2.operator import Converter, Operator
from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Const, Expr, Tensor, Var, number
from tc_onnx.lang.parser import Definition, Parameter, definition_in
from tc_onnx.lang.transform import value_of
from tc_onnx.nodes.making import make_node

# Each in the library's last spelling, and in that of its release 0.1.1.
_FORWARD = (("tc_def", "tc_name"), ("tcDef", "tcName"))
_BACKWARD = (("tc_grad_def", "tc_grad_name"), ("tcGradDef", "tcGradName"))
_WITHOUT_EFFECT = (
    "check_sizes", "checkSizes", "grad_mapping_options", "gradMappingOptions", "inputs_to_compute_gradients_of",
    "inputs_used_by_gradient", "mapping_options", "mappingOptions", "output_gradients_used_by_gradient",
    "outputs_used_by_gradient", "profile",
)  # fmt: skip


def _tc_op(op: Operator) -> list[Value]:
    """Its inputs and outputs are the def's, by position."""
    source, definition = _entry_point(op)
    for name, overwrites in zip(definition.outputs, op.overwrites, strict=False):
        if overwrites and name in definition.accumulators:
            advice = "pass the blob as an input, or start afresh, as with '+=!'"
            raise InputError(f"'{name}' would fold into what its blob holds, which is not supported; {advice}")
    given = zip(definition.parameters, op.inputs(len(definition.parameters)), strict=True)
    operands = {parameter.name: _operand(op, parameter, value) for parameter, value in given}
    scalars = {name: _static_scalar(name, operands.pop(name)) for name in definition.static_scalars}
    comprehension, inputs = definition.comprehension(scalars), list(operands.values())
    sizes = _bound_sizes(op, comprehension.inputs, inputs)
    outputs = [op.graph.new_name() for _ in definition.outputs]
    node = make_node(source, [x.name for x in inputs], outputs, name=definition.name, scalars=scalars)
    results = [(y.dtype.numpy, [_dimension(extent, sizes) for extent in y.shape]) for y in comprehension.outputs]
    return op.graph.add(node, inputs, results)


def _entry_point(op: Operator) -> tuple[str, Definition]:
    op.ignore(*_WITHOUT_EFFECT, *(name for pair in _FORWARD + _BACKWARD for name in pair))
    newer, older = _BACKWARD if op.integer("is_backward", 0) else _FORWARD
    source, name = map(op.text, older if op.has(older[0]) else newer)
    return source, definition_in(source, name)


def _operand(op: Operator, parameter: Parameter, value: Value) -> Value:
    """Nets often hold a scalar as a vector of one element."""
    if parameter.rank == 0 and value.rank == 1:
        op.require_count(value.shape, 1, f"elements for '{parameter.name}'")
        value = op.graph.reshaped(value, [])
    if (value.dtype, value.rank) != (parameter.dtype.numpy, parameter.rank):
        raise InputError(f"'{parameter.name}' must be {parameter.dtype.numpy} of rank {parameter.rank}")
    return value


def _static_scalar(name: str, value: Value) -> int:
    if value.array is None:
        raise InputError(f"'{name}' decides shapes, so it must be a constant from the init net")
    return int(value.array)


def _bound_sizes(op: Operator, tensors: Sequence[Tensor], values: Sequence[Value]) -> dict[Expr, Dimension]:
    """What each extent of the inputs stands for. Where it meets a number, all its other uses must be that number."""
    uses: dict[Expr, list[Dimension]] = {}
    for tensor, value in zip(tensors, values, strict=True):
        for extent, dimension in zip(tensor.shape, value.shape, strict=True):
            uses.setdefault(extent, [number(extent)] if isinstance(extent, Const) else []).append(dimension)
    sizes = {extent: min(found, key=lambda each: isinstance(each, str)) for extent, found in uses.items()}
    for extent, size in sizes.items():
        if isinstance(size, int):
            along = f"the size '{extent.name}'" if isinstance(extent, Var) else "a dimension"
            for dimension in uses[extent]:
                op.require_count([dimension], size, f"elements along {along}")
    return sizes


def _dimension(extent: Expr, sizes: Mapping[Expr, Dimension]) -> Dimension:
    numbers = {v.name: size for v in extent.variables if isinstance(size := sizes.get(v), int)}
    return value_of(extent, numbers) if len(numbers) == len(extent.variables) else sizes.get(extent, "")


CONVERTERS: dict[str, Converter] = {"TcOp": _tc_op}
