"""The user's shapes, held against what the model declares."""

from collections.abc import Collection, Mapping, Sequence

import onnx

from tc_onnx.errors import InputError
from tc_onnx.graph.model import Model

Shape = tuple[int | str, ...]  # an open dimension has its name, which may be empty

_PLACEHOLDERS = ("none", "null", "unk", "unknown", "dynamic")


def shape_of(value_type: onnx.TypeProto) -> Shape | None:
    """None where the rank is unknown, or the value is no tensor."""
    if not value_type.tensor_type.HasField("shape"):
        return None
    dimensions = value_type.tensor_type.shape.dim
    return tuple(d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param for d in dimensions)


def is_name(dimension: str) -> bool:
    """Exporters also write `?`, `-1` or `None` for any open dimension, and mean no two of those to be equal."""
    return any(map(str.isalpha, dimension)) and dimension.lower() not in _PLACEHOLDERS


def format_shape(shape: Sequence[int | str]) -> str:
    return "x".join(str(extent) or "?" for extent in shape) or "scalar"


def pin(
    model: Model, shapes: Mapping[str, Sequence[int]], dims: Mapping[str, int], kept_open: Collection[str] = ()
) -> dict[str, onnx.TypeProto]:
    """Each input's type. A named dimension that is pinned in one input is pinned in all that are not given."""
    declared = {value.name: shape_of(value.type) for value in model.inputs}
    _require_known("input", shapes, [value.name for value in model.inputs if value.type.HasField("tensor_type")])
    _require_known(
        "dimension",
        [*dims, *kept_open],
        [d for shape in declared.values() for d in shape or () if isinstance(d, str) and d],
    )
    named = dict(dims)
    for name, shape in shapes.items():
        _bind(name, shape, declared[name], named)
    for name in named.keys() & set(kept_open):
        raise InputError(f"the dimension '{name}' has a range, but an input's shape pins it to {named[name]}")

    types = {value.name: value.type for value in model.inputs}
    for name, own in declared.items():
        if name in shapes or own is not None:
            pinned = shapes.get(name, [named.get(d, d or None) if isinstance(d, str) else d for d in own or ()])
            types[name] = onnx.helper.make_tensor_type_proto(types[name].tensor_type.elem_type, pinned)
    return types


def with_rank(types: Mapping[str, onnx.TypeProto], rank: int) -> dict[str, onnx.TypeProto]:
    """Each tensor of unknown rank gets that many open dimensions."""
    unranked = [name for name, each in types.items() if each.HasField("tensor_type") and shape_of(each) is None]
    elements = {name: types[name].tensor_type.elem_type for name in unranked}
    return {**types, **{name: onnx.helper.make_tensor_type_proto(e, [None] * rank) for name, e in elements.items()}}


def _bind(name: str, shape: Sequence[int], declared: Shape | None, named: dict[str, int]) -> None:
    if declared is None:
        return
    misfit = f"the shape {format_shape(shape)} does not fit the input '{name}', which is {format_shape(declared)}"
    if len(shape) != len(declared):
        raise InputError(f"{misfit}: it needs {len(declared)} dimensions")
    for size, own in zip(shape, declared, strict=True):
        if isinstance(own, int) and own != size:
            raise InputError(misfit)
        if isinstance(own, str) and own.isidentifier() and is_name(own) and named.setdefault(own, size) != size:
            raise InputError(f"{misfit}: '{own}' is already pinned to {named[own]}")


def _require_known(kind: str, given: Collection[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            names = ", ".join(f"'{each}'" for each in dict.fromkeys(known)) or "none"
            raise InputError(f"the model has no {kind} named '{name}'; it has {names}")
