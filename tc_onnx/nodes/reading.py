"""What a node says: its comprehension, and whether its inputs suit that."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
from onnx import AttributeProto, helper

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Comprehension, Expr
from tc_onnx.lang.parser import comprehension_in
from tc_onnx.nodes.fitting import Fit, fit

DOMAIN, VERSION, OP_TYPE = "tc_onnx", 1, "Comprehension"
ATTRIBUTES = {"source": AttributeProto.STRING, "name": AttributeProto.STRING, "scalars": AttributeProto.INTS}


def is_layer(domain: str, op_type: str) -> bool:
    """A node that has a body calls it by name, as in `Comprehension_3f2a9c1b04de`."""
    return domain == DOMAIN and op_type.partition("_")[0] == OP_TYPE


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.numpy)


def comprehension_of(node: onnx.NodeProto) -> Comprehension:
    with blamed(node):
        values = _attributes(node)
        comprehension = comprehension_in(values["source"], values.get("name"), tuple(values.get("scalars", ())))
        for role, names, tensors in (
            ("inputs", node.input, comprehension.inputs),
            ("outputs", node.output, comprehension.outputs),
        ):
            if len(names) != len(tensors) or not all(names):
                listed, given = ", ".join(tensor.name for tensor in tensors), sum(map(bool, names))
                raise InputError(f"'{comprehension.name}' has the {role} ({listed}), but the node names {given}")
        return comprehension


def fit_of(
    node: onnx.NodeProto, types: Mapping[str, onnx.TypeProto], shapes: Mapping[str, Sequence[Expr]]
) -> Fit | None:
    """Checks as much as is known of the node's inputs. It is None unless all their shapes are."""
    comprehension = comprehension_of(node)
    with blamed(node):
        for name, tensor in zip(node.input, comprehension.inputs, strict=True):
            if name in types:
                require_type(name, types[name], tensor.name, tensor.dtype)
            if name in shapes and (rank := len(shapes[name])) != len(tensor.shape):
                raise InputError(f"'{tensor.name}' has rank {len(tensor.shape)}, but '{name}' has rank {rank}")
        is_known = all(name in shapes for name in node.input)
        return fit(comprehension, [shapes[name] for name in node.input]) if is_known else None


def require_type(value: str, declared: onnx.TypeProto, tensor: str, dtype: DType) -> None:
    """That of a model's value, if it has one, must be that of the def's tensor."""
    if (element := declared.tensor_type.elem_type) and element != element_type(dtype):
        raise InputError(f"'{tensor}' is {dtype}, but '{value}' is {onnx.TensorProto.DataType.Name(element).lower()}")


@contextmanager
def blamed(node: onnx.NodeProto) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        which = f"'{node.name}'" if node.name else f"that writes '{', '.join(node.output)}'"
        raise InputError(f"in the {OP_TYPE} node {which}: {error}") from None


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for attribute in node.attribute:
        if ATTRIBUTES.get(attribute.name) != attribute.type or attribute.ref_attr_name:
            known = "the strings 'source' and 'name', and the integers 'scalars'"
            raise InputError(f"its attribute '{attribute.name}' makes no sense; it takes {known}")
        value = helper.get_attribute_value(attribute)
        values[attribute.name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    if "source" not in values:
        raise InputError("it lacks the attribute 'source'")
    return values
