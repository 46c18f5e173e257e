"""Inlining: views vanish, and a pointwise statement moves into its only reader."""

from dataclasses import replace

from tc_onnx.fuse.program import Program
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Call, Const, Read, Statement
from tc_onnx.lang.transform import value_at, with_value
from tc_onnx.lang.traverse import reads, rewrite_reads, walk

_MOST_NODES = 120  # in one statement, which bounds its code size and its depth


def inline(program: Program) -> None:
    """Works backwards, so that readers that share a value have become one by the time it is reached.

    `A(i) = X(i) + 1`, `B(i) = erf(A(i))` and `Y(i) = A(i) * B(i)` become `Y(i) = a * erf(a) where a = X(i) + 1`.
    """
    for name, statement in list(program.statements.items()):
        if isinstance(statement.value, Const) and not statement.reduction:
            inline_everywhere(program, name)
    for name in reversed(list(program.statements)):
        if not program.readers(name) or _is_worth_inlining(program, program.statements[name]):
            inline_everywhere(program, name)


def inline_everywhere(program: Program, name: str) -> None:
    """Only an output stays."""
    statement = program.statements[name]
    for reader in program.readers(name):
        value = rewrite_reads(
            reader.value, lambda read: value_at(statement, read) if read.tensor is statement.target else read
        )
        program.set(replace(with_value(reader, value), origins=reader.origins | statement.origins))
    if name not in program.outputs:
        program.remove(name)


def _is_worth_inlining(program: Program, statement: Statement) -> bool:
    uses = program.uses(statement.target.name)
    nodes = len(walk(statement.value))
    if statement.reduction or any(nodes + len(walk(reader.value)) > _MOST_NODES for reader, _ in uses):
        return False
    if isinstance(statement.value, Read) and not any(s.depends_on_data for s in statement.value.subscripts):
        return True
    if len(uses) != 1 or statement.target.name in program.outputs:
        return False
    reader = uses[0][0]
    if _scales_repeats(program, statement) if as_contraction(reader) else _only_negates(statement):
        return True
    if reader.reduction and (as_contraction(reader) or _finishes_a_product(program, statement)):
        return False
    return all(scale.points(reader) <= scale.points(statement) for scale in (program.scale, program.scale.grown))


def _only_negates(statement: Statement) -> bool:
    return is_call(statement.value, "neg") and isinstance(statement.value.operands[0], Read)


def _scales_repeats(program: Program, statement: Statement) -> bool:
    """Whether it only multiplies a smaller tensor by a number, as attention does with keys that heads share."""
    match statement.value:
        case Call("mul", (Read(source), Const()) | (Const(), Read(source))):
            return program.scale.size(source.shape) < program.scale.points(statement)
    return False


def _finishes_a_product(program: Program, statement: Statement) -> bool:
    """Whether it can run on a product's accumulators, where it costs no loads and rounds what is stored."""
    pending = [statement]
    while pending:
        for read in reads(pending.pop().value):
            source = program.statements.get(read.tensor.name)
            if (
                source
                and len(program.uses(read.tensor.name)) == 1
                and program.scale.size(read.tensor.shape) == program.scale.points(statement)
            ):
                if as_contraction(source):
                    return True
                pending += [] if source.reduction else [source]
    return False
