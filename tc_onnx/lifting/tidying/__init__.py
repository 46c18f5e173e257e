"""Brings the solver's statements into the form in which a person would write them."""

from collections.abc import Sequence

from tc_onnx.lang.ir import Statement, Tensor
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.inlining import as_outputs, inlined, shared
from tc_onnx.lifting.tidying.peeling import unpeeled
from tc_onnx.lifting.tidying.products import factored
from tc_onnx.lifting.tidying.values import cleaned


def tidied(statements: Sequence[Statement], outputs: Sequence[Tensor], sizes: Points) -> list[Statement]:
    def settled(statements: Sequence[Statement]) -> list[Statement]:
        """Merging two arms of a choice may leave a statement with one reader, and inlining that may show more."""
        while (better := cleaned(inlined(shared(statements, outputs, sizes), outputs), sizes)) != statements:
            statements = better
        return better

    whole = unpeeled(settled(cleaned(statements, sizes)), sizes)
    return as_outputs(settled([part for statement in whole for part in factored(statement, sizes)]), outputs)
