"""Computes cheap temporaries again wherever they are read, so that a long row needs no place to be kept."""

from dataclasses import replace

from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Comprehension, Read, Statement, Tensor
from tc_onnx.lang.transform import value_at
from tc_onnx.lang.traverse import reads, rewrite_reads, walk

_CHEAP = ("add", "sub", "mul", "neg", "cast")
_MOST_OPERATIONS = 4


def without_cheap_temporaries(comprehension: Comprehension) -> Comprehension:
    """`D(i, j) = X(i, j) - M(i)` goes into its readers. Where a row fits in registers, it is still computed once."""
    factors = {read.tensor for s in comprehension.statements if as_contraction(s) for read in reads(s.value)}
    cheap: dict[Tensor, Statement] = {}
    kept = []
    for statement in comprehension.statements:
        value = rewrite_reads(statement.value, lambda r: value_at(cheap[r.tensor], r) if r.tensor in cheap else r)
        statement = replace(statement, value=value)
        if statement.target not in (*factors, *comprehension.outputs) and _is_cheap(statement, comprehension):
            cheap[statement.target] = statement
        else:
            kept.append(statement)
    return replace(comprehension, statements=tuple(kept))


def _is_cheap(statement: Statement, comprehension: Comprehension) -> bool:
    """Whether it does little to one input of its own size. Anything else that it reads is smaller."""
    large = [read for read in reads(statement.value) if read.variables.issuperset(statement.indices)]
    steps = [n for n in walk(statement.value, lambda n: () if isinstance(n, Read) else n.operands) if n.operands]
    operations = [step for step in steps if not isinstance(step, Read)]
    return (
        not statement.reduction
        and [read.tensor in comprehension.inputs for read in large] == [True]
        and not any(subscript.depends_on_data for read in reads(statement.value) for subscript in read.subscripts)
        and len(operations) <= _MOST_OPERATIONS
        and all(is_call(operation, *_CHEAP) for operation in operations)
    )
