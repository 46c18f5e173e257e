"""Drops the guards of a temporary that only tell apart elements which nothing reads."""

from collections.abc import Sequence
from dataclasses import replace

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.ir import Read, Statement, Tensor
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.guards import may_fault, reach, rewritten
from tc_onnx.lifting.integers import is_affine
from tc_onnx.lifting.polyhedra import Points


def relaxed(statements: Sequence[Statement], sizes: Points) -> list[Statement]:
    """`T(i, j) = j > i ? S(i, j) : 0` becomes `T(i, j) = S(i, j)`, if `T` is read only above its diagonal."""
    guarded = {s.target: s for s in statements if any(is_call(node, "select") for node in walk(s.value))}
    wanted: dict[Tensor, Points] = {}
    found = []
    for statement in reversed(statements):
        everywhere = sizes & Points.within(statement.extents)
        if points := wanted.get(statement.target, everywhere) & everywhere:
            (value,) = rewritten([statement.value], points)
            if value is not statement.value and not may_fault(value, everywhere, Simplifier.over(statement.extents)):
                statement = replace(statement, value=value)
            for read, here in reach([statement.value], everywhere).items():
                if isinstance(read, Read) and read.tensor in guarded:
                    pairs = zip(guarded[read.tensor].indices, read.subscripts, strict=True)
                    elements = here.image({index: at for index, at in pairs if is_affine(at)})
                    wanted[read.tensor] = wanted[read.tensor] | elements if read.tensor in wanted else elements
        found.append(statement)
    return found[::-1]
