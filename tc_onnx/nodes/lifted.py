"""A lift as an ONNX model of one layer, which stock ONNX Runtime runs and `optimize` tunes."""

import onnx
from onnx import helper

from tc_onnx.lang.ir import Const, Expr, Tensor, Var
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.pinning import lacking
from tc_onnx.lifting.targets.tc import render, with_any_extents
from tc_onnx.nodes.bodies import with_bodies
from tc_onnx.nodes.making import make_node
from tc_onnx.nodes.reading import element_type

_IR_VERSION = 8


def as_model(lifted: Lifted) -> onnx.ModelProto:
    """Its inputs have the names of the source's arguments. A size stays open if some input's shape gives it."""
    lifted = with_any_extents(lifted)
    own = lifted.comprehension
    if unknown := own.size_variables[len(own.bound_sizes) :]:
        raise lacking(unknown)
    inputs, outputs = [*map(_declared, own.inputs)], [*map(_declared, own.outputs)]
    node = make_node(render(lifted), [x.name for x in inputs], [y.name for y in outputs])
    graph = helper.make_graph([node], lifted.name, inputs, outputs)
    return with_bodies(onnx.ModelProto(ir_version=_IR_VERSION, producer_name="tc-onnx", graph=graph))


def _declared(tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, element_type(tensor.dtype), [*map(_dimension, tensor.shape)])


def _dimension(extent: Expr) -> int | str | None:
    return int(extent.value) if isinstance(extent, Const) else extent.name if isinstance(extent, Var) else None
