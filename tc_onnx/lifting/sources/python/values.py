"""What a Python expression stands for while a function is read. Tuples, strings and None stand for themselves."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, INDEX, DType
from tc_onnx.lang.ir import Const, Expr, Read, Tensor, Var, const, index
from tc_onnx.lang.traverse import substitute


class Obstacle(Exception):
    """Why the statement at hand cannot be read."""


class Misfit(Obstacle):
    """An obstacle that other ranks or types of the parameters might remove. It names those that would."""

    def __init__(self, reason: str, deeper: tuple[str | None, int] = (None, 0), whole: frozenset[str] = frozenset()):
        super().__init__(reason)
        self.deeper, self.whole = deeper, whole  # a parameter and the dimensions that it lacks; those that are integers


class Kind(NamedTuple):
    dtype: DType
    is_weak: bool = False  # one of Python's own numbers, which takes the type of a NumPy value that it meets
    typed_by: frozenset[str] = frozenset()  # the parameters whose types decide it, and are only guessed


@dataclass(frozen=True)
class Value:
    """A number or an array. `element` has `axis(k)` for the subscript in dimension k."""

    element: Expr
    shape: tuple[Expr, ...] = ()
    is_weak: bool = False
    typed_by: frozenset[str] = frozenset()
    ranked_by: str | None = None  # the parameter whose rank decides this one's, and is only guessed
    is_view: bool = False  # whether it is part of a variable, and not still to be computed
    lists: int = 0  # how many of its first dimensions are Python lists

    @property
    def dtype(self) -> DType:
        return self.element.dtype

    @property
    def kind(self) -> Kind:
        return Kind(self.dtype, self.is_weak, self.typed_by)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def tensor(self) -> Tensor:
        """Of a view, or of a number that is only read."""
        assert isinstance(self.element, Read)
        return self.element.tensor

    def at(self, subscripts: Sequence[Expr]) -> Expr:
        return substitute(self.element, dict(zip(axes(self.rank), subscripts, strict=True)))

    def of_kind(self, kind: Kind) -> Value:
        return replace(self, is_weak=kind.is_weak, typed_by=kind.typed_by)


class Shape(tuple[Value, ...]):
    """A number for each dimension of an array."""

    owner: Value

    def __new__(cls, items: Any, owner: Value) -> Shape:
        shape = super().__new__(cls, items)
        shape.owner = owner
        return shape


@dataclass(frozen=True)
class Named:
    """A module, or something in one."""

    path: str  # such as "numpy.linalg.norm" or "builtins.len"

    def __str__(self) -> str:
        return self.path.removeprefix("builtins.")


@dataclass(frozen=True)
class Function:
    node: ast.FunctionDef | ast.Lambda
    lookup: Callable[[str], object]  # for the names that are not its own
    default: Callable[[str], object]
    optional: frozenset[str]  # the parameters that have a default

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else "function"

    @property
    def parameters(self) -> list[ast.arg]:
        return parameters_of(self.node)


def parameters_of(node: ast.FunctionDef | ast.Lambda) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]


def defaults_of(node: ast.FunctionDef | ast.Lambda) -> dict[str, ast.expr]:
    given = node.args
    positional = zip(reversed([*given.posonlyargs, *given.args]), reversed(given.defaults), strict=False)
    pairs = [*positional, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    return {parameter.arg: default for parameter, default in pairs if default}


def axis(number: int) -> Var:
    return Var(f"#{number}", INDEX)


def axes(rank: int) -> tuple[Var, ...]:
    return tuple(map(axis, range(rank)))


def number(value: bool | int | float | np.generic) -> Value:
    if isinstance(value, np.generic):
        return Value(const(value.item(), dtype_like(value.dtype)))
    if isinstance(value, int) and not INDEX.limits[0] <= value <= INDEX.limits[1]:
        raise Obstacle("a whole number does not fit in 64 bits")
    return Value(const(value, {bool: BOOL, int: INDEX, float: DOUBLE}[type(value)]), is_weak=True)


def whole(value: Expr | int) -> Value:
    """A Python `int`."""
    return Value(index(value), is_weak=True)


def dtype_like(dtype: np.dtype[np.generic]) -> DType:
    if dtype.name not in BY_NAME:
        raise Obstacle(f"the language has no type like {dtype.name}")
    return BY_NAME[dtype.name]


def shape_of(value: Value) -> Shape:
    return Shape(map(whole, value.shape), value)


def as_value(thing: object) -> Value:
    if not isinstance(thing, Value):
        raise Obstacle(f"{described(thing)} is used as a number or an array")
    return thing


def as_array(thing: object, rank: int = 1) -> Value:
    """One with at least that rank."""
    value = as_value(thing)
    if value.rank < rank:
        raise Misfit(f"{described(value)} is used as an array of rank {rank}", (value.ranked_by, rank - value.rank))
    return value


def as_number(thing: object) -> Value:
    if (value := as_value(thing)).rank:
        raise Misfit(f"{described(value)} is used as one number")
    return value


def as_integers(thing: object) -> Value:
    value = as_value(thing)
    if value.dtype.is_float or value.typed_by:
        raise Misfit("a float is used where only a whole number can be", whole=value.typed_by)
    return value


def as_index(thing: object) -> Expr:
    return index(as_integers(as_number(thing)).element)


def as_literal(thing: object) -> int:
    if not isinstance(found := as_index(thing), Const):
        raise Obstacle("a number that must be a literal, such as an axis, is computed")
    return int(found.value)


def described(thing: object) -> str:
    match thing:
        case Value(shape=()):
            return "a number"
        case Value():
            return "a list" if thing.lists else f"an array of rank {thing.rank}"
        case Named():
            return f"'{thing}'"
    return "None" if thing is None else f"a {getattr(thing, 'noun', type(thing).__name__.lower())}"
