"""Puts a first iteration that was written out before its loop back into the reduction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Call, Expr, Read, Statement, index
from tc_onnx.lang.transform import value_at, with_value
from tc_onnx.lang.traverse import reads, substitute, walk
from tc_onnx.lifting.guards import may_fault, rewritten
from tc_onnx.lifting.integers import simplified
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.likeness import are_alike


def unpeeled(statements: Sequence[Statement], sizes: Points) -> list[Statement]:
    """`A(i, 0) + S(i)`, where `S(i) +=! A(i, k + 1)`, becomes `S(i)`, where `S(i) +=! A(i, k)`."""
    uses = Counter(read.tensor for statement in statements for read in reads(statement.value))
    found = {statement.target: statement for statement in statements}
    for reader in statements:

        def absorbed(node: Expr, points: Points, root: Expr = reader.value) -> Expr:
            match node:
                case Call(op, (first, Read(tensor) as total)) if tensor in found and uses[tensor] == 1:
                    fold = found[tensor]
                    if fold.reduction == op and len(fold.reduced) == 1 and _is_read_only_by(node, total, root):
                        ((k, extent),) = fold.reduced
                        longer = replace(fold, reduced=((k, simplified(extent + 1)),))
                        longer = with_value(longer, substitute(fold.value, {k: k - 1}))
                        everywhere, simplify = sizes & Points.within(longer.extents), Simplifier.over(longer.extents)
                        term = substitute(value_at(longer, total), {k: index(0)})
                        if are_alike(first, term, points) and not may_fault(longer.value, everywhere, simplify):
                            found[tensor] = longer
                            return total
            return node

        if points := sizes & Points.within(reader.extents):
            found[reader.target] = replace(reader, value=rewritten([reader.value], points, absorbed)[0])
    return [*found.values()]


def _is_read_only_by(node: Expr, read: Read, root: Expr) -> bool:
    return read not in walk(root, lambda part: () if part is node else part.operands)
