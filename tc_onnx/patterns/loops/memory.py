"""Keeps a lifted loop from holding a large value of every iteration at once."""

import math
from collections.abc import Container, Iterable
from dataclasses import replace

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Read, Statement, Tensor, Var
from tc_onnx.lang.transform import rename_indices, value_at, value_of
from tc_onnx.lang.traverse import fresh_names, reads
from tc_onnx.patterns.loops.body import Body, reads_any
from tc_onnx.patterns.operator import Refused

_ALWAYS_AFFORDABLE = 32 << 20  # bytes
_MOST_GROWTH = 16  # times all that the loop reads and gives
_OPEN_SIZE = 1024


def bound_temporaries(body: Body, results: Container[Tensor]) -> None:
    """A temporary that is too large moves into its readers, or else the loop is refused."""
    statements = body.statements
    given = {read.tensor for s in statements.values() for read in reads(s.value) if read.tensor not in statements}
    budget = max(_ALWAYS_AFFORDABLE, _MOST_GROWTH * _bytes([*given, *filter(results.__contains__, statements)]))
    for target in reversed(list(statements)):
        if target in results or _bytes([target]) <= budget:
            continue
        for reader in [each for each in statements.values() if reads_any(each.value, [target])]:
            if statements[target].reduction:
                body.add(_merged(reader, statements[target]))
            else:
                body.add(replace(reader, value=body.inlined(reader.value, [target], body.simplifier(reader.extents))))
        del statements[target]


def _merged(reader: Statement, source: Statement) -> Statement:
    """A sum of sums is one sum."""
    if reader.reduction != source.reduction or not isinstance(reader.value, Read):
        raise Refused("it would take too much memory to hold a value of all its iterations at once")
    names = fresh_names("r", (variable.name for variable in (*reader.extents, *source.extents)))
    source = rename_indices(source, {variable: Var(next(names), INDEX) for variable, _ in source.reduced})
    return replace(reader, value=value_at(source, reader.value), reduced=reader.reduced + source.reduced)


def _bytes(tensors: Iterable[Tensor]) -> int:
    return sum(
        tensor.dtype.itemsize
        * math.prod(value_of(e, {variable.name: _OPEN_SIZE for variable in e.variables}) for e in tensor.shape)
        for tensor in tensors
    )
