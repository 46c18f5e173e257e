"""Finds the sums of products that have weights."""

from dataclasses import dataclass

from tc_onnx.fuse.program import Program
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import Simplifier, product, ravel
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Expr, Read, Statement, Var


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
