"""Brings the solver's statements into the form in which a person would write them."""

from collections.abc import Sequence
from dataclasses import replace

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Statement, Tensor, call, const, select
from tc_onnx.lang.traverse import walk
from tc_onnx.lifting.guards import may_fault
from tc_onnx.lifting.integers import both
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.inlining import as_outputs, inlined, shared
from tc_onnx.lifting.tidying.peeling import unpeeled
from tc_onnx.lifting.tidying.products import factored
from tc_onnx.lifting.tidying.relaxing import relaxed
from tc_onnx.lifting.tidying.values import cleaned


def tidied(statements: Sequence[Statement], outputs: Sequence[Tensor], sizes: Points) -> list[Statement]:
    def settled(statements: Sequence[Statement]) -> list[Statement]:
        """Merging two arms of a choice may leave a statement with one reader, and inlining that may show more."""
        while True:
            better = cleaned(inlined(shared(relaxed(statements, sizes), outputs, sizes), outputs), sizes)
            if _size(better) >= _size(statements):
                return better
            statements = better

    whole = unpeeled(settled(cleaned(statements, sizes)), sizes)
    parts = [_guarded(part, statement, sizes) for statement in whole for part in factored(statement, sizes)]
    return as_outputs(settled(parts), outputs)


def _guarded(part: Statement, whole: Statement, sizes: Points) -> Statement:
    """What is taken out of a sum is computed even if the sum is empty, and its reads may then be out of range."""
    others = [extent for at, extent in whole.extents.items() if at not in part.extents]
    if part.reduction or part.target is whole.target or not others:
        return part
    value = select(both(*(call("gt", extent, 0) for extent in others)), part.value, const(0, part.value.dtype))
    points, simplify = sizes & Points.within(part.extents), Simplifier.over(part.extents)
    is_needed = may_fault(part.value, points, simplify) and not may_fault(value, points, simplify)
    return replace(part, value=value) if is_needed else part


def _size(statements: Sequence[Statement]) -> tuple[int, int]:
    return len(statements), sum(len(walk(statement.value)) for statement in statements)
