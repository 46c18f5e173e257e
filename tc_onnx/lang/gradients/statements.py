"""Differentiates a comprehension statement by statement, from the last to the first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from operator import add

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX, INT64, DType
from tc_onnx.lang.gradients.chain_rule import pull_back, varying_nodes
from tc_onnx.lang.gradients.solving import by_element
from tc_onnx.lang.gradients.sums import element_of
from tc_onnx.lang.gradients.terms import Extents, Term, can_fault
from tc_onnx.lang.ir import (
    Call,
    Comprehension,
    Expr,
    Read,
    Reduction,
    Statement,
    Tensor,
    Var,
    call,
    cast,
    const,
    select,
    widen,
)
from tc_onnx.lang.scatters import Scatter, as_scatter
from tc_onnx.lang.syntax import SourceError
from tc_onnx.lang.transform import needed_statements, rename_indices, with_value
from tc_onnx.lang.traverse import fresh_names, reads, rewrite, walk

_DEEPEST = 20  # a gradient is a few times as deep as its expression, and must still parse
# These give the same bits in every kernel, and have a finite slope wherever their operands are finite.
_TAME = {"add", "sub", "neg", "mul", "abs", "fabs", "min", "max", "fmin", "fmax", "select", "cast"}


def backward(forward: Comprehension, wanted: Sequence[int]) -> Comprehension:
    """The gradients of the inputs at the positions `wanted`.

    It takes all inputs of `forward`, and then a gradient for each of its float outputs.
    """
    if not wanted:
        raise InputError(f"no input of '{forward.name}' is chosen to have a gradient")
    for position in wanted:
        if position not in range(len(forward.inputs)):
            raise InputError(
                f"'{forward.name}' has no input {position}: there are {len(forward.inputs)}, counted from 0"
            )
        if not (tensor := forward.inputs[position]).dtype.is_float:
            raise InputError(f"'{tensor.name}' holds {tensor.dtype}, and only floats have gradients")
    return _Backward(forward).comprehension([forward.inputs[position] for position in wanted])


class _Backward:
    def __init__(self, forward: Comprehension) -> None:
        self.forward = forward
        self.taken = {size.name for size in forward.size_variables} | {tensor.name for tensor in forward.inputs}
        self.taken |= {statement.target.name for statement in forward.statements}
        self.statements: list[Statement] = []
        self.varying: set[Tensor] = set()  # with the wanted inputs
        self.shares: dict[Tensor, list[Expr]] = defaultdict(list)  # of each gradient, at the tensor's `_indices`
        self.masked: set[Tensor] = set()  # those with elements that may have no effect, and so may be anything

    def comprehension(self, wanted: Sequence[Tensor]) -> Comprehension:
        inputs = list(self.forward.inputs)
        for output in (tensor for tensor in self.forward.outputs if tensor.dtype.is_float):
            inputs.append(self._tensor(f"{output.name}_grad", output.dtype, output.shape))
            self.shares[output].append(widen(inputs[-1](*_indices(output))))
        self.varying.update(wanted)
        for statement in self.forward.statements:
            self._repeat(statement)
        for statement in self.statements[::-1]:
            if statement.target in self.varying and self.shares[statement.target]:
                try:
                    self._differentiate(statement)
                except SourceError:  # which would point into a derivative's formula
                    message = "is nested too deeply; compute a part of it in a statement of its own"
                    raise InputError(f"the gradient of '{statement.target.name}' {message}") from None
        outputs: list[Tensor] = []
        for tensor in wanted:
            outputs.append(self._gradient(tensor, tensor.dtype, avoiding=[*inputs, *outputs]))
        statements = tuple(needed_statements([*map(self._tidied, self.statements)], outputs))
        return Comprehension(f"{self.forward.name}_backward", tuple(inputs), tuple(outputs), statements)

    def _repeat(self, statement: Statement) -> None:
        """Adds a statement of the forward pass, with those of its parts stored that its gradient needs so."""
        if self._varies(statement.value):
            self.varying.add(statement.target)
            fold = _as_fold(statement)
            simplify, value = Simplifier.over(fold.extents), fold.value

            def stored(part: Expr, used: frozenset[Var]) -> Expr:
                extents = {variable: extent for variable, extent in fold.extents.items() if variable in used}
                element = self._define(f"{statement.target.name}_part", extents, part, {})
                self.varying.update([element.tensor] * self._varies(part))
                return element

            def shallow(node: Expr) -> Expr:
                is_deep = node.depth >= _DEEPEST and node.dtype.is_float
                return stored(node, node.variables) if is_deep and not can_fault(node, simplify) else node

            value = rewrite(value, shallow)
            # An extreme is found again by `==`, so its terms must not waver.
            if statement.reduction in ("min", "max") and not _operations(value) <= _TAME:
                value = stored(Term(fold.guards, value).expr(simplify), frozenset(fold.extents))
            if value is not fold.value:
                reduction = statement.reduction
                statement = (
                    fold.folding(statement.target, reduction, value) if reduction else replace(statement, value=value)
                )
        self.statements.append(statement)

    def _varies(self, value: Expr) -> bool:
        return value in varying_nodes(value, self.varying)

    def _differentiate(self, statement: Statement) -> None:
        target, fold = statement.target, _as_fold(statement)
        result = self._gradient(target, target.dtype.widened)(*fold.place)
        is_masked = target in self.masked
        stays_a_product = statement.reduction == "add" and _operations(fold.value) <= _TAME | {"div"}
        terms = pull_back(fold.value, self._of_a_term(fold, result), self.varying, Simplifier.over(fold.extents))
        for read, term in terms.items():
            is_scaled = any(other is not result and other.dtype.is_float for other in reads(term.value))
            if is_masked and is_scaled and not stays_a_product:
                term = term.where(call("ne", result, 0))
            total = by_element(term, fold.extents, read.subscripts, _indices(read.tensor))
            self.shares[read.tensor].append(element_of(total, partial(self._define, f"{read.tensor.name}_grad")))
            if is_masked or total.term.guards:
                self.masked.add(read.tensor)

    def _of_a_term(self, fold: Scatter, result: Expr) -> Term:
        """The gradient of one term of a reduction, given that of its result."""
        target, value = fold.statement.target, fold.value

        def folded(stem: str, reduction: Reduction, term: Expr) -> Expr:
            tensor = self._tensor(f"{target.name}_{stem}", term.dtype, target.shape)
            self.statements.append(fold.folding(tensor, reduction, term))
            return tensor(*fold.place)

        if fold.statement.reduction in ("min", "max"):
            wins = call("eq", value, target(*fold.place))
            return Term((*fold.guards, wins), result / folded("ties", "add", cast(wins, value.dtype)))
        if fold.statement.reduction == "mul":
            # The product of the other terms, which is 0 unless this term is all the zeros that there are.
            is_zero = call("eq", value, 0)
            zeros, factor = cast(is_zero, INT64), select(is_zero, const(1, value.dtype), value)
            counts = call("eq", folded("zeros", "add", zeros), zeros)
            return Term((*fold.guards, counts), result * (folded("rest", "mul", factor) / factor))
        return Term(fold.guards, result)

    def _gradient(self, tensor: Tensor, dtype: DType, avoiding: Sequence[Tensor] = ()) -> Tensor:
        """The sum of its shares, which needs no statement if it is a tensor already."""
        indices = _indices(tensor)
        value = cast(reduce(add, self.shares[tensor] or [const(0, dtype)]), dtype)
        if isinstance(value, Read) and value.tensor.shape == tensor.shape and value.tensor not in avoiding:
            simplify = Simplifier.over(indices)
            if simplify(value) is simplify(value.tensor(*indices)):
                return value.tensor
        return self._define(f"{tensor.name}_grad", indices, value, {}).tensor

    def _define(self, stem: str, indices: Extents, value: Expr, over: Extents) -> Read:
        target = self._tensor(stem, value.dtype, tuple(indices.values()))
        self.statements.append(Statement(target, tuple(indices), value, "add" if over else None, tuple(over.items())))
        return target(*indices)

    def _tensor(self, stem: str, dtype: DType, shape: tuple[Expr, ...]) -> Tensor:
        self.taken.add(name := next(fresh_names(stem, self.taken)) if stem in self.taken else stem)
        return Tensor(name, dtype, shape)

    def _tidied(self, statement: Statement) -> Statement:
        letters = chain((letter for letter in "ijklmn" if letter not in self.taken), fresh_names("i", self.taken))
        renamed = rename_indices(statement, {old: Var(next(letters), INDEX) for old in statement.extents})
        return with_value(renamed, renamed.value)


def _indices(tensor: Tensor) -> dict[Var, Expr]:
    """Under names that no statement has."""
    return {Var(f"#{dimension}", INDEX): extent for dimension, extent in enumerate(tensor.shape)}


def _as_fold(statement: Statement) -> Scatter:
    """Any other statement is a scatter with no keys."""
    return as_scatter(statement) or Scatter(statement, {}, (), statement.value)


def _operations(value: Expr) -> set[str]:
    return {node.op for node in walk(value) if isinstance(node, Call) and node.dtype.is_float}
