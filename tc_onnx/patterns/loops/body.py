"""The statements of one iteration, in which its number is a free variable."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tc_onnx.graph.loops import Loop
from tc_onnx.graph.model import Array
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Statement, Tensor, Var, cast, index
from tc_onnx.lang.transform import value_at
from tc_onnx.lang.traverse import reads, rewrite_reads
from tc_onnx.patterns.operator import Tensors, indices_of

_DEEPEST, _MOST_INLINED = 32, 256
_LARGEST = 1 << 31  # of the numbers in a table that may become a formula, which must not overflow


class Body:
    def __init__(self, loop: Loop, tensors: Tensors) -> None:
        self.loop, self.tensors = loop, tensors
        self.iterations = {v: index(1) if trips is index(0) else trips for v, trips in loop.iterations.items()}
        self.statements: dict[Tensor, Statement] = {}  # each after those that it reads

    def simplifier(self, extents: dict[Var, Expr]) -> Simplifier:
        return Simplifier.over(self.iterations | extents)

    def add(self, statement: Statement) -> None:
        """Adds or replaces one. The integers that it reads become formulas where they can, as subscripts must be."""
        value = self.resolved(statement.value, self.simplifier(statement.extents))
        self.statements[statement.target] = replace(statement, value=value)

    def temporary(self, extents: dict[Var, Expr], value: Expr) -> Tensor:
        target = self.tensors.temporary(value.dtype, tuple(extents.values()))
        self.add(Statement(target, tuple(extents), value))
        return target

    def copy(self, value: str) -> Tensor:
        """A statement of its own for a value that leaves an iteration, even if it came in as it is."""
        extents = indices_of(tensor := self.tensors[value])
        return self.temporary(extents, tensor(*extents))

    def resolved(self, value: Expr, simplify: Simplifier) -> Expr:
        def formula(read: Read) -> Expr:
            if read.dtype.is_float or any(subscript.depends_on_data for subscript in read.subscripts):
                return read
            read = read.tensor(*map(simplify, read.subscripts))
            if (table := self._table(read.tensor)) is not None and (found := _affine(table, read.subscripts)):
                return cast(found, read.dtype)
            if (source := self.statements.get(read.tensor)) and not source.reduction:
                found = self.resolved(simplify(value_at(source, read)), simplify)
                if isinstance(found, Read) or (not found.depends_on_data and found.depth < _DEEPEST):
                    return found
            return read

        return simplify(rewrite_reads(value, formula))

    def inlined(self, value: Expr, tensors: Container[Tensor], simplify: Simplifier) -> Expr:
        """With the definitions of some tensors in place of their reads, except for reductions.

        So it goes on with the reads that those bring, as long as the result stays small.
        """

        def definition(read: Read, depth: int) -> Expr:
            source = self.statements.get(read.tensor)
            if source is None or source.reduction or read.tensor not in tensors:
                return read
            if read not in done and (not depth or (depth < _DEEPEST and len(done) < _MOST_INLINED)):
                done[read] = visit(value_at(source, read), depth + 1)
            return done.get(read, read)

        def visit(expr: Expr, depth: int) -> Expr:
            return simplify(rewrite_reads(simplify(expr), lambda read: definition(read, depth)))

        done: dict[Read, Expr] = {}
        return visit(value, 0)

    def dependants(self, tensors: Iterable[Tensor], is_one: Callable[[Statement], bool] | None = None) -> set[Tensor]:
        """The tensors, the targets of the statements that are picked out, and all that is computed from either."""
        found = set(tensors)
        for target, statement in self.statements.items():
            if (is_one and is_one(statement)) or reads_any(statement.value, found):
                found.add(target)
        return found

    def _table(self, tensor: Tensor) -> Array | None:
        """Its elements as numbers or expressions, if the analysis knows them."""
        graph, value = self.tensors.graph, self.tensors.value_of(tensor)
        if value is None:
            return None
        return graph.array(value) if value in graph.constants and tensor.dtype == INDEX else graph.expressions(value)


def reads_any(value: Expr, tensors: Container[Tensor]) -> bool:
    return any(read.tensor in tensors for read in reads(value))


def redirected(value: Expr, old: Tensor, new: Tensor) -> Expr:
    return rewrite_reads(value, lambda read: new(*read.subscripts) if read.tensor is old else read)


def _affine(table: Array, subscripts: Sequence[Expr]) -> Expr | None:
    """An element as a formula, if the table takes equal steps along each axis whose subscript is not a number."""
    places = list(zip(subscripts, table.shape, strict=True))
    if not table.size or any(isinstance(s, Const) and not 0 <= s.value < size for s, size in places):
        return None
    part = table[(*(s.value if isinstance(s, Const) else slice(None) for s in subscripts), ...)]
    if part.dtype != object and not -_LARGEST < part.min() <= part.max() < _LARGEST:
        return None
    first = part.flat[0]
    formula: Expr = first if isinstance(first, Expr) else index(first)
    if part.size > 1 and formula.dtype != INDEX:
        return None
    for axis, subscript in enumerate(s for s in subscripts if not isinstance(s, Const)):
        if part.shape[axis] > 1:
            differences = np.diff(part, axis=axis)
            steps = set(map(Simplifier(), differences.flat) if part.dtype == object else np.unique(differences))
            if len(steps) > 1:
                return None
            formula += subscript * index(steps.pop())
    return formula
