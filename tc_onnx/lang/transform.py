"""Rewrites of whole statements and comprehensions that keep their meaning."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Expr, Read, Statement, Tensor, Var, call, index
from tc_onnx.lang.traverse import rewrite_reads, substitute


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


def bind_sizes(comprehension: Comprehension, sizes: Mapping[str, int]) -> Comprehension:
    """Specialises a comprehension for some or all of its size variables."""
    values = {Var(name, INDEX): index(size) for name, size in sizes.items()}

    def bind(extent: Expr) -> Expr:
        return Simplifier()(substitute(extent, values))

    def bind_statement(statement: Statement) -> Statement:
        reduced = tuple((variable, bind(extent)) for variable, extent in statement.reduced)
        return replace(statement, value=substitute(statement.value, values), reduced=reduced)

    bound = map_tensors(comprehension, lambda old: Tensor(old.name, old.dtype, tuple(map(bind, old.shape))))
    return replace(bound, statements=tuple(map(bind_statement, bound.statements)))
