"""Writes a layer as an ONNX node."""

from collections.abc import Mapping, Sequence
from numbers import Integral

import onnx

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.parser import definition_in
from tc_onnx.nodes.reading import DOMAIN, OP_TYPE, comprehension_of


def make_node(
    source: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    *,
    name: str | None = None,
    scalars: Mapping[str, int] | None = None,
) -> onnx.NodeProto:
    """A node that carries TC source, for `optimize` to fuse and tune with its neighbours.

    `name` chooses among several defs. `scalars` has the integers that decide shapes, such as strides, and `inputs`
    names a value of the graph for each other parameter.
    """
    for role, names in (("inputs", inputs), ("outputs", outputs)):
        if isinstance(names, str) or not all(isinstance(each, str) for each in names):
            raise InputError(f"the {role} must be a list of names, as in ['x']")
    definition = definition_in(source, name)
    node = onnx.helper.make_node(OP_TYPE, inputs, outputs, domain=DOMAIN, source=source)
    node.attribute.append(onnx.helper.make_attribute("name", definition.name))
    if values := _in_order(scalars or {}, definition.static_scalars):
        node.attribute.append(onnx.helper.make_attribute("scalars", values))
    comprehension_of(node)  # so that a mistake shows where it is made
    return node


def _in_order(scalars: Mapping[str, int], static: Sequence[str]) -> list[int]:
    for name in scalars:
        if name not in static:
            raise InputError(f"'{name}' is not a scalar that decides a shape; any other parameter is an input")
    lowest, highest = INDEX.limits
    for name in static:
        if not (isinstance(scalars.get(name), Integral) and lowest <= scalars[name] <= highest):
            raise InputError(f"'{name}' decides a shape, so it needs a whole number, as in scalars={{'{name}': 2}}")
    return [int(scalars[name]) for name in static]
