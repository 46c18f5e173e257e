"""A carried value into which each iteration folds a term, as in `total = total + x[i]`."""

from collections.abc import Container, Mapping, Set
from dataclasses import dataclass

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.conditions import conjuncts
from tc_onnx.lang.ir import Call, Expr, Read, Reduction, Tensor, Var, call, identity, select
from tc_onnx.lang.traverse import substitute
from tc_onnx.patterns.loops.body import Body, reads_any
from tc_onnx.patterns.operator import indices_of

_OPERATORS: dict[Reduction, tuple[str, ...]] = {
    "add": ("add", "sub"),
    "mul": ("mul",),
    "min": ("min", "and"),
    "max": ("max", "or"),
}


@dataclass(frozen=True)
class Fold:
    reduction: Reduction
    term: Expr
    fixed: dict[Var, Expr]  # the indices at only one value of which there are any terms


def find_fold(body: Body, current: Tensor, following: Expr, dependants: Container[Tensor]) -> Fold | None:
    """`following` is an element after an iteration, in terms of the value before it and of that value's dependants."""
    extents = indices_of(current)
    simplify = body.simplifier(extents)
    for reduction in _OPERATORS:
        if term := _Terms(reduction, current(*extents), dependants, simplify).of(following, {}):
            is_guarded = is_call(term, "select") and term.operands[2] is identity(reduction, term.dtype)
            fixed = {
                variable: key
                for variable, key in (_equalities(term.operands[0], {*extents}) if is_guarded else {}).items()
                if body.loop.iteration not in key.variables and not key.depends_on_data
                if simplify.within(key, extents[variable])
            }
            return Fold(reduction, substitute(term, fixed), fixed)
    return None


class _Terms:
    def __init__(
        self, reduction: Reduction, element: Read, dependants: Container[Tensor], simplify: Simplifier
    ) -> None:
        self.reduction, self.element, self.dependants, self.simplify = reduction, element, dependants, simplify
        self.nothing = identity(reduction, element.dtype)
        self._found: dict[tuple[Expr, frozenset[tuple[Var, Expr]]], Expr | None] = {}

    def of(self, value: Expr, known: Mapping[Var, Expr]) -> Expr | None:
        """What gives the value when it is folded into the element. Some indices are known where it is evaluated."""
        if (key := (value, frozenset(known.items()))) not in self._found:
            self._found[key] = self.nothing if self._is_element(value, known) else self._of_call(value, known)
        return self._found[key]

    def _of_call(self, value: Expr, known: Mapping[Var, Expr]) -> Expr | None:
        match value:
            case Call("select", (condition, chosen, otherwise)) if self._is_free(condition):
                indices = self.element.variables.difference(known)
                a, b = self.of(chosen, {**known, **_equalities(condition, indices)}), self.of(otherwise, known)
                return a and b and select(condition, a, b)
            case Call("select", (condition, chosen, kept)) if self._is_element(kept, known) and self._is_free(chosen):
                if condition in _records(self.reduction, chosen, kept):  # which a NaN never sets
                    return select(call("eq", chosen, chosen), chosen, self.nothing)
            case Call(op, (left, right)) if op in _OPERATORS[self.reduction]:
                if op != "sub" and self._is_free(left):
                    left, right = right, left
                if self._is_free(right) and (earlier := self.of(left, known)):
                    if earlier is self.nothing:
                        return call("neg", right) if op == "sub" else right
                    return call(op, earlier, right)
        return None

    def _is_free(self, value: Expr) -> bool:
        return not reads_any(value, self.dependants)

    def _is_element(self, value: Expr, known: Mapping[Var, Expr]) -> bool:
        return self.simplify(substitute(value, known)) is self.simplify(substitute(self.element, known))


def _records(reduction: Reduction, new: Expr, old: Expr) -> list[Expr]:
    """The ways to ask whether a value is a new extreme."""
    if reduction not in ("min", "max"):
        return []
    low, high = (new, old) if reduction == "min" else (old, new)
    return [call("lt", low, high), call("le", low, high), call("gt", high, low), call("ge", high, low)]


def _equalities(condition: Expr, indices: Set[Var]) -> dict[Var, Expr]:
    """The value that a condition leaves each of some indices."""
    pairs = (part.operands for part in conjuncts(condition) if is_call(part, "eq"))
    return {
        variable: key
        for pair in pairs
        for variable, key in (pair, pair[::-1])
        if isinstance(variable, Var) and variable in indices and key.variables.isdisjoint(indices)
    }
