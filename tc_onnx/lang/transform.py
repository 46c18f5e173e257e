"""Rewrites of whole statements and comprehensions that keep their meaning."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Simplifier, is_call, is_division
from tc_onnx.lang.ir import Comprehension, Const, Expr, Read, Statement, Tensor, Var, call, index, number
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute, walk


def with_value(statement: Statement, value: Expr) -> Statement:
    """The statement with another right-hand side, simplified."""
    return replace(statement, value=Simplifier.over(statement.extents)(value))


def value_at(statement: Statement, read: Read) -> Expr:
    """The statement's right-hand side at the element that `read` asks for, which is still checked."""
    subscripts = (
        call("checked", subscript, extent) if subscript.depends_on_data else subscript
        for subscript, extent in zip(read.subscripts, read.tensor.shape, strict=True)
    )
    return substitute(statement.value, dict(zip(statement.indices, subscripts, strict=True)))


def rename_indices(statement: Statement, names: Mapping[Var, Var]) -> Statement:
    return replace(
        statement,
        indices=tuple(names.get(variable, variable) for variable in statement.indices),
        value=substitute(statement.value, names),
        reduced=tuple((names.get(variable, variable), extent) for variable, extent in statement.reduced),
    )


def needed_statements(statements: Sequence[Statement], outputs: Iterable[Tensor]) -> list[Statement]:
    """Those that the outputs depend on, in their order."""
    needed = set(outputs)
    for statement in reversed(statements):
        if statement.target in needed:
            needed.update(read.tensor for read in reads(statement.value))
    return [statement for statement in statements if statement.target in needed]


def map_tensors(comprehension: Comprehension, new: Callable[[Tensor], Tensor]) -> Comprehension:
    """Replaces each tensor with one of the same rank."""

    def convert(statement: Statement) -> Statement:
        value = rewrite_reads(statement.value, lambda read: Read(new(read.tensor), read.subscripts))
        return replace(statement, target=new(statement.target), value=value)

    return Comprehension(
        comprehension.name,
        tuple(map(new, comprehension.inputs)),
        tuple(map(new, comprehension.outputs)),
        tuple(map(convert, comprehension.statements)),
    )


def substitute_sizes(comprehension: Comprehension, values: Mapping[Var, Expr]) -> Comprehension:
    return map_sizes(comprehension, lambda expr: substitute(expr, values))


def map_sizes(comprehension: Comprehension, new: Callable[[Expr], Expr]) -> Comprehension:
    """Rewrites every extent and every value, and simplifies the extents."""
    simplify = Simplifier()

    def resized(tensor: Tensor) -> Tensor:
        return Tensor(tensor.name, tensor.dtype, tuple(simplify(new(extent)) for extent in tensor.shape))

    def converted(statement: Statement) -> Statement:
        reduced = tuple((variable, simplify(new(extent))) for variable, extent in statement.reduced)
        return replace(statement, value=new(statement.value), reduced=reduced)

    result = map_tensors(comprehension, resized)
    return replace(result, statements=tuple(map(converted, result.statements)))


def bind_sizes(comprehension: Comprehension, sizes: Mapping[str, int]) -> Comprehension:
    """Specialises a comprehension for some or all of its size variables."""
    return substitute_sizes(
        comprehension, {v: index(sizes[v.name]) for v in comprehension.size_variables if v.name in sizes}
    )


def value_of(extent: Expr, sizes: Mapping[str, int]) -> int:
    """An expression of size variables, as a number."""
    if isinstance(extent, Const):
        return number(extent)
    value = Simplifier()(substitute(extent, {v: index(sizes[v.name]) for v in extent.variables}))
    if any(is_division(node) and node.operands[1] is index(0) for node in walk(value)):
        raise InputError(f"'{format_expression(extent)}' divides by zero at these sizes")
    if any(is_call(node, "checked") for node in walk(value)):
        raise InputError(f"a check in '{format_expression(extent)}' fails at these sizes")
    return number(value)
