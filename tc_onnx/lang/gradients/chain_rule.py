"""Carries a gradient through one expression, from its result down to its reads."""

from collections import defaultdict
from collections.abc import Container, Sequence
from functools import reduce
from itertools import takewhile
from operator import add

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.gradients.derivatives import share, varies_with
from tc_onnx.lang.gradients.terms import Term
from tc_onnx.lang.ir import Call, Expr, Read, Tensor, call
from tc_onnx.lang.traverse import walk


def varying_nodes(value: Expr, tensors: Container[Tensor]) -> dict[Expr, list[int]]:
    """The subexpressions that vary with the tensors, operands first, each with the operands through which it does."""
    found: dict[Expr, list[int]] = {}
    for node in walk(value):
        if isinstance(node, Read) and node.tensor in tensors:
            found[node] = []
        elif isinstance(node, Call) and node.dtype.is_float:
            positions = [n for n, operand in enumerate(node.args) if operand in found and varies_with(node, n)]
            if positions:
                found[node] = positions
    return found


def pull_back(value: Expr, gradient: Term, tensors: Container[Tensor], simplify: Simplifier) -> dict[Read, Term]:
    """The gradient of each read of the tensors, given that of the value."""
    shares: dict[Expr, list[Term]] = defaultdict(list, {value: [gradient]})
    found = {}
    for node, positions in reversed(varying_nodes(value, tensors).items()):
        if node not in shares:
            continue
        total = _total(shares[node], simplify)
        if isinstance(node, Read):
            found[node] = total
        elif isinstance(node, Call):
            for position in positions:
                shares[node.args[position]].append(share(node, position, total))
    return found


def _total(terms: Sequence[Term], simplify: Simplifier) -> Term:
    """One term for all the uses of a node, so that the work does not grow with the number of paths to it."""
    columns = zip(*(term.guards for term in terms), strict=False)
    common = tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
    parts = [Term(term.guards[len(common) :], term.value) for term in terms]
    total = Term(common, reduce(add, (part.expr(simplify) for part in parts)))
    # Where every use is masked out, the node need not have a value.
    return total.where(call("ne", total.value, 0)) if all(part.guards for part in parts) else total
