"""Work on constants alone is done once, ahead of time."""

import math
from dataclasses import replace
from functools import cache

from tc_onnx.fuse.program import Program
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Call, Comprehension, Expr, Statement, Tensor
from tc_onnx.lang.traverse import reads

_GUARDS = ("select", "and", "or")


def take_constants(program: Program) -> None:
    """`S(c) = G(c) / sqrt(V(c))` becomes an input if `G` and `V` are constants, and so does such a part of a value."""
    for name, statement in list(program.statements.items()):
        if name not in program.outputs and _is_constant_work(program, statement):
            program.remove(name)
            program.prepare(statement)
        elif (value := _with_parts_taken(program, statement)) is not statement.value:
            program.set(replace(statement, value=value))


def _with_parts_taken(program: Program, statement: Statement) -> Expr:
    """Takes the largest parts that several points have in common. A guard may be what keeps a read in range."""

    @cache
    def visit(node: Expr) -> Expr:
        if not isinstance(node, Call) or node.op in _GUARDS or not node.depends_on_data:
            return node
        extents = {variable: extent for variable, extent in statement.extents.items() if variable in node.variables}
        if len(extents) < len(statement.extents):
            part = Statement(Tensor("", node.dtype, tuple(extents.values())), tuple(extents), node)
            if _is_constant_work(program, part):
                target = Tensor(program.new_name(), node.dtype, part.target.shape)
                program.prepare(replace(part, target=target))
                return target(*extents)
        return node.with_operands([*map(visit, node.operands)])

    return visit(statement.value)


def _is_constant_work(program: Program, statement: Statement) -> bool:
    """Whether it can be done ahead of time, and its result would not outgrow its sources."""
    sources = dict.fromkeys(read.tensor for read in reads(statement.value))
    extents = [*statement.extents.values(), *(extent for source in sources for extent in source.shape)]
    return (
        all(source.name in program.constants for source in sources)
        and all(tensor.dtype == FLOAT for tensor in (statement.target, *sources))
        and not any(extent.variables for extent in extents)
        and statement.value.variables.issubset(statement.extents)
        and not any(s.depends_on_data for read in reads(statement.value) for s in read.subscripts)
        and 0 < math.prod(statement.target.sizes) <= sum(math.prod(source.sizes) for source in sources)
    )


def recipe(program: Program, name: str) -> Comprehension:
    """What gives a prepared constant from the given ones."""
    steps: dict[str, Statement] = {}

    def add(statement: Statement) -> None:
        for source in (read.tensor.name for read in reads(statement.value)):
            if source in program.prepared and source not in steps:
                add(program.prepared[source])
        steps[statement.target.name] = statement

    add(last := program.prepared[name])
    given = (read.tensor for step in steps.values() for read in reads(step.value) if read.tensor.name not in steps)
    return Comprehension("recipe", tuple(dict.fromkeys(given)), (last.target,), tuple(steps.values()))
