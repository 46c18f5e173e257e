"""Computes cheap temporaries again wherever they are read, so that a long row needs no place to be kept."""

from dataclasses import replace

from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.ir import Comprehension, Expr, Read, Statement, Tensor, call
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
        statement = _inlined(statement, cheap)
        if statement.target not in (*factors, *comprehension.outputs) and _is_cheap(statement, comprehension):
            cheap[statement.target] = statement
        else:
            kept.append(statement)
    return replace(comprehension, statements=tuple(kept))


def _inlined(reader: Statement, cheap: dict[Tensor, Statement]) -> Statement:
    """A read that may leave a temporary is still checked, since the input behind it may be larger."""
    simplify = Simplifier.over(reader.extents)

    def value(read: Read) -> Expr:
        if read.tensor not in cheap:
            return read
        subscripts = tuple(
            at if at.depends_on_data or simplify.within(at, extent) else call("checked", at, extent)
            for at, extent in zip(read.subscripts, read.tensor.shape, strict=True)
        )
        return value_at(cheap[read.tensor], Read(read.tensor, subscripts))

    return replace(reader, value=rewrite_reads(reader.value, value))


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
