"""The IR: typed expressions, statements that each define one tensor, and comprehensions.

Every tensor is written once and every index runs from 0. The parser brings source text into this form.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property, reduce
from typing import Any, ClassVar, Literal, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from tc_onnx.lang.dtypes import BOOL, FLOAT, INDEX, DType, promote
from tc_onnx.lang.operators import signature

T = TypeVar("T")


class _Interning(type):
    """Makes equal nodes one object, so that comparing, hashing and sharing them cost nothing."""

    _nodes: ClassVar[WeakValueDictionary[tuple[Any, ...], Any]] = WeakValueDictionary()
    _lock = threading.Lock()

    def __call__(cls: type[T], *values: Any) -> T:
        # A literal float goes by its spelling, which tells 0.0 from -0.0 and finds NaN again.
        key = (cls, repr(values[0]), *values[1:]) if isinstance(values[0], float) else (cls, *values)
        node: T | None = _Interning._nodes.get(key)
        if node is None:
            created = type.__call__(cls, *values)
            with _Interning._lock:
                node = _Interning._nodes.setdefault(key, created)
        return node


@dataclass(frozen=True, eq=False)
class Node(metaclass=_Interning):
    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, member.name) for member in fields(self))


def _operator(name: str, *, reflected: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    def apply(self: Expr, other: Expr | float) -> Expr:
        return call(name, other, self) if reflected else call(name, self, other)

    return apply


class Expr(Node):
    dtype: DType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return self

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset().union(*(operand.variables for operand in self.operands))

    @cached_property
    def depends_on_data(self) -> bool:
        return any(operand.depends_on_data for operand in self.operands)

    @cached_property
    def depth(self) -> int:
        """How many operations lie one inside another."""
        return max((operand.depth + 1 for operand in self.operands), default=0)

    @cached_property
    def dtypes(self) -> frozenset[DType]:
        return frozenset([self.dtype]).union(*(operand.dtypes for operand in self.operands))

    @cached_property
    def sort_key(self) -> tuple[Any, ...]:
        """Orders the terms of a sum and the factors of a product, so that equal ones are spelled alike."""
        match self:
            case Var(name):
                return 2, name
            case Call(op, args) if not self.depends_on_data:
                return 1, op, *(arg.sort_key for arg in args)
            case Const(value):
                return 3, value
        return (0,)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __floordiv__, __mod__ = _operator("div"), _operator("mod")
    __lt__, __ge__ = _operator("lt"), _operator("ge")


@dataclass(frozen=True, eq=False)
class Const(Expr):
    value: Any  # a Python bool, int or float that `dtype` holds exactly
    dtype: DType


@dataclass(frozen=True, eq=False)
class Var(Expr):
    """An index or a size; in the loop IR, any named value."""

    name: str
    dtype: DType

    @cached_property
    def variables(self) -> frozenset[Var]:
        return frozenset([self])


@dataclass(frozen=True, eq=False)
class Call(Expr):
    op: str
    args: tuple[Expr, ...]
    dtype: DType

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.args

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        if self.op == "cast":
            return cast(operands[0], self.dtype)
        return _negate(operands[0]) if self.op == "neg" else Call(self.op, tuple(operands), self.dtype)


@dataclass(frozen=True, eq=False)
class Tensor(Node):
    """A dense row-major array. Its extents are expressions of size variables."""

    name: str
    dtype: DType
    shape: tuple[Expr, ...]

    def __call__(self, *subscripts: Expr | int) -> Read:
        return Read(self, tuple(map(index, subscripts)))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape in numbers, once size variables are bound."""
        return tuple(map(number, self.shape))

    @property
    def nbytes(self) -> int:
        return math.prod(self.sizes) * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Read(Expr):
    tensor: Tensor
    subscripts: tuple[Expr, ...]
    depends_on_data = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self.tensor.dtype)

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.subscripts

    def with_operands(self, operands: Sequence[Expr]) -> Expr:
        return Read(self.tensor, tuple(operands))

    @cached_property
    def depth(self) -> int:
        """In an address, each subscript becomes a check, a product and a sum."""
        return max((subscript.depth for subscript in self.subscripts), default=0) + 3 * len(self.subscripts)


Reduction = Literal["add", "mul", "min", "max"]


@dataclass(frozen=True)
class Statement:
    """`target(indices) = value`, or with a reduction, `value` folded over the `reduced` indices."""

    target: Tensor
    indices: tuple[Var, ...]
    value: Expr
    reduction: Reduction | None = None
    reduced: tuple[tuple[Var, Expr], ...] = ()  # each with its extent
    origins: frozenset[int] = field(default=frozenset(), compare=False)  # source lines, or graph nodes
    # The value's last step rounds to a narrow type only to store it, so fusion may keep the float instead.
    rounding_is_optional: bool = field(default=False, compare=False)

    @property
    def extents(self) -> dict[Var, Expr]:
        return dict([*zip(self.indices, self.target.shape, strict=True), *self.reduced])


@dataclass(frozen=True)
class Comprehension:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    statements: tuple[Statement, ...]

    @cached_property
    def size_variables(self) -> tuple[Var, ...]:
        """First those that are an input's whole dimension, as they appear. Then all others, by name."""
        used = {variable for extent in self.extents for variable in extent.variables}
        for statement in self.statements:
            used.update(statement.value.variables.difference(statement.extents))
        return (*self.bound_sizes, *sorted(used.difference(self.bound_sizes), key=lambda variable: variable.name))

    @property
    def extents(self) -> list[Expr]:
        """The distinct ones of all inputs and statements. The caller sees to it that none is negative."""
        shapes = [*(tensor.shape for tensor in self.inputs), *(s.extents.values() for s in self.statements)]
        return list(dict.fromkeys(extent for shape in shapes for extent in shape))

    @property
    def bound_sizes(self) -> tuple[Var, ...]:
        """The size variables that can be read off the inputs' shapes."""
        extents = (extent for tensor in self.inputs for extent in tensor.shape)
        return tuple(dict.fromkeys(extent for extent in extents if isinstance(extent, Var)))

    @property
    def significant_bits(self) -> int:
        """The precision of the coarsest float type in its statements, and at most that of `float`."""
        dtypes = {FLOAT}.union(*(statement.value.dtypes for statement in self.statements))
        return min(dtype.significant_bits for dtype in dtypes if dtype.is_float)


def const(value: float, dtype: DType) -> Const:
    """`value` converted as C would convert it: floats round, integers wrap."""
    if dtype == BOOL:
        return Const(bool(value), dtype)
    if dtype.is_float:
        with np.errstate(over="ignore"):
            return Const(float(dtype.widened.numpy.type(value).astype(dtype.numpy)), dtype)
    lowest = int(dtype.limits[0])
    return Const((int(value) - lowest) % (1 << dtype.bits) + lowest, dtype)


def cast(value: Expr, dtype: DType) -> Expr:
    """Converts a value. A narrow type converts only to and from `float`, so any other takes two steps."""
    if value.dtype == dtype:
        return value
    if value.dtype.is_narrow and dtype != value.dtype.widened:
        return cast(widen(value), dtype)
    if dtype.is_narrow:
        value = cast(value, dtype.widened)
        if isinstance(value, Call) and value.op == "cast" and value.args[0].dtype == dtype:
            return value.args[0]  # widening lost nothing
    if isinstance(value, Const) and (dtype.is_float or math.isfinite(value.value)):
        return const(value.value, dtype)
    return Call("cast", (value,), dtype)


def widen(value: Expr) -> Expr:
    return cast(value, value.dtype.widened)


def index(value: Expr | int) -> Expr:
    return cast(value, INDEX) if isinstance(value, Expr) else Const(int(value), INDEX)


class OpenExtent(ValueError):
    """A number was needed, and an extent has size variables."""


def number(extent: Expr) -> int:
    if not isinstance(extent, Const):
        raise OpenExtent("this extent is not a number until its size variables are bound")
    return int(extent.value)


def call(op: str, *operands: Expr | float) -> Expr:
    """Applies an operator, promoting its operands. A Python number takes the type of the others."""
    common = reduce(promote, (operand.dtype for operand in operands if isinstance(operand, Expr)))
    operand_type, result_type = signature(op, len(operands), common)
    args = tuple(cast(x, operand_type) if isinstance(x, Expr) else const(x, operand_type) for x in operands)
    return _negate(args[0]) if op == "neg" else Call(op, args, result_type)


def select(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    """`condition ? chosen : otherwise`. Only the arm that is taken is evaluated."""
    dtype = promote(chosen.dtype, otherwise.dtype)
    return Call("select", (condition, cast(chosen, dtype), cast(otherwise, dtype)), dtype)


def identity(reduction: Reduction, dtype: DType) -> Const:
    lowest, highest = dtype.limits
    return const({"add": 0, "mul": 1, "min": highest, "max": lowest}[reduction], dtype)


def _negate(value: Expr) -> Expr:
    return const(-value.value, value.dtype) if isinstance(value, Const) else Call("neg", (value,), value.dtype)
