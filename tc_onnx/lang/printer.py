"""From IR to text that parses back to the same IR."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from tc_onnx.lang.dtypes import FLOAT, INDEX, INT32
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Tensor, Var
from tc_onnx.lang.operators import INFIX_LEVELS, PREFIX, REDUCTION_SYMBOLS
from tc_onnx.lang.traverse import fresh_names, walk

_CHOICE, _PREFIX, _ATOM = 0, len(INFIX_LEVELS) + 1, len(INFIX_LEVELS) + 2
_INFIX_SPELLING = {
    op: (symbol, level) for level, symbols in enumerate(INFIX_LEVELS, 1) for symbol, op in symbols.items()
}
_PREFIX_SPELLING = {op: symbol for symbol, op in PREFIX.items()}
_DEEPEST_REPEATED = 8  # arithmetic on indices that is spelled out at each use, and not named


def format_comprehension(comprehension: Comprehension) -> str:
    tensors = (*comprehension.inputs, *(statement.target for statement in comprehension.statements))
    taken = [tensor.name for tensor in tensors] + [size.name for size in comprehension.size_variables]
    unbound = comprehension.size_variables[len(comprehension.bound_sizes) :]
    inputs = ", ".join([*map(_parameter, comprehension.inputs), *(f"{INDEX} {size.name}" for size in unbound)])
    outputs = ", ".join(tensor.name for tensor in comprehension.outputs)
    body = "".join(f"    {format_statement(statement, taken)}\n" for statement in comprehension.statements)
    return f"def {comprehension.name}({inputs}) -> ({outputs}) {{\n{body}}}\n"


def format_statement(statement: Statement, taken: Iterable[str] = ()) -> str:
    names = fresh_names("v", [*taken, *(variable.name for variable in statement.extents)])
    nodes = walk(statement.value)
    uses = Counter(operand for node in nodes for operand in node.operands)
    lets: dict[Expr, str] = {}
    clauses = [f"{variable.name} in 0:{_subscript(extent, {})}" for variable, extent in statement.extents.items()]
    for node in nodes:
        if uses[node] > 1 and isinstance(node, Call) and (node.depends_on_data or node.depth > _DEEPEST_REPEATED):
            text, lets[node] = _spell(node, lets), next(names)
            clauses.append(f"{lets[node]} = {text}")
    operator = f"{REDUCTION_SYMBOLS[statement.reduction]}!" if statement.reduction else "="
    where = f" where {', '.join(clauses)}" if clauses else ""
    return f"{_spell(statement.target(*statement.indices), {})} {operator} {_spell(statement.value, lets)}{where}"


def format_expression(expr: Expr) -> str:
    return _subscript(expr, {})


def _parameter(tensor: Tensor) -> str:
    is_bare = not tensor.shape and tensor.dtype != INDEX  # a bare `int64` is a size
    shape = "" if is_bare else f"({', '.join(map(format_expression, tensor.shape))})"
    return f"{tensor.dtype}{shape} {tensor.name}"


def _spell(expr: Expr, lets: Mapping[Expr, str], at_least: int = _CHOICE) -> str:
    text, level = (lets[expr], _ATOM) if expr in lets else _spell_with_level(expr, lets)
    return text if level >= at_least else f"({text})"


def _spell_with_level(expr: Expr, lets: Mapping[Expr, str]) -> tuple[str, int]:
    match expr:
        case Const():
            return _literal(expr), _ATOM
        case Var(name):
            return name, _ATOM
        case Read(tensor, subscripts):
            inner = ", ".join(_subscript(subscript, lets) for subscript in subscripts)
            return f"{tensor.name}({inner})" if subscripts else tensor.name, _ATOM
        case Call("select", (condition, chosen, otherwise)):
            return (f"{_spell(condition, lets, 1)} ? {_spell(chosen, lets, 1)} : {_spell(otherwise, lets)}", _CHOICE)
        case Call(op, (operand,)) if op in _PREFIX_SPELLING:
            return _PREFIX_SPELLING[op] + _spell(operand, lets, _ATOM), _PREFIX
    assert isinstance(expr, Call)
    # Beside another index, a plain number is promoted to an index again.
    promoted = not all(isinstance(arg, Const) for arg in expr.args)
    spell = _subscript if promoted else _spell
    if expr.op in _INFIX_SPELLING:
        symbol, level = _INFIX_SPELLING[expr.op]
        return f"{spell(expr.args[0], lets, level)} {symbol} {spell(expr.args[1], lets, level + 1)}", level
    name = expr.dtype.name if expr.op == "cast" else expr.op
    return f"{name}({', '.join(spell(arg, lets) for arg in expr.args)})", _ATOM


def _subscript(expr: Expr, lets: Mapping[Expr, str], at_least: int = _CHOICE) -> str:
    """An expression in a place where any whole number becomes an index."""
    return str(expr.value) if isinstance(expr, Const) and expr.dtype == INDEX else _spell(expr, lets, at_least)


def _literal(literal: Const) -> str:
    if literal.dtype == FLOAT:
        return str(np.float32(literal.value))
    digits = repr(literal.value if literal.dtype.is_float else int(literal.value))
    return digits if literal.dtype == INT32 else f"{literal.dtype}({digits})"
