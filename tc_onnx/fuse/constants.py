"""Work on constants alone is done once, ahead of time."""

import math
from dataclasses import dataclass

from tc_onnx.fuse.program import Program
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import Simplifier, product, ravel
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Comprehension, Expr, Read, Statement, Var
from tc_onnx.lang.traverse import reads


def take_constants(program: Program) -> None:
    """`S(c) = G(c) / sqrt(V(c))` becomes an input if `G` and `V` are constants, unless it would outgrow them."""
    for name, statement in list(program.statements.items()):
        sources = dict.fromkeys(read.tensor for read in reads(statement.value))
        extents = [*statement.extents.values(), *(extent for source in sources for extent in source.shape)]
        if (
            name not in program.outputs
            and all(source.name in program.constants for source in sources)
            and all(tensor.dtype == FLOAT for tensor in (statement.target, *sources))
            and not any(extent.variables for extent in extents)
            and statement.value.variables.issubset(statement.extents)
            and not any(s.depends_on_data for read in reads(statement.value) for s in read.subscripts)
            and 0 < math.prod(statement.target.sizes) <= sum(math.prod(source.sizes) for source in sources)
        ):
            program.remove(name)
            program.prepare(statement)


def recipe(program: Program, name: str) -> Comprehension:
    """What gives a prepared constant from the given ones."""
    steps: dict[str, Statement] = {}

    def add(statement: Statement) -> None:
        for source in (read.tensor.name for read in reads(statement.value)):
            if source in program.prepared and source not in steps:
                add(program.prepared[source])
        steps[statement.target.name] = statement

    add(last := program.prepared[name])
    given = (read.tensor for step in steps.values() for read in reads(step.value) if read.tensor.name not in steps)
    return Comprehension("recipe", tuple(dict.fromkeys(given)), (last.target,), tuple(steps.values()))


@dataclass(frozen=True)
class Weighting:
    """A sum of products in which one factor is a constant."""

    statement: Statement
    weights: Read

    @property
    def filters(self) -> list[Var]:
        """The result's indices that only the weights use."""
        return [v for v in self.statement.indices if v in self.weights.variables and v not in self.data.variables]

    @property
    def digits(self) -> list[list[Var]] | None:
        """For each dimension of the weights, the indices that count through it as the digits of a number do."""
        extents, simplify, found = self.statement.extents, Simplifier.over(self.statement.extents), []
        for subscript, extent in zip(self.weights.subscripts, self.weights.tensor.shape, strict=True):
            steps = simplify.linear(subscript).terms
            found.append(digits := sorted((v for v in extents if v in steps), key=steps.__getitem__, reverse=True))
            shape = [extents[digit] for digit in digits]
            if product(shape) is not extent or simplify(ravel(digits, shape)) is not subscript:
                return None
        return found

    @property
    def data(self) -> Expr:
        first, second = self.statement.value.operands
        return first if second is self.weights else second


def as_weighting(program: Program, statement: Statement) -> Weighting | None:
    if statement.target.dtype != FLOAT or as_contraction(statement) is None:
        return None
    known = [x for x in statement.value.operands if isinstance(x, Read) and x.tensor.name in program.constants]
    return Weighting(statement, known[0]) if len(known) == 1 else None
