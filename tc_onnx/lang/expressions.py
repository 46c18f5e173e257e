"""From the syntax of an expression to typed IR, checking names and types on the way."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import Any

from lark import Tree

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.dtypes import BOOL, BY_NAME, FLOAT, INDEX, INT32, INT64, MEANT, DType
from tc_onnx.lang.formulas import FORMULAS, expand
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var, call, cast, const, index, select
from tc_onnx.lang.operators import BUILTINS, INFIX, PREFIX
from tc_onnx.lang.syntax import DEEPEST, TOO_DEEP, Syntax, blame, read_syntax
from tc_onnx.lang.traverse import walk

FUNCTIONS = BUILTINS | FORMULAS.keys()

_IN_SIZES = {*INFIX.values(), *PREFIX.values(), "min", "max", "select", "cast", "checked"}
_MOST_DIGITS = 20  # of any integer


@dataclass
class Scope:
    """What names mean in one statement. A name that means nothing yet becomes an index."""

    source: str
    tensors: Mapping[str, Tensor]
    values: dict[str, Expr]
    real: DType = FLOAT  # the type of a literal such as 0.5
    indices: list[Var] = field(default_factory=list)
    places: dict[Read, Syntax] = field(default_factory=dict)  # where each read is first written

    def expression(self, tree: Syntax) -> Expr:
        with blame(self.source, tree):
            value = shallow(self._expression(tree))
        if isinstance(value, Read):
            self.places.setdefault(value, tree)
        return value

    def integer(self, tree: Syntax, role: str) -> Expr:
        value = self.expression(tree)
        if value.dtype.kind not in "iu":
            with blame(self.source, tree):
                raise InputError(f"{role} must be an integer, not {value.dtype}; convert it with int64(...)")
        return index(value)

    def size(self, tree: Syntax, role: str, known: Collection[Expr] | None = None) -> Expr:
        """An expression that becomes a number once the size variables do. With `known`, it may use only those."""
        value = Simplifier()(self.integer(tree, role))
        with blame(self.source, tree):
            if value.depends_on_data:
                raise InputError(f"{role} cannot read a tensor; pass the value as an integer scalar, as in 'int64 n'")
            for node in walk(value):
                if isinstance(node, Var) and known is not None and node not in known:
                    advice = f"if the caller is to give it, add the parameter 'int64 {node.name}'"
                    raise InputError(f"'{node.name}' is not a size, so {role} cannot use it; {advice}")
                if node.dtype.is_float or (isinstance(node, Call) and node.op not in _IN_SIZES):
                    raise InputError(f"{role} may use only whole numbers, operators, min and max")
                if is_call(node, "div", "mod") and isinstance(by := node.operands[1], Const) and by.value == 0:
                    raise InputError(f"{role} must not divide by zero")
        return value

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
                left, right = self.expression(parts[0]), self.expression(parts[2])
                with blame(self.source, parts[1]):
                    return call(INFIX[parts[1]], left, right)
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
        if name in self.tensors or name in self.values:
            return self._read(name, arguments)
        if name not in FUNCTIONS:
            known = [*self.tensors, *BY_NAME, *sorted(FUNCTIONS)]
            similar = get_close_matches(MEANT.get(name, name), known, n=1, cutoff=0.7)
            advice = f"did you mean '{similar[0]}'?" if similar else "make it an input, or write it first"
            raise InputError(f"'{name}' is neither a builtin nor a tensor that is defined by now; {advice}")
        if not arguments:
            raise InputError(f"'{name}' needs arguments")
        return (expand if name in FORMULAS else call)(name, *map(self.expression, arguments))

    def _read(self, name: str, subscripts: list[Syntax]) -> Expr:
        tensor = self.tensors.get(name)
        rank = len(tensor.shape) if tensor else 0
        if len(subscripts) != rank:
            if name in FUNCTIONS:
                raise InputError(f"'{name}' is redefined here, which hides the builtin; choose another name")
            if rank == 0:
                raise InputError(f"'{name}' is a scalar and takes no subscripts; write just '{name}'")
            raise InputError(f"'{name}' needs {rank} subscript{'s' * (rank > 1)}, not {len(subscripts)}")
        return tensor(*(self.integer(each, "a subscript") for each in subscripts)) if tensor else self.values[name]

    def _extent(self, name: str, dimension: str) -> Expr:
        if name not in self.tensors:
            raise InputError(f"'{name}' is not a tensor that is defined by now; make it an input, or write it first")
        shape = self.tensors[name].shape
        if len(dimension) > _MOST_DIGITS or int(dimension) >= len(shape):
            raise InputError(f"'{name}' has rank {len(shape)}, and its dimensions are counted from 0")
        return shape[int(dimension)]


def shallow(value: Expr) -> Expr:
    """Named expressions and the formulas of builtins make a value deeper than its text."""
    if value.depth > DEEPEST:
        raise InputError(TOO_DEEP)
    return value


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
            return _number(digits)
        case "prefix", ["-", Tree(data="number") as magnitude]:
            return -value if (value := _literal(magnitude)) is not None else None
    return None


def _number(text: str) -> float:
    is_hexadecimal = text[1:2] in ("x", "X")
    if is_hexadecimal or text.isdigit():
        if len(text) > _MOST_DIGITS:
            raise InputError("this number does not fit in an integer; write it as a float, as in 1e30")
        return int(text, 16 if is_hexadecimal else 10)
    if text != "inf" and (bare := text.rstrip("fFlLuU")) != text:
        raise InputError(f"a number takes no suffix; write {bare}, or give it a type as in double({bare})")
    return float(text)


def _typed(literal: float, dtype: DType) -> Expr:
    lowest, highest = dtype.limits
    if dtype.kind in "iu" and not lowest <= int(literal) <= highest:
        raise InputError(f"{literal} does not fit in {dtype}; use a wider type")
    return const(literal, dtype)
