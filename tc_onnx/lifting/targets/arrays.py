"""Operations on whole arrays, which the NumPy and StableHLO targets spell. Equal ones are one object."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

from tc_onnx.lang.dtypes import BOOL, INDEX, DType
from tc_onnx.lang.ir import Call, Const, Expr, Node, Reduction, Tensor, Var, index
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.lang.traverse import walk

Shape = tuple[Expr, ...]
Axes = tuple[int, ...]


class Span(NamedTuple):
    """Places along one dimension. The step is positive. Where the count is 0, the start may be anything."""

    start: Expr
    length: Expr
    step: Expr = index(1)


Box = tuple[Span | Expr, ...]  # a single place drops its dimension


@dataclass(frozen=True, eq=False)
class Array(Node):
    dtype: DType
    shape: Shape

    @cached_property
    def operands(self) -> tuple[Array, ...]:
        members = (getattr(self, member.name) for member in fields(self))
        parts = (part for member in members for part in (member if isinstance(member, tuple) else [member]))
        return tuple(part for part in parts if isinstance(part, Array))


@dataclass(frozen=True, eq=False)
class Input(Array):
    tensor: Tensor


@dataclass(frozen=True, eq=False)
class Scalar(Array):
    value: Const | Var


@dataclass(frozen=True, eq=False)
class Blank(Array):
    """Its elements do not matter, since pieces will cover them all."""


@dataclass(frozen=True, eq=False)
class Iota(Array):
    """0, 1, 2 and so on."""


@dataclass(frozen=True, eq=False)
class Band(Array):
    """The matrix of `column - row RELATION offset`, where that is "le", "eq" or "ge"."""

    relation: str
    offset: Expr


@dataclass(frozen=True, eq=False)
class Map(Array):
    """One of the language's operators, on arrays of one shape. A `select` computes both of its arms."""

    op: str
    args: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class When(Array):
    """A choice by a scalar. An arm that the sizes rule out may be ill-formed, so it must not be computed."""

    condition: Array
    chosen: Array
    otherwise: Array


@dataclass(frozen=True, eq=False)
class View(Array):
    """Elements of another array, seen in another way."""

    array: Array


@dataclass(frozen=True, eq=False)
class Slice(View):
    box: Box


@dataclass(frozen=True, eq=False)
class Reverse(View):
    axes: Axes


@dataclass(frozen=True, eq=False)
class Transpose(View):
    order: Axes


@dataclass(frozen=True, eq=False)
class Reshape(View):
    pass


@dataclass(frozen=True, eq=False)
class Spread(View):
    """Repeats an array, whose own dimensions lie along these rising axes."""

    axes: Axes


@dataclass(frozen=True, eq=False)
class Diagonal(View):
    """Two dimensions give way to a last one."""

    axes: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Windows(View):
    """`axis` counts the windows, of which there is at least one, and a new last dimension runs through each."""

    axis: int


@dataclass(frozen=True, eq=False)
class Gather(Array):
    """Arrays of one shape pick along the dimensions from `axis` on, and that shape takes their place.

    With a mask they pick along all dimensions. Where it is false, neither they nor the result count.
    """

    array: Array
    axis: int
    places: tuple[Array, ...]
    mask: Array | None


@dataclass(frozen=True, eq=False)
class Update(Array):
    """`array`, with `piece` in the box."""

    array: Array
    box: Box
    piece: Array


@dataclass(frozen=True, eq=False)
class Reduce(Array):
    reduction: Reduction
    array: Array
    axes: Axes


@dataclass(frozen=True, eq=False)
class Contract(Array):
    """A sum of products in Einstein's notation. Each letter that the result lacks is in both operands."""

    left: Array
    right: Array
    letters: tuple[str, str, str]


@dataclass(frozen=True, eq=False)
class Scatter(Array):
    """Starts from the identity, and folds each term into its place, where the mask holds. All have one shape."""

    reduction: Reduction
    places: tuple[Array, ...]
    terms: Array
    mask: Array | None


def given(tensor: Tensor) -> Input:
    return Input(tensor.dtype, tensor.shape, tensor)


def iota(extent: Expr) -> Iota:
    return Iota(INDEX, (extent,))


def mapped(op: str, *args: Array, dtype: DType | None = None) -> Array:
    return Map(dtype or args[-1].dtype, args[0].shape, op, args)


def applied(expr: Expr, shape: Shape = (), values: Mapping[Expr, Array] | None = None) -> Array:
    """An expression of numbers, sizes and the variables in `values`, at each point of a shape."""
    if shape and not values:
        return spread(applied(expr), (), shape)
    done = dict(values or {})
    for node in walk(expr):
        if isinstance(node, Call):
            args = tuple(done[arg] for arg in node.args)
            is_lazy = node.op == "select" and not shape
            done[node] = When(node.dtype, (), *args) if is_lazy else Map(node.dtype, shape, node.op, args)
        elif node not in done:
            assert isinstance(node, Const | Var)
            done[node] = spread(Scalar(node.dtype, (), node), (), shape)
    return done[expr]


def when(condition: Array, chosen: Array, otherwise: Array) -> Array:
    if isinstance(chosen, When) and chosen.otherwise is otherwise and on_sizes(chosen.condition):
        is_repeated = chosen.condition is condition
        condition, chosen = condition if is_repeated else mapped("and", condition, chosen.condition), chosen.chosen
    return When(chosen.dtype, chosen.shape, condition, chosen, otherwise)


def constant_in(array: Array) -> Const | None:
    """The number that fills an array, if one does."""
    match array:
        case Scalar(value=Const() as value) | Spread(array=Scalar(value=Const() as value)):
            return value
    return None


def spread(array: Array, axes: Sequence[int], shape: Shape) -> Array:
    if len(axes) == len(shape):
        return array
    if isinstance(array, Spread):
        return spread(array.array, [axes[axis] for axis in array.axes], shape)
    return Spread(array.dtype, shape, array, tuple(axes))


def transposed(array: Array, order: Sequence[int]) -> Array:
    if isinstance(array, Transpose):
        return transposed(array.array, [array.order[axis] for axis in order])
    if list(order) == sorted(order):
        return array
    shape = tuple(array.shape[axis] for axis in order)
    if isinstance(array, Band):
        return Band(BOOL, shape, {"le": "ge", "eq": "eq", "ge": "le"}[array.relation], 0 - array.offset)
    return Transpose(array.dtype, shape, array, tuple(order))


def sliced(array: Array, box: Box) -> Array:
    if box == whole(array.shape):
        return array
    shape = tuple(part.length for part in box if isinstance(part, Span))
    return Slice(array.dtype, shape, array, box)


def reshaped(array: Array, shape: Iterable[Expr]) -> Array:
    array, shape = array.array if isinstance(array, Reshape) else array, tuple(shape)
    return array if shape == array.shape else Reshape(array.dtype, shape, array)


def whole(shape: Shape) -> tuple[Span, ...]:
    return tuple(Span(index(0), extent) for extent in shape)


def on_sizes(array: Array) -> Expr | None:
    """Its expression, if it is plain arithmetic on sizes, which can be computed whatever they are."""
    if isinstance(array, Map) and array.op not in DIVISIONS and all(args := list(map(on_sizes, array.args))):
        return Call(array.op, tuple(filter(None, args)), array.dtype)
    return array.value if isinstance(array, Scalar) else None


def unclamped(extent: Expr) -> Expr:
    """`n` for `max(n, 0)`."""
    match extent:
        case Call("max", (Const(0), inner) | (inner, Const(0))):
            return inner
    return extent
