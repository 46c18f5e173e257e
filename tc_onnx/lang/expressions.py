"""From the syntax of an expression to typed IR, checking names and types on the way."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from lark import Tree

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BOOL, BY_NAME, FLOAT, INDEX, INT32, INT64, DType
from tc_onnx.lang.ir import Expr, Tensor, Var, call, cast, const, index, select
from tc_onnx.lang.operators import BUILTINS, INFIX, PREFIX
from tc_onnx.lang.syntax import Syntax, blame, read_syntax


@dataclass
class Scope:
    """What names mean in one statement. A name that means nothing yet becomes an index."""

    source: str
    tensors: Mapping[str, Tensor]
    values: dict[str, Expr]
    real: DType = FLOAT  # the type of a literal such as 0.5
    indices: list[Var] = field(default_factory=list)

    def expression(self, tree: Syntax) -> Expr:
        with blame(self.source, tree):
            return self._expression(tree)

    def integer(self, tree: Syntax, role: str) -> Expr:
        with blame(self.source, tree):
            value = self._expression(tree)
            if value.dtype.kind not in "iu":
                raise InputError(f"{role} must be an integer, not {value.dtype}; convert it with int64(...)")
            return index(value)

    def declare_index(self, name: str) -> Var:
        self.define(name, variable := Var(name, INDEX))
        self.indices.append(variable)
        return variable

    def define(self, name: str, value: Expr) -> None:
        if name in self.values or name in self.tensors:
            raise InputError(f"'{name}' is already defined; choose another name")
        self.values[name] = value

    def _expression(self, tree: Syntax) -> Expr:
        if (literal := _literal(tree)) is not None:
            fits_int32 = INT32.limits[0] <= literal <= INT32.limits[1]
            return _typed(literal, self.real if isinstance(literal, float) else INT32 if fits_int32 else INT64)
        parts: list[Any] = tree.children
        match tree.data:
            case "infix":
                return call(INFIX[parts[1]], self.expression(parts[0]), self.expression(parts[2]))
            case "prefix":
                return call(PREFIX[parts[0]], self.expression(parts[1]))
            case "choice":
                condition, chosen, otherwise = map(self.expression, parts)
                if condition.dtype != BOOL:
                    raise InputError(f"a condition must be bool, not {condition.dtype}; compare with '!= 0'")
                return select(condition, chosen, otherwise)
            case "cast":
                dtype, literal = BY_NAME[parts[0]], _literal(parts[1])
                if literal is not None and (dtype.is_float or math.isfinite(literal)):
                    return _typed(literal, dtype)  # straight from the digits, so `double(0.1)` loses nothing
                return cast(self.expression(parts[1]), dtype)
            case "extent":
                return self._extent(*parts[0].split("."))
            case "apply":
                return self._apply(str(parts[0]), parts[1].children)
        name = str(parts[0])
        if name in self.tensors:
            return self._apply(name, [])
        return self.values[name] if name in self.values else self.declare_index(name)

    def _apply(self, name: str, arguments: list[Syntax]) -> Expr:
        if name in self.tensors:
            tensor = self.tensors[name]
            if len(arguments) != len(tensor.shape):
                raise InputError(f"'{name}' needs {len(tensor.shape)} subscripts, not {len(arguments)}")
            return tensor(*(self.integer(argument, "a subscript") for argument in arguments))
        if name in self.values:
            raise InputError(f"'{name}' is a scalar and takes no subscripts")
        if name not in BUILTINS:
            raise InputError(f"'{name}' is neither a builtin nor a tensor that is defined by now")
        if not arguments:
            raise InputError(f"'{name}' needs arguments")
        return call(name, *map(self.expression, arguments))

    def _extent(self, name: str, dimension: str) -> Expr:
        if name not in self.tensors:
            raise InputError(f"'{name}' is not a tensor that is defined by now")
        shape = self.tensors[name].shape
        if int(dimension) >= len(shape):
            raise InputError(f"'{name}' has {len(shape)} dimensions, counted from 0")
        return shape[int(dimension)]


def formula(source: str, real: DType, **values: Expr) -> Expr:
    """One TC expression over the given values, such as `formula("1.0 / (1.0 + exp(-x))", FLOAT, x=...)`."""
    scope = Scope(source, {}, values, real)
    result = scope.expression(_formula_syntax(source))
    if scope.indices:
        raise InputError(f"'{scope.indices[0].name}' has no value in '{source}'")
    return result


@cache
def _formula_syntax(source: str) -> Syntax:
    return read_syntax(source, "expression")


def _literal(tree: Syntax) -> float | None:
    """The value of a number, with its minus sign if it has one."""
    match tree.data, tree.children:
        case "number", [str(digits)]:
            return int(digits) if digits.isdigit() and len(digits) <= 20 else float(digits)
        case "prefix", ["-", Tree(data="number") as magnitude]:
            return -value if (value := _literal(magnitude)) is not None else None
    return None


def _typed(literal: float, dtype: DType) -> Expr:
    lowest, highest = dtype.limits
    if dtype.kind in "iu" and not lowest <= int(literal) <= highest:
        raise InputError(f"{literal} does not fit in {dtype}")
    return const(literal, dtype)
