"""Brings the solver's statements into the form in which a person would write them."""

from collections.abc import Sequence

from tc_onnx.lang.ir import Statement, Tensor
from tc_onnx.lang.traverse import walk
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
    return as_outputs(settled([part for statement in whole for part in factored(statement, sizes)]), outputs)


def _size(statements: Sequence[Statement]) -> tuple[int, int]:
    return len(statements), sum(len(walk(statement.value)) for statement in statements)
